//! The write-ahead log and snapshots in RocksDB.
