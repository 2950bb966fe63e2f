//! A node's memory for sealed blocks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

/// Keeps the stored blocks that were used last, in the room that unstored ones leave of a budget.
pub struct Cache {
    budget_bytes: u64,
    pub(super) unstored_bytes: AtomicU64,
    /// How many shelves have a part in `unstored_bytes`.
    pub(super) filling_shelves: AtomicUsize,
    recent: Mutex<Recent>,
}

/// Names bytes that may still be in the cache. The default names none.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

#[derive(Default)]
struct Recent {
    /// In the order of their last use.
    blocks: BTreeMap<Ticket, Arc<[u8]>>,
    bytes: u64,
    last_ticket: Ticket,
}

impl Cache {
    pub fn new(budget_bytes: u64) -> Arc<Self> {
        let (unstored_bytes, filling_shelves, recent) = Default::default();
        Arc::new(Self { budget_bytes, unstored_bytes, filling_shelves, recent })
    }

    pub fn budget_bytes(&self) -> u64 {
        self.budget_bytes
    }

    /// The size of the blocks that cannot leave memory until a snapshot stores them.
    pub fn unstored_bytes(&self) -> u64 {
        self.unstored_bytes.load(Relaxed)
    }

    /// Those, and the stored blocks that are in memory.
    pub fn resident_bytes(&self) -> u64 {
        self.unstored_bytes() + self.recent.lock().bytes
    }

    pub(super) fn get(&self, ticket: &mut Ticket) -> Option<Arc<[u8]>> {
        let mut recent = self.recent.lock();
        let bytes = recent.remove(*ticket)?;
        *ticket = recent.add(bytes.clone());
        Some(bytes)
    }

    pub(super) fn put(&self, ticket: &mut Ticket, bytes: Arc<[u8]>) {
        let mut recent = self.recent.lock();
        let _replaced = recent.remove(*ticket);
        *ticket = recent.add(bytes);
        drop(recent);
        self.shrink();
    }

    pub(super) fn remove(&self, ticket: Ticket) {
        let _freed_outside_the_lock = self.recent.lock().remove(ticket);
    }

    /// Drops blocks until the budget is kept, or none is left.
    pub(super) fn shrink(&self) {
        let room_bytes = self.budget_bytes.saturating_sub(self.unstored_bytes());
        let evict = || self.recent.lock().evict_past(room_bytes);
        while evict().is_some() {}
    }
}

impl Recent {
    fn add(&mut self, bytes: Arc<[u8]>) -> Ticket {
        self.last_ticket.0 += 1;
        self.bytes += bytes.len() as u64;
        self.blocks.insert(self.last_ticket, bytes);
        self.last_ticket
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Arc<[u8]>> {
        self.blocks.remove(&ticket).inspect(|bytes| self.bytes -= bytes.len() as u64)
    }

    fn evict_past(&mut self, room_bytes: u64) -> Option<Arc<[u8]>> {
        let oldest = *self.blocks.keys().next().filter(|_| self.bytes > room_bytes)?;
        self.remove(oldest)
    }
}
