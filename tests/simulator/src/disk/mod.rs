//! A data directory that keeps only what [`Disk`] and its files promise, and can fail or fill up.

mod file;
mod key_value;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_storage::{Disk, File, KeyValue};

use self::file::Contents;
use self::key_value::Store;

/// Is in the text of every error that a fault causes.
const INJECTED: &str = "injected";
/// A node takes a changed version for a later release's, and rightly waits for an operator.
const NODE_FILE_VERSION_END: usize = 12;
const ROOMY_BYTES: u64 = 1 << 40;

/// Whether a node's complaint comes from a disk that was made to fail.
pub(crate) fn is_injected(complaint: &str) -> bool {
    complaint.contains(INJECTED)
}

/// What happens in the middle of a later operation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mishap {
    Error,
    Crash,
    PowerCut,
}

#[derive(Clone, Default)]
pub(crate) struct Drive(Arc<Shared>);

#[derive(Default)]
struct Shared {
    files: Mutex<BTreeMap<String, Arc<Mutex<Contents>>>>,
    store: Mutex<Store>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    /// With the number of changes that succeed first.
    planned: Option<(u64, Mishap)>,
    /// The process died at this, and nothing that it does afterwards counts.
    fatal: Option<Mishap>,
    /// `None` is plenty.
    free_bytes: Option<u64>,
    /// The room that the next manifest finds.
    free_bytes_at_switch: Option<u64>,
    is_unreadable: bool,
}

impl Drive {
    pub fn plan(&self, mishap: Option<(u64, Mishap)>) {
        self.0.health.lock().planned = mishap;
    }

    pub fn fatal_mishap(&self) -> Option<Mishap> {
        self.0.health.lock().fatal
    }

    pub fn set_free_bytes(&self, free_bytes: Option<u64>) {
        let mut health = self.0.health.lock();
        (health.free_bytes, health.free_bytes_at_switch) = (free_bytes, None);
    }

    /// Takes the room between the next snapshot's chunks and its manifest. With none left the
    /// manifest is refused. With too little its sync fails, and it may be kept all the same.
    pub fn fill_at_switch(&self, free_bytes: u64) {
        self.0.health.lock().free_bytes_at_switch = Some(free_bytes);
    }

    pub fn set_unreadable(&self, is_unreadable: bool) {
        self.0.health.lock().is_unreadable = is_unreadable;
    }

    /// Files keep their unsynced writes, in the page cache. The key-value store does not.
    pub fn end_process(&self) {
        self.0.health.lock().fatal = None;
        self.0.store.lock().reopen();
    }

    pub fn lose_power(&self) {
        self.0.files.lock().values().for_each(|file| file.lock().lose_power());
    }

    pub fn wipe(&self) {
        self.0.files.lock().clear();
        *self.0.store.lock() = Store::default();
    }

    /// Changes a synced byte of one of the log's segments, or removes one.
    pub fn damage_log(&self) {
        let Some(path) = self.any_segment() else { return };
        let mut files = self.0.files.lock();
        if fastrand::u8(..4) == 0 {
            files.remove(&path);
        } else {
            files[&path].lock().damage_earlier_write();
        }
    }

    pub fn shorten_log(&self) {
        self.any_segment().inspect(|path| self.0.files.lock()[path].lock().shorten());
    }

    pub fn damage_node_file(&self) {
        self.0
            .files
            .lock()
            .get("node")
            .inspect(|file| file.lock().damage_from(NODE_FILE_VERSION_END));
    }

    pub fn damage_snapshots(&self) {
        self.0.store.lock().damage();
    }

    fn any_segment(&self) -> Option<String> {
        let files = self.0.files.lock();
        let segments: Vec<_> = files.keys().filter(|path| path.ends_with(".log")).collect();
        fastrand::choice(segments).cloned()
    }

    /// Comes before every change, and may be where a mishap strikes.
    fn begin_change(&self) -> io::Result<()> {
        let mut health = self.0.health.lock();
        match &mut health.planned {
            Some((0, mishap)) => {
                health.fatal = Some(*mishap).filter(|mishap| *mishap != Mishap::Error);
                health.planned = None;
                return Err(io::Error::other(format!("{INJECTED} I/O error")));
            }
            Some((remaining, _)) => *remaining -= 1,
            None => {}
        }
        health.fatal.map_or(Ok(()), |_| Err(io::Error::other("the process is dead")))
    }

    fn begin_read(&self) -> io::Result<()> {
        match self.0.health.lock().is_unreadable {
            true => Err(io::Error::other(format!("{INJECTED} read error"))),
            false => Ok(()),
        }
    }

    fn admit_put(&self, is_manifest: bool) -> io::Result<()> {
        let mut health = self.0.health.lock();
        if is_manifest {
            health.free_bytes = health.free_bytes_at_switch.take().or(health.free_bytes);
        }
        if health.free_bytes == Some(0) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn claim_room(&self, bytes: usize) -> io::Result<()> {
        if let Some(free) = &mut self.0.health.lock().free_bytes {
            *free = free.checked_sub(bytes as u64).ok_or(io::ErrorKind::StorageFull)?;
        }
        Ok(())
    }

    fn take_file(&self, path: &str) -> io::Result<Arc<Mutex<Contents>>> {
        self.begin_change()?;
        Ok(self.0.files.lock().remove(path).ok_or(io::ErrorKind::NotFound)?)
    }
}

impl Disk for Drive {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let files = self.0.files.lock();
        let names = files.keys().filter_map(|path| path.strip_prefix(folder)?.strip_prefix('/'));
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        fastrand::shuffle(&mut names);
        Ok(names)
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        let contents = self.0.files.lock().get(path).ok_or(io::ErrorKind::NotFound)?.clone();
        Ok(Arc::new(file::Handle { drive: self.clone(), contents }))
    }

    fn create(&self, path: &str) -> io::Result<Arc<dyn File>> {
        self.begin_change()?;
        self.0.files.lock().insert(path.to_owned(), Arc::default());
        self.open(path)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let contents = self.take_file(from)?;
        self.0.files.lock().insert(to.to_owned(), contents);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let freed = self.take_file(path)?.lock().len();
        self.0.health.lock().free_bytes.iter_mut().for_each(|free| *free += freed as u64);
        Ok(())
    }

    fn reset_folder(&self, folder: &str) -> io::Result<()> {
        self.begin_change()?;
        self.list(folder)?.iter().try_for_each(|name| self.remove(&format!("{folder}/{name}")))
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(self.0.health.lock().free_bytes.unwrap_or(ROOMY_BYTES))
    }

    fn open_key_value(&self, folder: &str) -> io::Result<Arc<dyn KeyValue>> {
        if self.list(folder)?.is_empty() {
            self.create(&format!("{folder}/store"))?;
            *self.0.store.lock() = Store::default();
        }
        Ok(Arc::new(self.clone()))
    }
}
