//! Which group owns each slot, as far as a node has heard. It is only a hint for routing.
//!
//! A group claims a slot once its log says that it owns it. Nodes pass claims on, and the one of
//! the latest move wins, so they agree in whatever order the claims arrive. A slot that nobody is
//! known to claim is taken to be where the catalog wants it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use quorate_keyspace::{Keyspace, Slot, SlotSet};
use quorate_replication::{NodeId, timing, wire};
use quorate_storage::GroupId;
use serde::{Deserialize, Serialize};

use crate::message::Request;
use crate::{Catalog, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Claim {
    epoch: u64,
    group: GroupId,
}

/// Runs of slots with one claim, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claims(Vec<(Slot, Slot, Claim)>);

impl Claims {
    /// Those of `group`, whose state is `keyspace`.
    pub fn of(group: GroupId, keyspace: &Keyspace) -> Self {
        let claim = |slot| (slot, Claim { epoch: keyspace.tenure(slot).epoch, group });
        Self::gather(keyspace.owned().iter().map(claim))
    }

    fn gather(claims: impl Iterator<Item = (Slot, Claim)>) -> Self {
        let mut runs: Vec<(Slot, Slot, Claim)> = Vec::new();
        for (slot, claim) in claims {
            match runs.last_mut() {
                Some((_, last, same)) if *same == claim && last.index() + 1 == slot.index() => {
                    *last = slot;
                }
                _ => runs.push((slot, slot, claim)),
            }
        }
        Self(runs)
    }

    fn get(&self, slot: Slot) -> Option<Claim> {
        let (first, _, claim) = self.0.get(self.0.partition_point(|(_, last, _)| *last < slot))?;
        (*first <= slot).then_some(*claim)
    }

    fn merge(&self, other: &Self) -> Self {
        let mut latest = vec![None; Slot::COUNT];
        for (first, last, claim) in self.0.iter().chain(&other.0).filter(|run| run.0 <= run.1) {
            for known in &mut latest[first.index()..=last.index()] {
                *known = Some(*claim).max(*known);
            }
        }
        Self::gather(Slot::all().zip(latest).filter_map(|(slot, claim)| Some((slot, claim?))))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Owners {
    claims: Arc<Claims>,
    /// Equal on nodes that have the same claims.
    pub checksum: u32,
}

impl Owners {
    fn group_of(&self, slot: Slot, catalog: &Catalog) -> Option<GroupId> {
        let claimed = self.claims.get(slot).map(|claim| claim.group);
        claimed.filter(|group| catalog.groups.contains_key(group)).or_else(|| {
            catalog.groups.iter().find(|(_, placement)| placement.covers(slot)).map(|(id, _)| *id)
        })
    }
}

impl Node {
    /// `None` until the node belongs to a cluster.
    pub fn group_of(&self, slot: Slot) -> Option<GroupId> {
        self.owners.lock().group_of(slot, self.catalog.0.borrow().as_ref()?)
    }

    /// The slots that each group has now. They differ from its placement's while slots move.
    pub fn owned_slots(&self, catalog: &Catalog) -> BTreeMap<GroupId, SlotSet> {
        let mut owned: BTreeMap<_, _> =
            catalog.groups.keys().map(|group| (*group, SlotSet::default())).collect();
        let owners = self.owners.lock().clone();
        for slot in Slot::all() {
            if let Some(slots) = owners.group_of(slot, catalog).and_then(|it| owned.get_mut(&it)) {
                slots.insert(slot);
            }
        }
        owned
    }

    /// It changes when `slot` moves.
    pub fn epoch_of(&self, slot: Slot) -> u64 {
        self.owners.lock().claims.get(slot).map_or(0, |claim| claim.epoch)
    }

    /// It rises whenever any slot moves.
    pub fn slot_epoch(&self) -> u64 {
        let claims = self.claims();
        claims
            .0
            .iter()
            .map(|(first, last, it)| it.epoch * (1 + last.index() - first.index()) as u64)
            .sum()
    }

    pub(crate) fn claims(&self) -> Arc<Claims> {
        self.owners.lock().claims.clone()
    }

    pub(crate) fn hear_claims(&self, claims: &Claims) {
        let mut owners = self.owners.lock();
        let merged = owners.claims.merge(claims);
        if merged != *owners.claims {
            let checksum = crc32fast::hash(&wire::encode(&merged));
            *owners = Owners { claims: merged.into(), checksum };
            drop(owners);
            self.gossip.news.send_replace(());
        }
    }

    /// Leaves both nodes with the claims that either had.
    pub(crate) async fn trade_claims(&self, node: NodeId) {
        let request = Request::Claims(self.claims());
        if let Ok(theirs) = self.ask(node, &request, timing::LEASE).await {
            self.hear_claims(&theirs);
        }
    }

    /// A node that misses this learns of them through gossip.
    pub(crate) async fn spread_claims(self: Arc<Self>) {
        let nodes: Vec<_> = self.gossip.heard().keys().copied().collect();
        let live = nodes.into_iter().filter(|node| self.gossip.live(*node).is_some());
        join_all(live.map(|node| self.trade_claims(node))).await;
    }
}
