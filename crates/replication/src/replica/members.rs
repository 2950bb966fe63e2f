//! Changes who leads a group and who is in it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use openraft::{ChangeMembers, Instant, LogIdOptionExt, ServerState};
use tokio::time::timeout;

use super::leadership::Pause;
use super::{CAUGHT_UP_ENTRIES, Leadership, Outcome, Replica};
use crate::raft_types::Types;
use crate::{NodeId, ReplicaId, timing};

/// A hand-over is called off if the leader's batches take longer than this to commit.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(150);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(1);

impl Replica {
    /// Whether this replica has ever taken part in an election or heard from a leader.
    pub fn has_voted(&self) -> bool {
        self.core.log.vote().is_some()
    }

    /// Lets this replica stand for election from now on. In a new group it stands at once.
    pub async fn allow_elections(&self) {
        self.raft.runtime_config().elect(true);
        if !self.has_voted() {
            _ = self.raft.trigger().elect(true).await;
        }
    }

    /// Whether Raft has made this replica the leader, even if it does not serve yet.
    pub fn is_elected(&self) -> bool {
        self.metrics(|metrics| metrics.state == ServerState::Leader)
    }

    /// The voters, as far as this replica knows.
    pub fn voters(&self) -> Vec<ReplicaId> {
        self.metrics(|metrics| metrics.membership_config.voter_ids().collect())
    }

    /// Whether this replica leads, and `follower` answers it and has nearly all of the log.
    pub fn is_in_step(&self, follower: ReplicaId) -> bool {
        let check = |metrics: &openraft::RaftMetrics<Types>| {
            let heard = (*metrics.heartbeat.as_ref()?.get(&follower)?)?;
            let matched = metrics.replication.as_ref()?.get(&follower)?.as_ref()?.index();
            let is_near = matched + CAUGHT_UP_ENTRIES >= metrics.last_log_index?;
            Some(is_near && heard.elapsed() < 3 * timing::HEARTBEAT)
        };
        self.metrics::<Option<bool>>(check).unwrap_or(false)
    }

    /// How many entries each other replica has yet to store. It is empty unless this one leads.
    pub fn follower_lags(&self) -> BTreeMap<NodeId, u64> {
        self.metrics(|metrics| {
            let end = metrics.last_log_index.map_or(0, |last| last + 1);
            let followers =
                metrics.replication.iter().flatten().filter(|(id, _)| **id != self.id());
            followers
                .map(|(id, stored)| (id.node, end.saturating_sub(stored.next_index())))
                .collect()
        })
    }

    /// Lets `successor` lead. Commands stop and batches commit first, so that none is lost.
    pub async fn hand_over(&self, successor: ReplicaId) {
        let vote = self.core.log.vote();
        let leadership = self.core.leadership.borrow().clone();
        if let Some(leadership) = &leadership {
            // A command under way finishes while the group still serves.
            let guarded = timeout(timing::HOLD, self.core.machine.lock()).await;
            if guarded.is_err() || !leadership.set_pause(Pause::HandingOver, true) {
                return;
            }
            drop(guarded);
            if timeout(DRAIN_TIMEOUT, self.drain(leadership)).await != Ok(Outcome::Committed) {
                leadership.set_pause(Pause::HandingOver, false);
                return self.core.announce();
            }
        }
        tracing::info!(group = %self.group(), node = %successor.node, "handing over");
        _ = self.raft.trigger().transfer_leader(successor).await;
        // If the successor does not take over, openraft calls an election.
        let mut votes = self.core.log.watch_vote();
        _ = timeout(CHANGE_TIMEOUT, votes.wait_for(|now| *now != vote)).await;
    }

    /// Stops taking commands for good, and waits for those under way.
    pub async fn retire(&self) {
        let leadership = self.core.leadership.borrow().clone();
        if let Some(leadership) = leadership {
            leadership.set_pause(Pause::Retired, true);
            _ = timeout(CHANGE_TIMEOUT, self.drain(&leadership)).await;
        }
    }

    async fn drain(&self, leadership: &Leadership) -> Outcome {
        let mut guarded = self.core.machine.lock().await;
        if !leadership.is_deposed() {
            leadership.seal(&mut *guarded.machine);
        }
        drop(guarded);
        let last = leadership.last_sealed();
        leadership.settle(last).await.outcome(last)
    }

    /// Takes one step towards having exactly `wanted` as voters, if this replica leads. Gives
    /// whether the group has committed to that.
    ///
    /// A new replica catches up as a learner before it votes, and a joint change that an earlier
    /// leader left is finished. The leader stays a voter, so it has to hand over before it can go.
    /// `version` goes into the log first, and from then on no leader acts on an older one.
    pub async fn steer_members(&self, wanted: &BTreeSet<ReplicaId>, version: u32) -> bool {
        let (members, is_committed) = self.metrics(|metrics| {
            let members = metrics.membership_config.clone();
            let is_committed = members.log_id().next_index() <= metrics.last_applied.next_index();
            (members, is_committed)
        });
        let (members, leadership) = (members.membership(), self.serving());
        let logged = members.nodes().map(|(_, version)| *version).max();
        let is_ours = self.metrics(|it| it.last_applied.map(|id| id.leader_id))
            == leadership.as_ref().map(|it| it.id());
        if leadership.is_none() || !is_ours || !is_committed || logged > Some(version) {
            return false;
        }
        let next: BTreeSet<_> = wanted.iter().copied().chain([self.id()]).collect();
        let learners: BTreeSet<_> = members.non_write_voter_ids().collect();
        let unwanted: BTreeSet<_> = learners.difference(&next).copied().collect();
        let missing = next.iter().find(|id| members.get_node(id).is_none());
        let in_step = next.iter().filter(|id| **id == self.id() || self.is_in_step(**id)).count();
        let is_safe = 2 * in_step > next.len() && learners.iter().all(|id| self.is_in_step(*id));
        let change = match (members.get_joint_config().as_slice(), missing) {
            ([_, target], _) => ChangeMembers::ReplaceAllVoters(target.clone()),
            _ if logged < Some(version) => {
                ChangeMembers::SetNodes(members.nodes().map(|(id, _)| (*id, version)).collect())
            }
            _ if !unwanted.is_empty() => ChangeMembers::RemoveNodes(unwanted),
            (_, Some(missing)) => ChangeMembers::AddNodes([(*missing, version)].into()),
            ([voters], _) if *voters == next => return voters == wanted,
            _ if is_safe => ChangeMembers::ReplaceAllVoters(next),
            _ => return false,
        };
        tracing::info!(group = %self.group(), ?change, "changing members");
        _ = timeout(CHANGE_TIMEOUT, self.raft.change_membership(change, false)).await;
        false
    }
}
