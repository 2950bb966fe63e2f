//! A node's background work: the log's size, expiry, and its entry in the catalog.

use std::sync::Arc;
use std::time::Duration;

use quorate_replication::Replica;
use quorate_storage::Wal;
use tokio::time::sleep;

use crate::hosting::Hosted;
use crate::{CATALOG, Member, Node, SlotGroup};

pub(crate) const TICK: Duration = Duration::from_millis(100);
/// A follower that is catching up may hold the log at this many times its budget, plus the size of
/// the data. Past that a snapshot is the cheaper way.
const FOLLOWER_ALLOWANCE: u64 = 4;
const FREEING_INTERVAL: Duration = Duration::from_secs(1);
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);

impl Node {
    pub(crate) fn start_upkeep(self: &Arc<Self>, hosted: &Hosted) {
        let (node, wal) = (self.clone(), hosted.env.wal.clone());
        tokio::spawn(async move { node.failure.report(wal.failure().await) });
        tokio::spawn(self.clone().maintain_log(hosted.env.wal.clone()));
        tokio::spawn(self.clone().bound_log(hosted.env.wal.clone()));
        tokio::spawn(self.clone().free_deleted_data());
        tokio::spawn(self.clone().store_blocks());
        tokio::spawn(self.clone().register_addresses());
        tokio::spawn(self.clone().drive_operations());
        let node = self.clone();
        tokio::spawn(async move { node.for_each_replica(|it| node.look_after(&it)).await });
    }

    fn look_after(self: &Arc<Self>, replica: &Replica) {
        replica.spawn(self.clone().keep_members(replica.clone()));
        replica.spawn(self.clone().balance(replica.clone()));
        if replica.group() != CATALOG {
            replica.spawn(self.clone().expire_keys(replica.clone()));
            replica.spawn(self.clone().move_slots(replica.clone()));
        }
    }

    async fn maintain_log(self: Arc<Self>, wal: Wal) {
        let mut was_full = false;
        loop {
            let log = wal.clone();
            self.platform.workers.run(move || log.maintain()).await;
            if wal.is_full() != was_full {
                was_full = !was_full;
                self.changes.send_replace(());
                if was_full {
                    tracing::error!("the disk is nearly full");
                } else {
                    tracing::info!("the disk has room again");
                }
            }
            sleep(TICK).await;
        }
    }

    /// Has the groups that pin the oldest segments take snapshots, one at a time.
    ///
    /// The budget grows with the changed data, so snapshots write at most twice what the log does.
    async fn bound_log(self: Arc<Self>, wal: Wal) {
        loop {
            sleep(TICK).await;
            let summaries = || self.replicas().map(|replica| replica.summary());
            let changed_bytes: u64 = summaries().map(|summary| summary.changed_bytes).sum();
            let data_bytes = self.data_bytes();
            let budget = self.settings.log_budget_bytes + changed_bytes / 2;
            let spare_followers = wal.size_bytes() < FOLLOWER_ALLOWANCE * budget + data_bytes;
            for (group, index) in wal.pins(budget) {
                if let Some(replica) = self.replica(group) {
                    replica.release_log(index, spare_followers).await;
                }
            }
        }
    }

    /// The size of all replicas' data, in memory or not.
    fn data_bytes(&self) -> u64 {
        self.replicas().map(|it| it.summary().bytes).sum::<u64>() + self.blocks.stored_bytes()
    }

    /// On a full disk, turns deletes into room without waiting for the log to reach its budget.
    async fn free_deleted_data(self: Arc<Self>) {
        let mut last_bytes = u64::MAX;
        loop {
            sleep(FREEING_INTERVAL).await;
            let bytes = self.data_bytes();
            if !self.is_disk_full() {
                last_bytes = u64::MAX;
            } else if bytes < std::mem::replace(&mut last_bytes, bytes) {
                // A larger snapshot would not fit in what is left.
                let limit = u64::from(self.settings.wal_options().segment_bytes);
                for replica in self.replicas().filter(|it| it.summary().changed_bytes <= limit) {
                    replica.release_log(replica.applied().saturating_sub(1), true).await;
                }
            }
        }
    }

    async fn expire_keys(self: Arc<Self>, replica: Replica) {
        loop {
            let (mut has_more, mut cold) = (false, None);
            if replica.summary().timed_keys > 0
                && self.has_reserve(&replica)
                && let Some(mut turn) = replica.turn().await
                && turn.leadership().backlog().is_none()
            {
                let now = self.platform.world.now_ms();
                (has_more, cold) = SlotGroup::maintain(&mut turn, now, |data, journal| {
                    (data.expire(now, journal), data.take_wanted_blocks())
                });
            }
            if let Some(cold) = cold {
                self.pin_for_sweep(cold).await;
            }
            if has_more { tokio::task::yield_now().await } else { sleep(TICK).await }
        }
    }

    /// Tells the catalog if this node has moved, or is in another zone.
    async fn register_addresses(self: Arc<Self>) {
        let member = self.settings.member();
        while let Some(catalog) = self.catalog.get()
            && let Some(recorded) = self.id().and_then(|me| catalog.members.get(&me))
            && (Member { founder: None, ..recorded.clone() }) != member
        {
            if self.register(self.id(), member.clone(), true).await.is_none() {
                self.look_for_members(&catalog).await;
            }
            sleep(SEARCH_INTERVAL).await;
        }
    }
}
