//! What a group replicates.

use std::any::Any;
use std::io;

use bytes::Bytes;
use quorate_storage::{ChunkId, Snapshot};

use crate::BatchNumber;

/// State that a leader changes directly, while recording the effects for the others to replay.
pub trait Machine: Any + Send {
    /// Called as a leadership begins, when all of the state is committed.
    fn begin_leadership(&mut self);

    /// The records of the changes made since the last batch was sealed. Sealing takes them.
    fn open_batch(&mut self) -> &mut Vec<u8>;

    /// Applies a committed batch. An error stops the node.
    fn replay(&mut self, batch: &[u8]) -> io::Result<()>;

    /// Sets the state to `snapshot` (or to nothing) and then replays `batches`.
    ///
    /// With `kept`, only what this leadership changed after that batch needs doing.
    fn rebuild(
        &mut self,
        kept: Option<BatchNumber>,
        snapshot: Option<&Snapshot>,
        batches: &mut dyn Iterator<Item = io::Result<Bytes>>,
    ) -> io::Result<()>;

    /// Captures the state. Chunks with ids below `stored_below` are stored already; the others get
    /// ids from `first_id` on.
    fn cut(&mut self, stored_below: ChunkId, first_id: ChunkId) -> Cut;

    fn summary(&self) -> Summary;

    /// Equal on replicas that have applied the same entries.
    fn digest(&self) -> u64;

    /// Gives a test of whether the machine holds too much that only a snapshot can free. Entries
    /// are slowed while it does.
    fn overfull_test(&self) -> Box<dyn Fn() -> bool + Send + Sync> {
        Box::new(|| false)
    }

    /// Memory that would take too long to free on the event loop.
    fn take_garbage(&mut self) -> Option<Box<dyn Send>> {
        None
    }
}

/// One moment of a [`Machine`], which later changes leave alone.
pub struct Cut {
    pub root: Vec<u8>,
    /// Every chunk that `root` needs.
    pub chunks: Vec<ChunkId>,
    /// Those that are not stored yet, encoded one at a time.
    pub changed: Box<dyn Iterator<Item = (ChunkId, Vec<u8>)> + Send>,
    pub next_chunk: ChunkId,
    /// Whether the machine may still read a stored chunk that `root` does not need.
    pub is_in_use: Box<dyn Fn(ChunkId) -> bool + Send + Sync>,
    /// Called off the event loop once the snapshot has taken effect, and before any other does.
    pub on_stored: Box<dyn FnOnce(&Snapshot) + Send>,
}

impl Cut {
    /// That of a machine without chunks.
    pub fn of_root(root: Vec<u8>, next_chunk: ChunkId) -> Self {
        Self {
            root,
            chunks: Vec::new(),
            changed: Box::new(std::iter::empty()),
            next_chunk,
            is_in_use: Box::new(|_| false),
            on_stored: Box::new(|_| ()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub keys: u64,
    pub expiring_keys: u64,
    /// Keys that have a deadline, or whose elements may have one.
    pub timed_keys: u64,
    pub bytes: u64,
    /// About what the next snapshot would write.
    pub changed_bytes: u64,
}
