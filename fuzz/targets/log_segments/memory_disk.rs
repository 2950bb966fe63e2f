//! A data directory in memory, with files only.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use quorate_storage::{Disk, File, KeyValue};

#[derive(Default)]
pub struct MemoryDisk(Mutex<BTreeMap<String, Arc<dyn File>>>);

impl Disk for MemoryDisk {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let name = |path: &String| Some(path.strip_prefix(folder)?.strip_prefix('/')?.to_owned());
        Ok(self.0.lock().unwrap().keys().filter_map(name).collect())
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        self.0.lock().unwrap().get(path).cloned().ok_or(ErrorKind::NotFound.into())
    }

    fn create(&self, path: &str) -> io::Result<Arc<dyn File>> {
        self.0.lock().unwrap().insert(path.to_owned(), Arc::new(MemoryFile::default()));
        self.open(path)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let file = self.open(from)?;
        self.0.lock().unwrap().insert(to.to_owned(), file);
        self.remove(from)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.0.lock().unwrap().remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn reset_folder(&self, folder: &str) -> io::Result<()> {
        self.list(folder)?.iter().try_for_each(|name| self.remove(&format!("{folder}/{name}")))
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(u64::MAX)
    }

    fn open_key_value(&self, _: &str) -> io::Result<Arc<dyn KeyValue>> {
        Err(ErrorKind::Unsupported.into())
    }
}

#[derive(Default)]
struct MemoryFile(Mutex<Vec<u8>>);

impl File for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.lock().unwrap().len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let (held, start) = (self.0.lock().unwrap(), offset as usize);
        let bytes = held.get(start..start + buffer.len()).ok_or(ErrorKind::UnexpectedEof)?;
        buffer.copy_from_slice(bytes);
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut held, start) = (self.0.lock().unwrap(), offset as usize);
        let size = held.len().max(start + bytes.len());
        held.resize(size, 0);
        held[start..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
