//! Moves leadership: back to a group's first node, and away from a node that should not have it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use quorate_replication::{Replica, ReplicaId};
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
            let is_unfit = replica.serving().is_none() || self.is_disk_full() || self.is_leaving();
            let successor = self.successors(&replica).into_iter().next();
            let successor = successor.filter(|(rank, _)| is_unfit || *rank == 0).map(|(_, id)| id);
            let unchanged = pending.filter(|(id, _)| Some(*id) == successor);
            pending = unchanged.or(successor.map(|id| (id, Instant::now())));
            let patience = if is_unfit { UNFIT_PATIENCE } else { PATIENCE };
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
        let hand_over = async |replica: &Replica| {
            // Requests that are held meanwhile can be redirected once the successor serves.
            let has_moved =
                || self.live_leader(replica.group()).is_some_and(|it| Some(it) != self.id());
            let has_to = replica.is_elected();
            while has_to && !has_moved() && self.has_staying_peer(replica) {
                if let Some((_, successor)) = self.successors(replica).into_iter().next() {
                    replica.hand_over(successor).await;
                }
                sleep(LEAVE_POLL).await;
            }
        };
        _ = timeout(LEAVE_TIMEOUT, join_all(self.replicas().map(hand_over))).await;
        join_all(self.replicas().map(Replica::retire)).await;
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
        let candidate = |(rank, node)| {
            let status = self.gossip.live(node).filter(|it| !it.is_leaving && !it.is_disk_full)?;
            let theirs = status.replicas.get(&replica.group())?;
            let is_fit = theirs.is_voter && theirs.is_caught_up && replica.is_in_step(theirs.id);
            is_fit.then_some((rank, theirs.id))
        };
        catalog.groups[&replica.group()]
            .nodes
            .iter()
            .copied()
            .enumerate()
            .filter_map(candidate)
            .collect()
    }
}
