//! RocksDB, set up for chunks: values of kilobytes that are written once and later deleted.
//!
//! Values go to blob files, so a compaction rewrites only keys. RocksDB's own log is off: a flush
//! is the sync, and flushes keep the order of writes.
//!
//! An existing store is read-only until the first write. Opening one for writing needs room, and
//! deletes the files that a damaged `MANIFEST` no longer names, before the damage can be noticed.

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

/// Puts are refused unless they and the write buffer leave this much, for RocksDB's own files.
const MIN_FREE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Create,
    Read,
    Write,
}

pub(crate) struct Rocks {
    path: PathBuf,
    /// `None` only after a failure to open it again.
    db: RwLock<Option<(DB, Mode)>>,
    /// RocksDB refuses every write after one that found no room, until it is opened again.
    ran_out_of_room: AtomicBool,
}

impl Rocks {
    pub(crate) fn open(path: PathBuf, create: bool) -> io::Result<Self> {
        let db = open(&path, if create { Mode::Create } else { Mode::Read })?;
        Ok(Self { path, db: RwLock::new(Some(db)), ran_out_of_room: AtomicBool::new(false) })
    }

    fn with<T>(&self, action: impl FnOnce(&DB) -> Result<T, rocksdb::Error>) -> io::Result<T> {
        let db = self.db.read();
        let (db, _) =
            db.as_ref().ok_or_else(|| io::Error::other("snapshots: the store is closed"))?;
        action(db).map_err(classify).inspect_err(|error| {
            self.ran_out_of_room.fetch_or(crate::is_full(error), Ordering::Relaxed);
        })
    }

    fn is_read_only(&self) -> bool {
        matches!(*self.db.read(), Some((_, Mode::Read)))
    }

    /// Falls back to reading if there is no room to write.
    fn open_for_writing(&self) -> io::Result<()> {
        let mut db = self.db.write();
        let is_broken = self.ran_out_of_room.swap(false, Ordering::Relaxed);
        if is_broken || matches!(*db, Some((_, Mode::Read))) {
            *db = None;
            match open(&self.path, Mode::Write) {
                Ok(opened) => *db = Some(opened),
                Err(error) => {
                    *db = Some(open(&self.path, Mode::Read)?);
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        crate::disk::free_bytes(&self.path)
    }
}

impl KeyValue for Rocks {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.with(|db| db.get(key))
    }

    fn write(&self, changes: Vec<Change>) -> io::Result<()> {
        let added = |change: &Change| match change {
            Change::Put(key, value) => (key.len() + value.len()) as u64,
            Change::Delete(_) | Change::DeleteRange(_) => 0,
        };
        let added: u64 = changes.iter().map(added).sum();
        let buffered = self.with(|db| db.property_int_value("rocksdb.cur-size-all-mem-tables"))?;
        if added > 0 && self.free_bytes()? < added + buffered.unwrap_or(0) + MIN_FREE_BYTES {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if self.is_read_only() {
            self.open_for_writing()?;
        }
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
        if self.is_read_only() { Ok(()) } else { self.with(DB::flush) }
    }

    fn reclaim(&self) -> io::Result<()> {
        if self.ran_out_of_room.load(Ordering::Relaxed) || self.is_read_only() {
            self.open_for_writing()?;
        }
        let free_bytes = self.free_bytes()?;
        self.with(|db| {
            compact(db, BottommostLevelCompaction::IfHaveCompactionFilter);
            let total = db.property_int_value("rocksdb.live-blob-file-size")?.unwrap_or(0);
            let dead = db.property_int_value("rocksdb.live-blob-file-garbage-size")?.unwrap_or(0);
            let live = total.saturating_sub(dead);
            if dead > live + GARBAGE_SLACK_BYTES && free_bytes > live + MIN_FREE_BYTES {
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

fn open(path: &Path, mode: Mode) -> io::Result<(DB, Mode)> {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(BLOCK_CACHE_BYTES));

    let mut options = Options::default();
    options.create_if_missing(mode == Mode::Create);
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
    let db = match mode {
        Mode::Read => DB::open_for_read_only(&options, path, false),
        Mode::Create | Mode::Write => DB::open(&options, path),
    };
    Ok((db.map_err(classify)?, mode))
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
