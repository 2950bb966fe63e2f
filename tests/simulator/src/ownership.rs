//! Watches who owns slots: to check that none has two owners, and to time faults by a wave's steps.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::FutureExt;
use parking_lot::Mutex;
use quorate_cluster::{CATALOG, Catalog, Node, SlotGroup};
use quorate_keyspace::{Keyspace, Phase, Slot, Tenure};
use quorate_replication::{LeadershipId, Outcome, Replica};
use quorate_storage::GroupId;

use crate::host::Host;
use crate::workload::busy_slots;

/// Besides the busy slots, one in this many is checked while faults go on.
const SAMPLE_GAP: usize = 512;

/// The steps of a wave that arrives, in order.
pub const STEPS: [&str; 5] = ["departing", "importing", "fenced", "arrived", "dropped"];

/// The latest owner that each slot was seen to have in committed state, with its epoch.
#[derive(Clone, Default)]
pub(crate) struct Owners(Arc<Mutex<BTreeMap<Slot, (u64, GroupId)>>>);

impl Owners {
    /// Reads a leader's slots as a client reads a key, so that the reads of all groups are in one
    /// order.
    ///
    /// # Panics
    /// If the group owns a slot that another was seen to own, and no move has come between.
    pub async fn check(self, replica: Replica) -> Option<()> {
        let group = Some(replica.group()).filter(|group| *group != CATALOG)?;
        let earlier = self.0.lock().clone();
        let mut turn = replica.turn().await?;
        let data = turn.machine::<SlotGroup>().keyspace();
        let sample = (0..Slot::COUNT as u16).step_by(SAMPLE_GAP).filter_map(Slot::new);
        let owned = sample.chain(busy_slots()).filter(|slot| data.owned().contains(*slot));
        let owned: Vec<_> = owned.map(|slot| (slot, data.tenure(slot).epoch)).collect();
        let (batch, leadership) = (turn.latest_batch(), turn.leadership().clone());
        drop(turn);
        let is_committed = leadership.settle(batch).await.outcome(batch) == Outcome::Committed;
        (is_committed && replica.still_leads(&leadership).await).then_some(())?;

        for (slot, epoch) in owned {
            if let Some(&(seen, owner)) = earlier.get(&slot) {
                assert!(
                    epoch > seen || (epoch, group) == (seen, owner),
                    "slot {slot} has two owners: group {owner} in epoch {seen}, and then group \
                     {group} in epoch {epoch}"
                );
            }
            let mut owners = self.0.lock();
            let latest = owners.entry(slot).or_insert((epoch, group));
            *latest = (epoch, group).max(*latest);
        }
        Some(())
    }
}

/// Whether every group's leader has just the slots that `catalog` gives it, and none on their way.
/// Fails unless `catalog` gives each slot to one group.
pub(crate) fn are_slots_in_place(hosts: &[Host], catalog: &Catalog) -> Result<bool> {
    let mut ranges: Vec<_> = catalog.groups.values().flat_map(|it| &it.slots).collect();
    ranges.sort();
    let follow =
        |next, (first, last): &&(Slot, Slot)| (first.index() == next).then(|| last.index() + 1);
    ensure!(ranges.iter().try_fold(0, follow) == Some(Slot::COUNT), "the catalog has {ranges:?}");

    let mut waiting = catalog.groups.clone();
    peek(hosts, |group, _, data| {
        let is_in_place = waiting.get(&group).is_some_and(|it| it.slot_set() == *data.owned());
        if is_in_place && data.in_transit().next().is_none() {
            waiting.remove(&group);
        }
    });
    Ok(waiting.into_keys().eq([CATALOG]))
}

/// What the leaders have last done with the busy slots, committed or not.
#[derive(Default)]
pub(crate) struct Waves {
    tenures: BTreeMap<(GroupId, LeadershipId, Slot), Tenure>,
    /// Those of the latest wave.
    pub source: Option<GroupId>,
    pub target: Option<GroupId>,
    /// What the last look found new: some of [`STEPS`], `abandoned` and `lifted`.
    pub steps: Vec<&'static str>,
}

impl Waves {
    pub fn look(&mut self, hosts: &[Host], wanted: impl Fn(Slot) -> Option<GroupId>) {
        self.steps.clear();
        let slots = busy_slots();
        peek(hosts, |group, leadership, data| {
            for slot in slots {
                let new = data.tenure(slot);
                let old = self.tenures.insert((group, leadership, slot), new).unwrap_or(new);
                let Some(step) = step_between(old, new).filter(|it| !self.steps.contains(it))
                else {
                    continue;
                };
                if step == "departing" {
                    (self.source, self.target) = (Some(group), wanted(slot));
                }
                self.steps.push(step);
            }
        });
    }
}

fn step_between(old: Tenure, new: Tenure) -> Option<&'static str> {
    Some(match (old.phase, new.phase) {
        _ if old == new => return None,
        (Phase::Owned, Phase::Owned) => "departing",
        (_, Phase::Importing) => "importing",
        (_, Phase::Fenced { .. }) => "fenced",
        (Phase::Importing, Phase::Owned) => "arrived",
        (Phase::Fenced { .. }, Phase::Absent) => "dropped",
        (Phase::Importing, Phase::Absent) => "abandoned",
        (Phase::Fenced { .. }, Phase::Owned) => "lifted",
        _ => return None,
    })
}

/// Shows the memory of each slot group's leader, unless a task has it now.
fn peek(hosts: &[Host], mut look: impl FnMut(GroupId, LeadershipId, &Keyspace)) {
    let mut on_node = |node: &Node| {
        for replica in node.replicas().filter(|replica| replica.group() != CATALOG) {
            if let Some(Some(mut turn)) = replica.turn().now_or_never() {
                look(
                    replica.group(),
                    turn.leadership().id(),
                    turn.machine::<SlotGroup>().keyspace(),
                );
            }
        }
    };
    hosts.iter().for_each(|host| _ = host.inspect(&mut on_node));
}
