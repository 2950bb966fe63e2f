//! Keeps sealed blocks within the node's budget, and the dead ones off its disk.
//!
//! Only a snapshot lets a block leave memory, or deletes its stored copy. So both needs bring
//! snapshots forward.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use quorate_keyspace::{Cache, Cold, Pinned, Shelf, Source};
use quorate_storage::{ChunkId, Chunks, Failure, GroupId, Snapshot, is_superseded};
use tokio::time::{Instant, sleep};

use crate::Node;
use crate::upkeep::TICK;

/// Snapshots begin once unstored blocks have one part in this many of the budget.
const UNSTORED_PARTS: u64 = 4;
/// A snapshot may write this many bytes for each that it frees.
const WRITTEN_PER_FREED: u64 = 4;
/// Less than one part in this many of the budget is not worth a snapshot to free.
const DEAD_PARTS: u64 = 256;
const FREEING_INTERVAL: Duration = Duration::from_secs(1);
const SWEEP_PIN_TIME: Duration = Duration::from_millis(500);

/// The sealed blocks of all of a node's replicas.
pub struct Blocks {
    cache: Arc<Cache>,
    shelves: Mutex<BTreeMap<GroupId, Weak<Shelf>>>,
    failure: Failure,
}

/// Those of one replica.
#[derive(Clone)]
pub(crate) struct GroupBlocks {
    pub shelf: Arc<Shelf>,
    group: GroupId,
    failure: Failure,
}

/// Stops the node if a block cannot be read, so that its next start finds the damage.
struct Stored {
    chunks: Chunks,
    group: GroupId,
    failure: Failure,
}

impl Blocks {
    pub(crate) fn new(budget_bytes: u64, failure: Failure) -> Self {
        Self { cache: Cache::new(budget_bytes), shelves: Mutex::default(), failure }
    }

    pub fn resident_bytes(&self) -> u64 {
        self.cache.resident_bytes()
    }

    pub fn stored_bytes(&self) -> u64 {
        self.shelves().iter().map(|(_, shelf)| shelf.stored_bytes()).sum()
    }

    pub(crate) fn open(&self, group: GroupId) -> GroupBlocks {
        let shelf = Shelf::new(self.cache.clone());
        self.shelves.lock().insert(group, Arc::downgrade(&shelf));
        GroupBlocks { shelf, group, failure: self.failure.clone() }
    }

    fn shelves(&self) -> Vec<(GroupId, Arc<Shelf>)> {
        let shelves = self.shelves.lock();
        shelves.iter().filter_map(|(group, shelf)| Some((*group, shelf.upgrade()?))).collect()
    }

    /// The groups that should store their blocks, the fullest first.
    fn fullest(&self) -> Vec<GroupId> {
        let sizes = self.shelves().into_iter().map(|(group, it)| (it.unstored_bytes(), group));
        let mut sizes: Vec<_> = sizes.collect();
        sizes.sort_unstable();
        let mut left_bytes: u64 = sizes.iter().map(|(bytes, _)| bytes).sum();
        let mut groups = Vec::new();
        while left_bytes > self.cache.budget_bytes() / UNSTORED_PARTS
            && let Some((bytes, group)) = sizes.pop()
        {
            left_bytes -= bytes;
            groups.push(group);
        }
        groups
    }
}

impl GroupBlocks {
    pub fn source(&self, snapshot: &Snapshot) -> Arc<dyn Source> {
        let (chunks, failure) = (snapshot.chunks(), self.failure.clone());
        Arc::new(Stored { chunks, group: self.group, failure })
    }
}

impl Source for Stored {
    fn read(&self, id: u64) -> io::Result<Vec<u8>> {
        self.chunks.read(ChunkId(id))
    }

    fn report(&self, error: &io::Error) {
        if !is_superseded(error) {
            self.failure.report(format!("group {} stopped: {error}", self.group));
        }
    }
}

impl Node {
    /// Adds `cold` to `pinned`, on a worker.
    pub async fn pin(&self, cold: Cold, mut pinned: Pinned) -> io::Result<Pinned> {
        self.platform.workers.run(move || pinned.load(cold).map(|()| pinned)).await
    }

    /// Brings in blocks that a sweep has missed, and keeps them for its next try.
    pub(crate) async fn pin_for_sweep(&self, cold: Cold) {
        let pinned = self.pin(cold, Pinned::default()).await;
        tokio::spawn(async move {
            sleep(SWEEP_PIN_TIME).await;
            drop(pinned);
        });
    }

    pub(crate) async fn store_blocks(self: Arc<Self>) {
        let mut freed_at = Instant::now();
        loop {
            sleep(TICK / 4).await;
            let mut groups = self.blocks.fullest();
            if freed_at.elapsed() >= FREEING_INTERVAL {
                freed_at = Instant::now();
                groups.extend(self.groups_to_free());
            }
            for group in groups {
                if let Some(replica) = self.replica(group) {
                    replica.take_snapshot().await;
                }
            }
        }
    }

    fn groups_to_free(&self) -> Vec<GroupId> {
        let is_worth_it = |(group, shelf): &(GroupId, Arc<Shelf>)| {
            self.replica(*group).is_some_and(|replica| {
                let least_bytes = (self.blocks.cache.budget_bytes() / DEAD_PARTS)
                    .max(replica.summary().changed_bytes / WRITTEN_PER_FREED);
                shelf.dead_bytes() > least_bytes || replica.has_leftover_chunks()
            })
        };
        self.blocks.shelves().into_iter().filter(is_worth_it).map(|(group, _)| group).collect()
    }
}
