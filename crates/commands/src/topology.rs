//! The cluster as clients are told of it: each node is the master of the slots that it leads.

use std::ops::RangeInclusive;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// Every member. Their slots should cover each slot once, even during an election.
    pub nodes: Vec<TopologyNode>,
    /// Shown as `cluster_state`.
    pub ok: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopologyNode {
    /// Forty hexadecimal digits that never change.
    pub id: String,
    pub host: String,
    pub port: u16,
    pub peer_port: u16,
    pub myself: bool,
    pub reachable: bool,
    /// Rises when the node's slots change.
    pub epoch: u64,
    /// The slots that it leads, in any order. Ranges that touch are shown as one.
    pub slots: Vec<RangeInclusive<u16>>,
}

impl Topology {
    pub(crate) fn myself(&self) -> Option<&TopologyNode> {
        self.nodes.iter().find(|node| node.myself)
    }
}

impl TopologyNode {
    /// The first and last slot of each run, ascending.
    pub(crate) fn slot_runs(&self) -> Vec<(u16, u16)> {
        let mut runs: Vec<_> = self.slots.iter().map(|run| (*run.start(), *run.end())).collect();
        runs.sort_unstable();
        runs.dedup_by(|next, run| {
            let touches = run.1 + 1 == next.0;
            if touches {
                run.1 = next.1;
            }
            touches
        });
        runs
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.slots.iter().map(ExactSizeIterator::len).sum()
    }
}
