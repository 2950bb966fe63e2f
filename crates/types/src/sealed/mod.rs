//! Bytes that never change, and so need not stay in memory.
//!
//! A block holds its own bytes until a snapshot has stored them. From then on they are in the
//! node's [`Cache`], or only on disk, unless a read has them [`Pinned`]. A group's [`Shelf`] knows
//! which of its stored blocks are still alive.
//!
//! A block's lock comes before its shelf's and the cache's, and no block is dropped under either.

mod cache;
mod shelf;

use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

pub use self::cache::Cache;
use self::cache::Ticket;
pub use self::shelf::Shelf;
use crate::format::ensure;
use crate::load::read_run;
use crate::piece::StoredId;

/// The least that is read ahead.
const READ_AHEAD_BYTES: usize = 1 << 20;

/// Reads the chunks of a group's snapshots, on any thread.
pub trait Source: Send + Sync {
    fn read(&self, id: u64) -> io::Result<Vec<u8>>;

    /// Hears that a block which was asked for could not be read, or was damaged.
    fn report(&self, error: &io::Error);
}

/// A full block of a stream. Its length and checksum are always at hand; its bytes may not be.
pub struct Sealed {
    pub(crate) stored_id: StoredId,
    len: usize,
    checksum: u64,
    shelf: OnceLock<Arc<Shelf>>,
    /// Set once the block is stored.
    source: OnceLock<Arc<dyn Source>>,
    residence: Mutex<Residence>,
}

#[derive(Default)]
struct Residence {
    /// Set while the block is not stored, or is pinned.
    held: Option<Arc<[u8]>>,
    pins: u32,
    ticket: Ticket,
}

/// A block that a command wants and that is not in memory, then those that it may read next.
#[derive(Clone, Debug)]
pub struct Cold(pub Vec<Arc<Sealed>>);

/// Blocks that stay in memory, whatever the cache drops, for as long as this lives.
#[derive(Default)]
pub struct Pinned {
    blocks: Vec<Arc<Sealed>>,
    bytes: usize,
}

impl Sealed {
    pub fn new(bytes: Vec<u8>) -> Arc<Self> {
        let block = Self::absent(bytes.len(), xxh3_64(&bytes));
        block.residence.lock().held = Some(bytes.into());
        block
    }

    fn absent(len: usize, checksum: u64) -> Arc<Self> {
        let (stored_id, shelf, source, residence) = Default::default();
        Arc::new(Self { stored_id, len, checksum, shelf, source, residence })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn checksum(&self) -> u64 {
        self.checksum
    }

    /// The bytes, if they are in memory. It never blocks.
    pub fn bytes(self: &Arc<Self>) -> Result<Arc<[u8]>, Cold> {
        self.resident().ok_or_else(|| Cold(vec![self.clone()]))
    }

    /// The bytes, wherever they are. It may block.
    pub fn load(&self) -> io::Result<Arc<[u8]>> {
        if let Some(bytes) = self.resident() {
            return Ok(bytes);
        }
        let bytes: Arc<[u8]> = self.read().inspect_err(|error| self.source().report(error))?.into();
        if let Some(shelf) = self.shelf.get() {
            shelf.cache.put(&mut self.residence.lock().ticket, bytes.clone());
        }
        Ok(bytes)
    }

    fn resident(&self) -> Option<Arc<[u8]>> {
        let mut residence = self.residence.lock();
        residence.held.clone().or_else(|| self.shelf.get()?.cache.get(&mut residence.ticket))
    }

    fn source(&self) -> &dyn Source {
        &**self.source.get().expect("a block holds its bytes until they are stored")
    }

    /// Reads the stored copy, and checks it.
    pub(crate) fn read(&self) -> io::Result<Vec<u8>> {
        let source = self.source();
        let bytes = read_run(&mut |id| source.read(id), self.stored_id.get(), self.len)?;
        ensure(xxh3_64(&bytes) == self.checksum, "a block does not match its checksum")?;
        Ok(bytes)
    }
}

impl Drop for Sealed {
    fn drop(&mut self) {
        if let Some(shelf) = self.shelf.get() {
            shelf.cache.remove(self.residence.lock().ticket);
            shelf.forget(self);
        }
    }
}

impl std::fmt::Debug for Sealed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a sealed block of {} bytes", self.len)
    }
}

impl PartialEq for Cold {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(Arc::as_ptr).eq(other.0.iter().map(Arc::as_ptr))
    }
}

impl Eq for Cold {}

impl Pinned {
    /// Brings in the first block of `cold`, and reads ahead as much as is pinned already. So a
    /// command that starts again after each call does twice its work at most. It blocks.
    pub fn load(&mut self, cold: Cold) -> io::Result<()> {
        let end_bytes = self.bytes + self.bytes.max(READ_AHEAD_BYTES);
        for (index, block) in cold.0.into_iter().enumerate() {
            if index > 0 && self.bytes + block.len > end_bytes {
                break;
            }
            let bytes = block.load()?;
            let mut residence = block.residence.lock();
            residence.pins += 1;
            residence.held = Some(bytes);
            drop(residence);
            self.bytes += block.len;
            self.blocks.push(block);
        }
        Ok(())
    }

    pub fn len_bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        for block in &self.blocks {
            let mut residence = block.residence.lock();
            residence.pins -= 1;
            if residence.pins == 0 && block.source.get().is_some() {
                residence.held = None;
            }
        }
    }
}
