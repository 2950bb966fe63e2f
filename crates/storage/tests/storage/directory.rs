//! A temporary data directory, and a log in it whose writer runs on the caller's thread.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use quorate_storage::{GroupId, LocalDisk, Wal, WalOptions, Workers, is_damage};
use tempfile::TempDir;

use crate::faulty_disk::{Faults, FaultyDisk};

pub const GROUP: GroupId = GroupId(1);
pub const OPTIONS: WalOptions = WalOptions { segment_bytes: 1024, max_spares: 3 };

pub struct Directory {
    pub disk: Arc<FaultyDisk>,
    pub faults: Arc<Faults>,
    root: TempDir,
}

impl Directory {
    pub fn new() -> Self {
        let (root, faults) = (TempDir::new().unwrap(), Arc::<Faults>::default());
        let real = LocalDisk::lock(root.path()).unwrap();
        Self { disk: Arc::new(FaultyDisk { real, faults: faults.clone() }), faults, root }
    }

    pub fn create_log(&self) -> Wal {
        Wal::create(self.disk.clone(), Arc::new(Inline), OPTIONS).unwrap()
    }

    pub fn open_log(&self) -> io::Result<Wal> {
        Wal::open(self.disk.clone(), Arc::new(Inline), OPTIONS)
    }

    /// The files of `folder` whose paths contain `text`, in order.
    pub fn files(&self, folder: &str, text: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.root.path().join(folder)).unwrap().map(Result::unwrap);
        let chosen = entries.filter(|entry| entry.file_name().to_string_lossy().contains(text));
        let mut paths: Vec<_> = chosen.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    pub fn segments(&self) -> Vec<PathBuf> {
        self.files("wal", ".log")
    }

    pub fn size_bytes(&self, folder: &str) -> u64 {
        // RocksDB deletes files in the background.
        self.files(folder, "").iter().flat_map(fs::metadata).map(|file| file.len()).sum()
    }
}

struct Inline;

impl Workers for Inline {
    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        job();
    }
}

/// Whether the log has reported that all before some moment is synced.
pub struct Receipt(Arc<AtomicBool>);

impl Receipt {
    pub fn ask(wal: &Wal) -> Self {
        let is_synced = Arc::<AtomicBool>::default();
        let receipt = Self(is_synced.clone());
        wal.on_synced(move || is_synced.store(true, Ordering::SeqCst));
        receipt
    }

    pub fn is_synced(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

/// The entry that [`append`] puts at `index`. All have one size.
pub fn entry(index: u64) -> Vec<u8> {
    format!("entry {index:.<94}").into_bytes()
}

/// Appends `count` entries to [`GROUP`], with one sync.
pub fn append(wal: &Wal, count: u64) -> Receipt {
    let end = wal.range(GROUP).end;
    (end..end + count).for_each(|index| wal.append(GROUP, index, &[&entry(index)]));
    Receipt::ask(wal)
}

#[track_caller]
pub fn assert_holds(wal: &Wal, range: std::ops::Range<u64>) {
    assert_eq!(wal.range(GROUP), range);
    let entries = wal.read(GROUP, range.clone(), usize::MAX).unwrap();
    assert_eq!(entries, range.map(entry).collect::<Vec<_>>());
}

#[track_caller]
pub fn assert_damage<T>(result: io::Result<T>, case: impl std::fmt::Display) {
    let Err(error) = result else { panic!("{case}: the damage went unnoticed") };
    assert!(is_damage(&error), "{case}: {error}");
}
