//! The sealed blocks of one replica: how much is not stored yet, and which stored ones are alive.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Cache, Sealed, Source};
use crate::PIECE_BYTES;

pub struct Shelf {
    pub(super) cache: Arc<Cache>,
    unstored_bytes: AtomicU64,
    stored_bytes: AtomicU64,
    dead_bytes: AtomicU64,
    /// By their first id, each with the id after its last.
    stored: Mutex<BTreeMap<u64, (u64, Weak<Sealed>)>>,
}

impl Shelf {
    pub fn new(cache: Arc<Cache>) -> Arc<Self> {
        let (unstored_bytes, stored_bytes, dead_bytes, stored) = Default::default();
        Arc::new(Self { cache, unstored_bytes, stored_bytes, dead_bytes, stored })
    }

    pub fn unstored_bytes(&self) -> u64 {
        self.unstored_bytes.load(Relaxed)
    }

    /// The size of the stored blocks that are alive.
    pub fn stored_bytes(&self) -> u64 {
        self.stored_bytes.load(Relaxed)
    }

    /// About how much of the disk the next snapshot would free.
    pub fn dead_bytes(&self) -> u64 {
        self.dead_bytes.load(Relaxed)
    }

    /// Whether unstored blocks fill the node's budget, and a fair part of them is here.
    pub fn is_overfull(&self) -> bool {
        let (all_bytes, shelves) = (self.cache.unstored_bytes(), &self.cache.filling_shelves);
        all_bytes > self.cache.budget_bytes()
            && 2 * self.unstored_bytes() * shelves.load(Relaxed) as u64 >= all_bytes
    }

    /// Whether the chunk `id` holds a part of a block that is alive, and so must not be deleted.
    pub fn uses(&self, id: u64) -> bool {
        self.stored.lock().range(..=id).next_back().is_some_and(|(_, (end, _))| id < *end)
    }

    /// Counts a new block against the budget.
    pub fn add(self: &Arc<Self>, block: &Sealed) {
        if block.shelf.set(self.clone()).is_ok() && !block.is_empty() {
            self.cache.unstored_bytes.fetch_add(block.len as u64, Relaxed);
            if self.unstored_bytes.fetch_add(block.len as u64, Relaxed) == 0 {
                self.cache.filling_shelves.fetch_add(1, Relaxed);
            }
            self.cache.shrink();
        }
    }

    /// Lets `blocks` leave memory, now that a snapshot with them has taken effect. `dead_bytes` is
    /// what [`Shelf::dead_bytes`] gave before its cut.
    pub fn note_snapshot(
        self: &Arc<Self>,
        blocks: Vec<Arc<Sealed>>,
        source: &Arc<dyn Source>,
        dead_bytes: u64,
    ) {
        self.dead_bytes.fetch_sub(dead_bytes, Relaxed);
        for block in blocks {
            self.add(&block);
            let mut residence = block.residence.lock();
            self.register(&block, source);
            self.count_out_unstored(&block);
            let bytes = residence.held.take().expect("it was not stored before");
            residence.held = (residence.pins > 0).then(|| bytes.clone());
            self.cache.put(&mut residence.ticket, bytes);
        }
    }

    /// Forgets the stored blocks, because a snapshot with other ids takes their place.
    pub fn clear(&self) {
        std::mem::take(&mut *self.stored.lock());
    }

    /// The block that is stored under `id`. Whoever has it already shares it.
    pub(crate) fn find(
        self: &Arc<Self>,
        source: &Arc<dyn Source>,
        (id, len, checksum): (u64, usize, u64),
    ) -> Arc<Sealed> {
        let known = self.stored.lock().get(&id).and_then(|(_, block)| block.upgrade());
        known.unwrap_or_else(|| {
            let block = Sealed::absent(len, checksum);
            block.stored_id.set(id);
            block.shelf.get_or_init(|| self.clone());
            self.register(&block, source);
            block
        })
    }

    fn register(&self, block: &Arc<Sealed>, source: &Arc<dyn Source>) {
        block.source.get_or_init(|| source.clone());
        let id = block.stored_id.get();
        let end = id.saturating_add(block.len.div_ceil(PIECE_BYTES).max(1) as u64);
        self.stored.lock().insert(id, (end, Arc::downgrade(block)));
        self.stored_bytes.fetch_add(block.len as u64, Relaxed);
    }

    /// Called as a block is dropped.
    pub(super) fn forget(&self, block: &Sealed) {
        if block.source.get().is_none() {
            return self.count_out_unstored(block);
        }
        self.stored_bytes.fetch_sub(block.len as u64, Relaxed);
        let (id, mut stored) = (block.stored_id.get(), self.stored.lock());
        if stored.get(&id).is_some_and(|(_, known)| std::ptr::eq(known.as_ptr(), block)) {
            stored.remove(&id);
            self.dead_bytes.fetch_add(block.len as u64, Relaxed);
        }
    }

    fn count_out_unstored(&self, block: &Sealed) {
        let len = block.len as u64;
        self.cache.unstored_bytes.fetch_sub(len, Relaxed);
        if len > 0 && self.unstored_bytes.fetch_sub(len, Relaxed) == len {
            self.cache.filling_shelves.fetch_sub(1, Relaxed);
        }
    }
}
