//! Changes the cluster's shape while it runs, by the calls that the admin API makes.

use std::sync::Arc;

use anyhow::Result;
use quorate_cluster::{CATALOG, Goal, Node, Operation, OperationState, Refusal, Weight};
use quorate_keyspace::Slot;
use quorate_storage::GroupId;

use crate::clock::now_ms;
use crate::cluster::Cluster;
use crate::host::HostId;
use crate::process::Pending;
use crate::workload::busy_slots;

const MAX_GAP_MS: u64 = 300;
/// The most slots that move along on each side of a busy one.
const MAX_NEIGHBOURS: u64 = 40;

pub(crate) type Answer = Pending<Result<Operation, Refusal>>;

#[derive(Debug)]
pub(crate) enum Order {
    Submit(Goal),
    /// The latest operation.
    Cancel,
}

impl Order {
    pub fn move_slots(around: Slot, neighbours: u64, to: GroupId) -> Self {
        let slot = around.index() as u64;
        Self::Submit(Goal::MoveSlots { slots: vec![(slot - neighbours, slot + neighbours)], to })
    }

    /// Gives `None` if `host` is no member.
    pub fn remove(cluster: &mut Cluster, host: HostId) -> Option<Self> {
        let node = host.node_in(&*cluster.catalog()?)?;
        cluster.leaver = Some(host);
        Some(Self::Submit(Goal::RemoveNode { node, allow_fewer_copies: true }))
    }

    /// Gives `None` if no process runs on `host`.
    pub fn give(self, cluster: &mut Cluster, host: HostId) -> Option<Answer> {
        tracing::info!("{self:?} through {host}");
        cluster.host_mut(host).on_node(async |node: Arc<Node>| {
            let answer = match self {
                Self::Submit(goal) => node.submit(goal).await,
                Self::Cancel => match node.operations().first() {
                    Some(latest) => node.cancel(latest.id).await,
                    None => Err(Refusal::Unavailable("no operation is known".to_owned())),
                },
            };
            tracing::info!(answer = ?answer.as_ref().map(|it| (it.id, it.state)), "ordered");
            answer
        })
    }
}

/// Gives a seeded run's orders, whatever state the cluster is in.
pub(crate) struct Operator {
    next_order_ms: u64,
    /// The only host that is ever removed, so that the others can always find each other.
    leaver: HostId,
    answers: Vec<Answer>,
}

impl Operator {
    pub fn new(cluster: &Cluster) -> Self {
        let first = if cluster.shape.nodes == 1 { 2 } else { 1 };
        let leaver = HostId(fastrand::usize(first..=cluster.hosts.len().max(first)));
        Self { next_order_ms: 400, leaver, answers: Vec::new() }
    }

    pub fn act(&mut self, cluster: &mut Cluster) {
        if now_ms() < self.next_order_ms {
            return;
        }
        self.next_order_ms = now_ms() + fastrand::u64(..MAX_GAP_MS);
        if let Some(order) = self.draw(cluster) {
            let host = cluster.any_host();
            self.answers.extend(order.give(cluster, host));
        }
    }

    /// Waits for every call to be answered and every operation to end. No fault may be left.
    pub fn finish(self, cluster: &mut Cluster) -> Result<()> {
        cluster
            .run_until("the operator's calls", |_| self.answers.iter().all(Pending::is_finished))?;
        cluster.come_to_rest()?;
        let operations = cluster.hosts.iter().find_map(|host| host.inspect(Node::operations));
        for Operation { goal, state, .. } in operations.unwrap_or_default() {
            let name = match (state, goal) {
                (OperationState::Cancelled, _) => "operations cancelled",
                (OperationState::Done, Goal::MoveSlots { .. }) => "moves done",
                (OperationState::Done, Goal::Rebalance { .. }) => "rebalances done",
                (OperationState::Done, Goal::RemoveNode { .. }) => "removals done",
                (OperationState::Done, Goal::Repair) => "repairs done",
                _ => "operations failed",
            };
            cluster.tally.add(name, 1);
        }
        Ok(())
    }

    fn draw(&self, cluster: &mut Cluster) -> Option<Order> {
        let catalog = cluster.catalog().filter(|_| cluster.has_formed)?;
        if catalog.running().is_some() {
            return (fastrand::u8(..6) == 0).then_some(Order::Cancel);
        }
        match fastrand::u8(..10) {
            0..5 if cluster.shape.spares > 0 => {
                if let Some(spare) = cluster.hosts.iter_mut().find(|host| host.is_spare()) {
                    spare.join();
                    return None;
                }
                let has_surplus = catalog.members.len() > cluster.shape.nodes.min(3);
                if fastrand::bool() && has_surplus && cluster.has_all_data() {
                    return Order::remove(cluster, self.leaver);
                }
                let by = if fastrand::u8(..4) == 0 { Weight::Memory } else { Weight::Slots };
                Some(Order::Submit(Goal::Rebalance { by }))
            }
            _ => {
                let slot = fastrand::choice(busy_slots())?;
                let others = catalog.groups.iter().filter(|(_, it)| !it.slot_set().contains(slot));
                let others: Vec<_> =
                    others.map(|(id, _)| *id).filter(|id| *id != CATALOG).collect();
                Some(Order::move_slots(
                    slot,
                    fastrand::u64(..MAX_NEIGHBOURS),
                    fastrand::choice(others)?,
                ))
            }
        }
    }
}
