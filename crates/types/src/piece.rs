//! The bytes that large values are made of.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The most that a snapshot stores under one id. A string or element past this size is *long*.
pub const PIECE_BYTES: usize = 64 << 10;

/// The id that something was last stored under, or 0 if it has changed since.
#[derive(Debug, Default)]
pub(crate) struct StoredId(AtomicU64);

impl StoredId {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set(&self, id: u64) {
        self.0.store(id, Ordering::Relaxed);
    }
}

impl Clone for StoredId {
    fn clone(&self) -> Self {
        Self(self.get().into())
    }
}

/// A part of a large value, which remembers where a snapshot put it. A shared one never changes.
///
/// It should be a few KiB, unless it holds one long element.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    pub(crate) stored_id: StoredId,
    bytes: Vec<u8>,
}

impl Piece {
    pub fn new(bytes: Vec<u8>) -> Arc<Self> {
        Arc::new(Self { stored_id: StoredId::default(), bytes })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Gives back the room that `piece` has to grow, unless it is shared.
    pub(crate) fn shrink(piece: &mut Arc<Self>) {
        if let Some(piece) = Arc::get_mut(piece) {
            piece.bytes.shrink_to_fit();
        }
    }

    /// The bytes of `piece`, unshared and marked as changed.
    #[inline]
    pub fn edit(piece: &mut Arc<Self>) -> &mut Vec<u8> {
        let piece = Arc::make_mut(piece);
        piece.stored_id.set(0);
        &mut piece.bytes
    }
}
