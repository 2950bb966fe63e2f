//! Starts a replica for each seat that the catalog gives this node, and erases it with the seat.
//!
//! The node file says which seat each group's stored data belongs to. A seat is written there before
//! its replica stores anything, and struck out before its data is erased. So data never passes from
//! one seat to the next, and a seat never comes back without its data.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use quorate_replication::{Environment, Machine, Replica, ReplicaId};
use quorate_storage::{GroupId, is_full};
use tokio::time::sleep;

use crate::catalog::CatalogMachine;
use crate::node_file::Membership;
use crate::{CATALOG, Catalog, Node, SlotGroup};

const NO_ROOM_DELAY: Duration = Duration::from_secs(1);
/// A removed node redirects clients for this long before it stops.
const FAREWELL: Duration = Duration::from_secs(3);

pub(crate) struct Hosted {
    pub env: Arc<Environment>,
    pub incarnation: u32,
}

impl Node {
    pub fn replica(&self, group: GroupId) -> Option<Replica> {
        self.replicas.borrow().get(&group).cloned()
    }

    /// This node's replicas, the catalog's included, in the order of their groups.
    pub fn replicas(&self) -> impl Iterator<Item = Replica> + use<> {
        Vec::from_iter(self.replicas.borrow().values().cloned()).into_iter()
    }

    /// Calls `greet` once for each replica that this node has or gets. It never returns.
    pub async fn for_each_replica(&self, mut greet: impl FnMut(Replica)) {
        let (mut changes, mut known) = (self.replicas.subscribe(), BTreeSet::new());
        let name = |replica: &Replica| (replica.group(), replica.id());
        loop {
            changes.mark_unchanged();
            let replicas = Vec::from_iter(self.replicas());
            let old = std::mem::replace(&mut known, replicas.iter().map(name).collect());
            replicas.into_iter().filter(|it| !old.contains(&name(it))).for_each(&mut greet);
            _ = changes.changed().await;
        }
    }

    /// Waits until this node has been removed from the cluster, and has erased its data. The
    /// process should then exit.
    pub async fn removal(&self) {
        self.farewell.notified().await;
    }

    /// Opens the replicas that the node file lists.
    pub(crate) async fn open_replicas(
        &self,
        hosted: &Hosted,
        membership: &Membership,
    ) -> io::Result<BTreeMap<GroupId, Replica>> {
        let mut replicas = BTreeMap::new();
        for &group in membership.seats.keys() {
            replicas.insert(group, self.open_replica(hosted, membership, group).await?);
        }
        Ok(replicas)
    }

    async fn open_replica(
        &self,
        Hosted { env, incarnation }: &Hosted,
        Membership { node, catalog, seats, .. }: &Membership,
        group: GroupId,
    ) -> io::Result<Replica> {
        let placement = &catalog.groups[&group];
        let machine: Box<dyn Machine> = match group {
            CATALOG => Box::new(CatalogMachine::new(self.catalog.clone())),
            _ => Box::new(SlotGroup::new(
                catalog.hash_seed,
                Vec::from_iter(placement.first_slots).try_into().unwrap_or_default(),
                self.interest.clone(),
                self.blocks.open(group),
            )),
        };
        let id = ReplicaId { node: *node, incarnation: *incarnation, seat: seats[&group] };
        Replica::open(group, id, &placement.founders, machine, env.clone()).await
    }

    /// Keeps the node file and the replicas up to date.
    pub(crate) async fn follow_catalog(self: Arc<Self>, mut membership: Membership) {
        let hosted = self.hosted.get().expect("the node has started");
        let mut catalogs = self.catalog.0.subscribe();
        loop {
            let catalog = catalogs.borrow_and_update().clone().expect("the node has started");
            match self.adopt(hosted, &mut membership, &catalog).await {
                Ok(()) if catalog.was_removed(membership.node) => break,
                Ok(()) => _ = catalogs.changed().await,
                // An old catalog will do meanwhile, since peers bring the node up to date.
                Err(error) if is_full(&error) => sleep(NO_ROOM_DELAY).await,
                Err(error) => {
                    return self.failure.report(format!("cannot follow the catalog: {error}"));
                }
            }
        }
        sleep(FAREWELL).await;
        self.farewell.notify_one();
    }

    /// It can be repeated after failing at any point.
    async fn adopt(
        &self,
        hosted: &Hosted,
        stored: &mut Membership,
        catalog: &Catalog,
    ) -> io::Result<()> {
        let mut next = stored.clone();
        next.adopt(catalog);
        for group in &next.discarded {
            if let Some(replica) = self.replica(*group) {
                self.replicas.send_modify(|replicas| _ = replicas.remove(group));
                self.changes.send_replace(());
                replica.stop().await;
                tracing::info!(%group, "gave up a replica");
            }
        }
        if !next.discarded.is_empty() {
            self.store(hosted, stored, &next).await?;
        }
        while let Some(group) = next.discarded.pop_first() {
            hosted.env.erase(group).await?;
        }
        next.seats = catalog.seats_of(next.node).collect();
        self.store(hosted, stored, &next).await?;

        for &group in stored.seats.keys().filter(|group| self.replica(**group).is_none()) {
            let replica = self.open_replica(hosted, stored, group).await?;
            replica.run();
            self.replicas.send_modify(|replicas| _ = replicas.insert(group, replica));
            self.changes.send_replace(());
            tracing::info!(%group, "took on a replica");
        }
        Ok(())
    }

    async fn store(
        &self,
        hosted: &Hosted,
        stored: &mut Membership,
        next: &Membership,
    ) -> io::Result<()> {
        if stored != next {
            self.write_node_file(hosted.incarnation, Some(next)).await?;
            *stored = next.clone();
        }
        Ok(())
    }
}
