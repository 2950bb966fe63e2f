//! Moves leadership: back to a group's first node, and away from a node that should not have it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use quorate_replication::{NodeId, Replica, ReplicaId};
use quorate_storage::GroupId;
use tokio::time::{Instant, sleep, timeout};

use crate::Node;
use crate::upkeep::TICK;

/// A reason to move leadership must last this long, so that a flapping node does not attract it.
const PATIENCE: Duration = Duration::from_secs(1);
/// A leader that cannot serve gives way sooner.
const UNFIT_PATIENCE: Duration = Duration::from_millis(300);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);
const LEAVE_POLL: Duration = Duration::from_millis(10);

impl Node {
    pub(crate) async fn balance(self: Arc<Self>, replica: Replica) {
        let mut pending: Option<(ReplicaId, Instant)> = None;
        loop {
            sleep(TICK).await;
            let Some(catalog) = self.catalog.get() else { continue };
            let (group, me) = (replica.group(), replica.id().node);
            let is_unfit = replica.serving().is_none()
                || self.is_disk_full()
                || self.is_leaving()
                || catalog.groups.get(&group).is_some_and(|it| !it.nodes.contains(&me));
            let is_ordered = catalog.running().is_some_and(|operation| operation.places(group));
            let may_return = is_ordered || !catalog.is_balancing_paused;
            let successor = self.successors(&replica).into_iter().next();
            let successor = successor.filter(|(rank, _)| is_unfit || (*rank == 0 && may_return));
            let unchanged = pending.filter(|(id, _)| successor.is_some_and(|it| it.1 == *id));
            pending = unchanged.or(successor.map(|(_, id)| (id, Instant::now())));
            let patience = match successor {
                Some((0, _)) if is_ordered => Duration::ZERO,
                _ if is_unfit => UNFIT_PATIENCE,
                _ => PATIENCE,
            };
            if let Some((successor, _)) = pending.take_if(|(_, since)| since.elapsed() >= patience)
            {
                replica.hand_over(successor).await;
            }
        }
    }

    /// Hands over every leadership that another node can take, and finishes the writes under way.
    /// The process should then exit.
    pub async fn leave(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
        self.changes.send_replace(());
        let hand_over = async |replica: Replica| {
            // Requests that are held meanwhile can be redirected once the successor serves.
            let has_moved =
                || self.live_leader(replica.group()).is_some_and(|it| Some(it) != self.id());
            let has_to = replica.is_elected();
            while has_to && !has_moved() && self.has_staying_peer(&replica) {
                if let Some((_, successor)) = self.successors(&replica).into_iter().next() {
                    replica.hand_over(successor).await;
                }
                sleep(LEAVE_POLL).await;
            }
        };
        _ = timeout(LEAVE_TIMEOUT, join_all(self.replicas().map(hand_over))).await;
        join_all(self.replicas().map(async |replica| replica.retire().await)).await;
        if let Some(env) = self.environment() {
            let close_log = async {
                env.wal.sync().await;
                env.wal.mark();
                env.wal.sync().await;
            };
            _ = timeout(LEAVE_TIMEOUT, close_log).await;
        }
    }

    fn has_staying_peer(&self, replica: &Replica) -> bool {
        let stays =
            |voter: &ReplicaId| self.gossip.live(voter.node).is_some_and(|it| !it.is_leaving);
        replica.voters().iter().any(stays)
    }

    /// The replicas that could take over from this one if it leads, best first, with their ranks.
    fn successors(&self, replica: &Replica) -> Vec<(usize, ReplicaId)> {
        let Some(catalog) = self.catalog.get().filter(|_| replica.is_elected()) else {
            return Vec::new();
        };
        let candidate = |(rank, node): (usize, &NodeId)| {
            let theirs = self.fit_replica(replica.group(), *node)?;
            (theirs != replica.id() && replica.is_in_step(theirs)).then_some((rank, theirs))
        };
        let nodes = catalog.groups.get(&replica.group()).into_iter().flat_map(|it| &it.nodes);
        nodes.enumerate().filter_map(candidate).collect()
    }

    /// The replica of `group` on `node`, if by its own account it could lead.
    pub(crate) fn fit_replica(&self, group: GroupId, node: NodeId) -> Option<ReplicaId> {
        let status = self.status_of(node).filter(|status| status.may_lead())?;
        status.replicas.get(&group).filter(|it| it.is_voter && it.is_caught_up).map(|it| it.id)
    }

    /// Hands `group` over to `node`, if it leads here and that node can take it.
    pub(crate) async fn give_way(&self, group: GroupId, node: NodeId) {
        if let Some(replica) = self.replica(group)
            && let Some((_, successor)) =
                self.successors(&replica).iter().find(|it| it.1.node == node)
        {
            replica.hand_over(*successor).await;
        }
    }
}
