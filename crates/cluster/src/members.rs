//! Starts a new group, and has its leader bring its voters in line with the catalog.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use quorate_replication::{NodeId, Replica, ReplicaId};
use tokio::time::{Instant, sleep, timeout};

use crate::operations::Call;
use crate::upkeep::TICK;
use crate::{Node, Placement};

/// A new group's other founders give its first choice of leader this long to begin.
const FOUNDING_WAIT: Duration = Duration::from_secs(2);
const CHANGE_POLL: Duration = Duration::from_millis(20);

impl Node {
    /// It also replaces the replicas that have lost their data.
    pub(crate) async fn keep_members(self: Arc<Self>, replica: Replica) {
        let group = replica.group();
        self.let_first_founder_begin(&replica).await;
        replica.allow_elections().await;
        while let Some(catalog) = self.catalog.get()
            && let Some(placement) = catalog.groups.get(&group)
        {
            if replica.serving().is_some() {
                let (wanted, are_known) = self.wanted_voters(&replica, placement);
                let version = placement.members_version;
                let are_voters = replica.steer_members(&wanted, version).await;
                if are_voters && are_known && !placement.has_its_members {
                    _ = self.call(Call::MembersSettled(group, version)).await;
                }
            }
            sleep(if placement.has_its_members { TICK } else { CHANGE_POLL }).await;
        }
    }

    /// Also gives whether each node's replica is known. Until then no voter is let go without a
    /// successor on its own node.
    fn wanted_voters(
        &self,
        replica: &Replica,
        placement: &Placement,
    ) -> (BTreeSet<ReplicaId>, bool) {
        let voters = replica.voters();
        let replica_on = |node: &NodeId| {
            let heard =
                self.gossip.live(*node).and_then(|it| it.replicas.get(&replica.group()).copied());
            let mut known = heard.map(|status| status.id).into_iter().chain(voters.iter().copied());
            known.find(|id| id.node == *node && id.seat == placement.seats[node])
        };
        let mut wanted: Vec<_> = placement.nodes.iter().filter_map(replica_on).collect();
        let are_known = wanted.len() == placement.nodes.len();
        for voter in voters.iter().filter(|_| !are_known) {
            if wanted.iter().all(|id| id.node != voter.node) {
                wanted.push(*voter);
            }
        }
        (wanted.into_iter().collect(), are_known)
    }

    async fn let_first_founder_begin(&self, replica: &Replica) {
        let catalog = self.catalog.get().expect("a node with replicas has a catalog");
        let founders = catalog.groups.get(&replica.group()).map_or(&[][..], |it| &it.founders);
        let is_up = |founder: &ReplicaId| {
            let status = self.status_of(founder.node);
            status.is_some_and(|status| status.replicas.contains_key(&replica.group()))
        };
        let deadline = Instant::now() + FOUNDING_WAIT;
        let mut news = self.news();
        while Instant::now() < deadline && founders.contains(&replica.id()) && !replica.has_voted()
        {
            if founders[0] == replica.id() && founders.iter().all(is_up) {
                break;
            }
            _ = timeout(TICK, news.changed()).await;
        }
    }
}
