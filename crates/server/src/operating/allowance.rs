//! How a node's limit on memory is divided among the groups that it hosts.
//!
//! Only a group's leader can evict from it. So on a full node, the groups that hold more than an
//! equal share shrink, and the others may grow to theirs.

use quorate_cluster::Holdings;
use quorate_storage::GroupId;

/// What the rest of a process needs: the log's cache, RocksDB and the buffers of clients and peers.
const RESERVED_BYTES: u64 = 256 << 20;
/// A node may pass its limit by one part in this many while other leaders make room.
const SLACK_PARTS: u64 = 16;

/// The limit of a node that may use `system_bytes` in all. It leaves room for a second copy of the
/// data, which a snapshot under heavy writes can make.
pub fn default_memory_limit(system_bytes: u64) -> u64 {
    (system_bytes - RESERVED_BYTES.min(system_bytes / 2)) / 2
}

/// What one node has for one of its groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Allowance {
    /// What the other groups leave of the limit, unless they pass it by themselves.
    pub left_bytes: Option<u64>,
    pub share_bytes: u64,
    /// Whether the node is further over its limit than eviction should let it be.
    pub is_overrun: bool,
}

impl Allowance {
    /// `None` if the node has no limit, or no replica of `group`.
    pub fn of(group: GroupId, node: &Holdings) -> Option<Self> {
        let (limit_bytes, own_bytes) = (node.limit_bytes?, node.group_bytes.get(&group)?);
        let used_bytes = node.used_bytes();
        Some(Self {
            left_bytes: limit_bytes.checked_sub(used_bytes - own_bytes),
            share_bytes: limit_bytes / node.group_bytes.len() as u64,
            is_overrun: used_bytes > limit_bytes.saturating_add(limit_bytes / SLACK_PARTS),
        })
    }

    /// The size to evict down to. On an overrun node, a group that is within its share keeps to
    /// `held_bytes`, since the others may have nothing to give up.
    pub fn kept_bytes(self, held_bytes: u64) -> u64 {
        let cap_bytes = if self.is_overrun { held_bytes } else { u64::MAX };
        self.share_bytes.min(cap_bytes).max(self.left_bytes.unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_of(sizes: [u64; 3]) -> Allowance {
        let group_bytes = (1..).map(GroupId).zip(sizes).collect();
        Allowance::of(
            GroupId(1),
            &Holdings { limit_bytes: Some(900), shared_limit_bytes: None, group_bytes },
        )
        .unwrap()
    }

    #[test]
    fn a_group_may_use_what_the_others_leave() {
        assert_eq!(first_of([850, 100, 0]).kept_bytes(850), 800);
    }

    #[test]
    fn a_small_group_grows_at_the_cost_of_a_large_one() {
        assert_eq!(first_of([20, 900, 0]).kept_bytes(20), 300);
    }

    #[test]
    fn a_small_group_is_not_emptied_when_the_limit_falls() {
        let allowance = first_of([20, 5000, 0]);
        assert_eq!((allowance.left_bytes, allowance.kept_bytes(20)), (None, 20));
    }
}
