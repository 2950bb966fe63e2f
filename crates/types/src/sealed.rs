//! Bytes that never change, and so need not stay in memory.

use std::io;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::piece::StoredId;

/// A full block of a stream. Its length and checksum are always at hand; its bytes may not be.
#[derive(Debug)]
pub struct Sealed {
    pub(crate) stored_id: StoredId,
    checksum: u64,
    pub(crate) bytes: Arc<[u8]>,
}

/// The blocks that a command wants and that are not in memory, in the order in which it reads them.
#[derive(Clone, Debug)]
pub struct Cold(pub Vec<Arc<Sealed>>);

impl Sealed {
    pub fn new(bytes: Vec<u8>) -> Arc<Self> {
        let checksum = xxh3_64(&bytes);
        Arc::new(Self { stored_id: StoredId::default(), checksum, bytes: bytes.into() })
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn checksum(&self) -> u64 {
        self.checksum
    }

    /// The bytes, if they are in memory. It never blocks.
    pub fn bytes(self: &Arc<Self>) -> Result<Arc<[u8]>, Cold> {
        Ok(self.bytes.clone())
    }

    /// The bytes, wherever they are. It may block.
    pub fn load(&self) -> io::Result<Arc<[u8]>> {
        Ok(self.bytes.clone())
    }
}

impl PartialEq for Cold {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(Arc::as_ptr).eq(other.0.iter().map(Arc::as_ptr))
    }
}

impl Eq for Cold {}
