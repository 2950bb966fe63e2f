//! A real directory whose writes and syncs fail, and whose room runs out, on demand.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use quorate_storage::{Disk, File, KeyValue, LocalDisk};

#[derive(Default)]
pub struct Faults {
    /// The write, sync or rename that takes this from one to zero fails. Later ones work again.
    pub countdown: AtomicU64,
    /// Files cannot grow.
    pub is_full: AtomicBool,
    /// A full disk claims to have room, as when another program takes it just after the check.
    pub hides_fullness: AtomicBool,
}

impl Faults {
    fn step(&self) -> io::Result<()> {
        match self.countdown.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            Ok(1) => Err(io::Error::other("a planted fault")),
            _ => Ok(()),
        }
    }
}

pub struct FaultyDisk {
    pub real: LocalDisk,
    pub faults: Arc<Faults>,
}

impl FaultyDisk {
    fn wrap(&self, real: Arc<dyn File>) -> Arc<dyn File> {
        Arc::new(FaultyFile { real, faults: self.faults.clone() })
    }
}

impl Disk for FaultyDisk {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        self.real.list(folder)
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        Ok(self.wrap(self.real.open(path)?))
    }

    fn create(&self, path: &str) -> io::Result<Arc<dyn File>> {
        Ok(self.wrap(self.real.create(path)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.faults.step()?;
        self.real.rename(from, to)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.real.remove(path)
    }

    fn reset_folder(&self, folder: &str) -> io::Result<()> {
        self.real.reset_folder(folder)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        if self.faults.is_full.load(SeqCst) && !self.faults.hides_fullness.load(SeqCst) {
            return Ok(0);
        }
        self.real.free_bytes()
    }

    fn open_key_value(&self, folder: &str) -> io::Result<Arc<dyn KeyValue>> {
        self.real.open_key_value(folder)
    }
}

struct FaultyFile {
    real: Arc<dyn File>,
    faults: Arc<Faults>,
}

impl File for FaultyFile {
    fn size(&self) -> io::Result<u64> {
        self.real.size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.real.read_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if self.faults.is_full.load(SeqCst) && offset + bytes.len() as u64 > self.size()? {
            return Err(io::ErrorKind::StorageFull.into());
        }
        // A write that fails has done half of its work.
        self.real.write_at(&bytes[..bytes.len() / 2], offset)?;
        self.faults.step()?;
        self.real.write_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.faults.step()?;
        self.real.sync()
    }
}
