//! Keeps the data of every node within its `maxmemory`.
//!
//! A limit covers all the replicas that a node hosts. A leader therefore goes by the tightest node
//! of its group, be that itself or a follower.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use quorate_cluster::{CATALOG, Holdings, SlotGroup, memory_bytes};
use quorate_commands::{Config, Operating, Room};
use quorate_keyspace::Eviction;
use quorate_replication::{Replica, Turn};
use quorate_storage::GroupId;

use super::allowance::{Allowance, default_memory_limit};
use crate::{Server, ServerSettings};

pub(super) struct Memory {
    pub system_bytes: Option<u64>,
    /// The limit while `CONFIG SET` has given none.
    pub own_limit_bytes: Option<u64>,
    verdicts: Mutex<BTreeMap<GroupId, Verdict>>,
}

/// What the last look at a group found.
#[derive(Clone, Copy, Default)]
struct Verdict {
    /// The setting that it was made under.
    maxmemory_bytes: Option<u64>,
    /// Below this size, the group needs no new look.
    easy_bytes: u64,
    /// The group's size when one of its nodes became overrun, for as long as that lasts.
    held_bytes: Option<u64>,
}

impl Memory {
    pub fn new(settings: &ServerSettings) -> Self {
        let system_bytes = settings.system_memory_bytes;
        let own_limit_bytes = settings.max_memory_bytes.or(system_bytes.map(default_memory_limit));
        Self { system_bytes, own_limit_bytes, verdicts: Mutex::default() }
    }

    /// Whether writes are let in while eviction catches up with them.
    fn can_bear(&self, node: &Holdings) -> bool {
        let safe_bytes = self.system_bytes.map(default_memory_limit);
        let bearable_bytes = node.limit_bytes.map(|limit| limit.saturating_add(limit / 4));
        bearable_bytes.max(safe_bytes).is_none_or(|bytes| node.used_bytes() <= bytes)
    }
}

impl Server {
    /// Called with a group in hand, before a run of commands that may write.
    #[inline]
    pub(crate) fn make_room(&self, replica: &Replica, turn: &mut Turn) -> Room {
        let (config, group) = (self.config(), replica.group());
        let keyspace = turn.machine::<SlotGroup>().keyspace();
        let is_easy = |verdict: &Verdict| {
            verdict.maxmemory_bytes == config.maxmemory_bytes
                && keyspace.stats().memory_bytes() < verdict.easy_bytes
        };
        let is_easy = keyspace.follows(config.eviction)
            && self.operations.memory.verdicts.lock().get(&group).is_some_and(is_easy);
        let has_memory = is_easy
            || match self.fit(replica, turn, &config) {
                Eviction::Fits => true,
                Eviction::Unfinished => self.operations.memory.can_bear(&self.holdings(&config)),
                Eviction::Stuck => false,
            };
        let has_disk = self.node.has_room(replica);
        Room { has_disk, has_reserve: has_disk || self.node.has_reserve(replica), has_memory }
    }

    /// Takes a fresh look at a group, and evicts for one step if it is too large.
    pub(super) fn fit(&self, replica: &Replica, turn: &mut Turn, config: &Config) -> Eviction {
        let (group, keyspace) = (replica.group(), turn.machine::<SlotGroup>().keyspace());
        self.operations.figures.include(group, keyspace.counters());
        let (own_bytes, follows_policy) =
            (keyspace.stats().memory_bytes(), keyspace.follows(config.eviction));
        let allowed_bytes = self.judge(group, own_bytes, config);
        let fits = allowed_bytes.is_some_and(|allowed_bytes| own_bytes <= allowed_bytes);
        let mut eviction = if fits { Eviction::Fits } else { Eviction::Stuck };

        let evict_to_bytes = allowed_bytes
            .filter(|_| !fits && config.eviction.ranking.is_some() && self.node.has_room(replica));
        if evict_to_bytes.is_some() || !follows_policy {
            let now = self.node.platform.world.now_ms();
            SlotGroup::maintain(turn, now, |keyspace, journal| {
                keyspace.set_policy(config.eviction, now);
                if let Some(bytes) = evict_to_bytes {
                    eviction = keyspace.evict(bytes, now, journal);
                }
            });
        }
        eviction
    }

    /// How large a group may be. `None` if not even an empty one has room.
    fn judge(&self, group: GroupId, own_bytes: u64, config: &Config) -> Option<u64> {
        let mut here = self.holdings(config);
        here.group_bytes.insert(group, own_bytes);
        let mut nodes = self.node.heard_holdings();
        for node in &mut nodes {
            // What this node knows at first hand is the newer.
            node.limit_bytes = config.maxmemory_bytes.or(node.limit_bytes);
            for (group, bytes) in &mut node.group_bytes {
                *bytes = *here.group_bytes.get(group).unwrap_or(bytes);
            }
        }
        nodes.push(here);
        let allowances = || nodes.iter().filter_map(|node| Allowance::of(group, node));

        let mut verdicts = self.operations.memory.verdicts.lock();
        let verdict = verdicts.entry(group).or_default();
        let held_bytes = verdict.held_bytes.unwrap_or(own_bytes);
        let left_bytes = allowances().map(|it| it.left_bytes).min().unwrap_or(Some(u64::MAX));
        // All groups together can then take only half of the free memory before they look again.
        let parts = 2 * nodes.iter().map(|node| node.group_bytes.len()).max().unwrap_or(1) as u64;
        *verdict = Verdict {
            maxmemory_bytes: config.maxmemory_bytes,
            easy_bytes: (left_bytes.and_then(|bytes| bytes.checked_sub(own_bytes)))
                .map_or(0, |free_bytes| own_bytes + free_bytes / parts),
            held_bytes: allowances().any(|it| it.is_overrun).then_some(held_bytes),
        };
        match config.eviction.ranking {
            Some(_) => allowances().map(|it| it.kept_bytes(held_bytes)).min().or(left_bytes),
            None => left_bytes,
        }
    }

    /// This node's limit, and its replicas as they have committed.
    pub(super) fn holdings(&self, config: &Config) -> Holdings {
        let size = |replica: Replica| (replica.group(), memory_bytes(&replica));
        let replicas = self.node.replicas().filter(|replica| replica.group() != CATALOG);
        Holdings {
            limit_bytes: config.maxmemory_bytes.or(self.operations.memory.own_limit_bytes),
            shared_limit_bytes: config.maxmemory_bytes,
            group_bytes: replicas.map(size).collect(),
        }
    }
}
