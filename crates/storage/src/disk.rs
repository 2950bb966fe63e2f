//! The data directory, as the rest of the node sees it.

use std::fs::{self, OpenOptions, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::rocks::Rocks;

/// A data directory. Paths are relative to it, and changes to names are durable on return.
pub trait Disk: Send + Sync {
    /// The names in `folder`, in any order; none if it does not exist.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;
    fn open(&self, path: &str) -> io::Result<Arc<dyn File>>;
    /// Makes an empty file, in place of any other of that name.
    fn create(&self, path: &str) -> io::Result<Arc<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, path: &str) -> io::Result<()>;
    /// Makes `folder` exist, with nothing in it.
    fn reset_folder(&self, folder: &str) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;
    /// Opens the key-value store in `folder`, or makes one if the folder is empty.
    fn open_key_value(&self, folder: &str) -> io::Result<Arc<dyn KeyValue>>;
}

impl dyn Disk {
    /// Replaces a small file, so that a crash leaves the old bytes or the new.
    pub fn replace(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let draft = format!("{path}.new");
        let file = self.create(&draft)?;
        file.write_at(bytes, 0)?;
        file.sync()?;
        self.rename(&draft, path)
    }
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Makes every earlier write durable.
    fn sync(&self) -> io::Result<()>;

    fn read_all(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size()? as usize];
        self.read_at(&mut bytes, 0)?;
        Ok(bytes)
    }
}

/// One step of an atomic write to a [`KeyValue`].
pub enum Change {
    Put(Vec<u8>, Vec<u8>),
    Delete(Vec<u8>),
    DeleteRange(Range<Vec<u8>>),
}

/// An ordered store. A crash keeps a prefix of its writes, which includes all before a `sync`.
pub trait KeyValue: Send + Sync {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>>;
    fn write(&self, changes: Vec<Change>) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Gives back the room of deleted values, and forgets an earlier lack of room.
    fn reclaim(&self) -> io::Result<()>;
}

/// A directory of this machine, locked against other processes while this value lives.
pub struct LocalDisk {
    root: PathBuf,
    _lock: fs::File,
}

impl LocalDisk {
    /// Makes the directory if it is missing. Fails with `ResourceBusy` if it is in use.
    pub fn lock(root: &Path) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let root = root.canonicalize()?;
        let lock = fs::File::open(&root)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(io::ErrorKind::ResourceBusy, "it is in use by another process")
            }
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { root, _lock: lock })
    }

    fn sync_parent(&self, path: &str) -> io::Result<()> {
        let path = self.root.join(path);
        fs::File::open(path.parent().unwrap_or(&self.root))?.sync_all()
    }
}

impl Disk for LocalDisk {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        match fs::read_dir(self.root.join(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect(),
        }
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OpenOptions::new().read(true).write(true).open(self.root.join(path))?))
    }

    fn create(&self, path: &str) -> io::Result<Arc<dyn File>> {
        fs::File::create(self.root.join(path))?;
        self.sync_parent(path)?;
        self.open(path)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.root.join(from), self.root.join(to))?;
        self.sync_parent(to)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.root.join(path))?;
        self.sync_parent(path)
    }

    fn reset_folder(&self, folder: &str) -> io::Result<()> {
        let path = self.root.join(folder);
        if path.exists() {
            fs::remove_dir_all(&path)?;
        }
        fs::create_dir(path)?;
        self.sync_parent(folder)?;
        // The data directory itself may be as new as this folder.
        self.sync_parent("")
    }

    fn free_bytes(&self) -> io::Result<u64> {
        free_bytes(&self.root)
    }

    fn open_key_value(&self, folder: &str) -> io::Result<Arc<dyn KeyValue>> {
        let is_new = self.list(folder)?.is_empty();
        Ok(Arc::new(Rocks::open(self.root.join(folder), is_new)?))
    }
}

pub(crate) fn free_bytes(path: &Path) -> io::Result<u64> {
    let stats = rustix::fs::statvfs(path)?;
    Ok(stats.f_bavail * stats.f_frsize)
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
