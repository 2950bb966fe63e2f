//! RocksDB, set up for chunks: values of kilobytes that are written once and later deleted.
//!
//! Values go to blob files, so a compaction rewrites only keys. RocksDB's own log is off: a flush
//! is the sync, and flushes keep the order of writes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB, DBCompressionType,
    ErrorKind, LogLevel, Options, WriteBatch, WriteOptions,
};

use crate::{Change, KeyValue};

const WRITE_BUFFER_BYTES: usize = 4 << 20;
const BLOCK_CACHE_BYTES: usize = 1 << 20;
/// Live values are rewritten once dead ones outweigh them by this much.
const GARBAGE_SLACK_BYTES: u64 = 16 << 20;

pub(crate) struct Rocks {
    path: PathBuf,
    /// `None` while the disk is too full to open it again.
    db: RwLock<Option<DB>>,
    /// RocksDB refuses every write after one that found no room, until it is opened again.
    ran_out_of_room: AtomicBool,
}

impl Rocks {
    pub(crate) fn open(path: PathBuf, create: bool) -> io::Result<Self> {
        let db = RwLock::new(Some(open(&path, create)?));
        Ok(Self { path, db, ran_out_of_room: AtomicBool::new(false) })
    }

    fn with<T>(&self, action: impl FnOnce(&DB) -> Result<T, rocksdb::Error>) -> io::Result<T> {
        let db = self.db.read();
        let db = db.as_ref().ok_or(io::ErrorKind::StorageFull)?;
        action(db).map_err(classify).inspect_err(|error| {
            self.ran_out_of_room.fetch_or(crate::is_full(error), Ordering::Relaxed);
        })
    }
}

impl KeyValue for Rocks {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.with(|db| db.get(key))
    }

    fn write(&self, changes: Vec<Change>) -> io::Result<()> {
        let mut batch = WriteBatch::default();
        for change in changes {
            match change {
                Change::Put(key, value) => batch.put(key, value),
                Change::Delete(key) => batch.delete(key),
                Change::DeleteRange(keys) => batch.delete_range(keys.start, keys.end),
            }
        }
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        self.with(|db| db.write_opt(batch, &options))
    }

    fn sync(&self) -> io::Result<()> {
        self.with(DB::flush)
    }

    fn reclaim(&self) -> io::Result<()> {
        if self.ran_out_of_room.load(Ordering::Relaxed) {
            let mut db = self.db.write();
            *db = None;
            *db = Some(open(&self.path, false)?);
            self.ran_out_of_room.store(false, Ordering::Relaxed);
        }
        self.with(|db| {
            compact(db, BottommostLevelCompaction::IfHaveCompactionFilter);
            let total = db.property_int_value("rocksdb.live-blob-file-size")?.unwrap_or(0);
            let dead = db.property_int_value("rocksdb.live-blob-file-garbage-size")?.unwrap_or(0);
            if dead > total.saturating_sub(dead) + GARBAGE_SLACK_BYTES {
                db.set_options(&[("enable_blob_garbage_collection", "true")])?;
                compact(db, BottommostLevelCompaction::ForceOptimized);
                db.set_options(&[("enable_blob_garbage_collection", "false")])?;
            }
            Ok(())
        })
    }
}

fn compact(db: &DB, last_level: BottommostLevelCompaction) {
    let mut options = CompactOptions::default();
    options.set_bottommost_level_compaction(last_level);
    db.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
}

fn open(path: &Path, create: bool) -> io::Result<DB> {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(BLOCK_CACHE_BYTES));

    let mut options = Options::default();
    options.create_if_missing(create);
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::None);
    options.set_write_buffer_size(WRITE_BUFFER_BYTES);
    options.set_enable_blob_files(true);
    options.set_min_blob_size(256);
    options.set_blob_gc_age_cutoff(1.0);
    options.set_max_open_files(256);
    options.set_max_manifest_file_size(4 << 20);
    options.set_manifest_preallocation_size(0);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(1 << 20);
    DB::open(&options, path).map_err(classify)
}

fn classify(error: rocksdb::Error) -> io::Error {
    // RocksDB gives these causes only as text.
    let says = |text| error.as_ref().contains(text);
    let kind = if says("No space left") || says("quota exceeded") {
        io::ErrorKind::StorageFull
    } else if error.kind() == ErrorKind::Corruption
        || says("No such file")
        || says("does not exist")
    {
        io::ErrorKind::InvalidData
    } else {
        io::ErrorKind::Other
    };
    io::Error::new(kind, format!("snapshots: {error}"))
}
