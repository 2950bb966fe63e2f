//! Changes the cluster's shape at an operator's call, or after a node has stayed down.
//!
//! The catalog holds what is wanted and the operations that lead there, one at a time. Whoever
//! leads the catalog compares that with what it sees and takes the next step, so any crash resumes.
//!
//! - `model` has the types, and this file the calls, which work on any node.
//! - `planning` checks a goal and makes its plan.
//! - `driver` carries plans out, and `progress` measures them.

mod driver;
mod model;
mod planning;
mod progress;

use std::time::Duration;

use quorate_replication::{NodeId, Outcome};
use quorate_storage::GroupId;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

pub use self::model::{
    Goal, GroupChange, NodeChange, Operation, OperationId, Plan, Progress, Refusal, Share,
    SlotMove, State, Weight,
};
use crate::message::{CATALOG_TIMEOUT, Request};
use crate::upkeep::TICK;
use crate::{CATALOG, Catalog, Node};

/// The catalog remembers this many operations.
const HISTORY: usize = 32;
/// How long a call waits for leaders.
const PATIENCE: Duration = Duration::from_secs(5);

/// What is asked of the catalog's leader. Any may arrive twice.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Call {
    Submit {
        goal: Goal,
        token: u64,
    },
    Cancel(OperationId),
    PreferLeader(GroupId, NodeId),
    PauseBalancing(bool),
    /// The group's voters are those of that version of its placement.
    MembersSettled(GroupId, u32),
}

impl Node {
    /// Starts an operation, and gives it at once.
    pub async fn submit(&self, goal: Goal) -> Result<Operation, Refusal> {
        let token = self.platform.world.random();
        self.call(Call::Submit { goal, token }).await?;
        let started = self.operations().into_iter().find(|it| it.token == token);
        started.ok_or_else(|| unavailable("the operation has started, but is not known here yet"))
    }

    /// What [`Node::submit`] would do now.
    pub async fn plan(&self, goal: Goal) -> Result<Plan, Refusal> {
        patiently(|| async { self.make_plan(&goal, &*self.known_catalog()?).await }).await
    }

    /// The latest operations, newest first.
    pub fn operations(&self) -> Vec<Operation> {
        let Some(catalog) = self.catalog.get() else { return Vec::new() };
        catalog.operations.iter().rev().map(|it| self.measured(it, &catalog)).collect()
    }

    pub fn operation(&self, id: OperationId) -> Result<Operation, Refusal> {
        let catalog = self.known_catalog()?;
        Ok(self.measured(catalog.operation(id)?, &catalog))
    }

    /// Leaves slots where they are now. A replica that is being copied is finished.
    pub async fn cancel(&self, id: OperationId) -> Result<Operation, Refusal> {
        self.call(Call::Cancel(id)).await?;
        self.operation(id)
    }

    /// Makes `to`, or else the best follower, the leader of `group` from now on. Gives that node
    /// once it serves.
    pub async fn hand_over(&self, group: GroupId, to: Option<NodeId>) -> Result<NodeId, Refusal> {
        let catalog = self.known_catalog()?;
        let to = self.choose_successor(&catalog, group, to)?;
        self.call(Call::PreferLeader(group, to)).await?;
        patiently(|| async {
            let leader = self.live_leader(group);
            if let Some(leader) = leader.filter(|leader| *leader != to) {
                if Some(leader) == self.id() {
                    self.give_way(group, to).await;
                } else {
                    _ = self.ask::<()>(leader, &Request::GiveWay(group, to), CATALOG_TIMEOUT).await;
                }
            }
            let late = || unavailable(&format!("node {to} does not lead group {group} yet"));
            leader.filter(|leader| *leader == to).ok_or_else(late)
        })
        .await
    }

    /// While paused, a leader that can serve gives way only to an operator's call.
    pub async fn pause_balancing(&self, is_paused: bool) -> Result<(), Refusal> {
        self.call(Call::PauseBalancing(is_paused)).await
    }

    fn choose_successor(
        &self,
        catalog: &Catalog,
        group: GroupId,
        to: Option<NodeId>,
    ) -> Result<NodeId, Refusal> {
        let nodes = &catalog.groups.get(&group).ok_or(Refusal::UnknownGroup(group))?.nodes;
        let is_fit = |node: NodeId| self.fit_replica(group, node).is_some();
        let why = match to {
            Some(to) if !catalog.members.contains_key(&to) => return Err(Refusal::UnknownNode(to)),
            Some(to) if !nodes.contains(&to) => {
                format!("node {to} has no replica of group {group}")
            }
            Some(to) if is_fit(to) => return Ok(to),
            Some(to) => format!("node {to} is down, behind or short of disk"),
            None => {
                let leader = self.live_leader(group);
                match nodes.iter().find(|it| Some(**it) != leader && is_fit(**it)) {
                    Some(to) => return Ok(*to),
                    None => format!("group {group} has no follower that can take over"),
                }
            }
        };
        Err(Refusal::Unsafe(why))
    }

    fn known_catalog(&self) -> Result<std::sync::Arc<Catalog>, Refusal> {
        self.catalog.get().ok_or_else(|| unavailable("this node is not in a cluster yet"))
    }

    /// Once it has succeeded, every node that can be reached knows of its effect.
    pub(crate) async fn call(&self, call: Call) -> Result<(), Refusal> {
        patiently(|| async {
            match self.live_leader(CATALOG).ok_or_else(no_leader)? {
                leader if Some(leader) == self.id() => self.answer_call(call.clone()).await,
                leader => {
                    let request = Request::Call(call.clone());
                    self.ask(leader, &request, PATIENCE).await.unwrap_or_else(|_| Err(no_leader()))
                }
            }
        })
        .await
    }

    pub(crate) async fn answer_call(&self, call: Call) -> Result<(), Refusal> {
        match call {
            Call::Submit { goal, token } => self.start_operation(goal, token).await,
            Call::Cancel(id) => {
                self.amend(|catalog| match catalog.operation(id)?.state {
                    State::Running => {
                        self.end_operation(catalog, State::Cancelled, None);
                        Ok(())
                    }
                    State::Cancelled => Ok(()),
                    State::Done | State::Failed => Err(Refusal::Ended(id)),
                })
                .await
            }
            Call::PreferLeader(group, node) => {
                self.amend(|catalog| {
                    if let Some(running) = catalog.running().filter(|it| it.places(group)) {
                        return Err(Refusal::Conflict(running.id));
                    }
                    let placement = catalog.groups.get_mut(&group);
                    placement
                        .ok_or(Refusal::UnknownGroup(group))?
                        .nodes
                        .sort_by_key(|it| *it != node);
                    Ok(())
                })
                .await
            }
            Call::PauseBalancing(is_paused) => {
                self.amend(|catalog| {
                    catalog.is_balancing_paused = is_paused;
                    Ok(())
                })
                .await
            }
            Call::MembersSettled(group, version) => {
                self.amend(|catalog| {
                    catalog.groups.entry(group).and_modify(|it| it.settle_members(version));
                    Ok(())
                })
                .await
            }
        }
    }

    async fn start_operation(&self, goal: Goal, token: u64) -> Result<(), Refusal> {
        let is_repeat = |catalog: &Catalog| catalog.operations.iter().any(|it| it.token == token);
        let basis = self.known_catalog()?;
        let plan = self.make_plan(&goal, &basis).await;
        self.amend(|catalog| {
            if is_repeat(catalog) {
                return Ok(());
            }
            if (&catalog.groups, &catalog.members, &catalog.operations)
                != (&basis.groups, &basis.members, &basis.operations)
            {
                return Err(unavailable("the cluster changed while the plan was made"));
            }
            let id = OperationId(catalog.operations.last().map_or(1, |last| last.id.0 + 1));
            let plan = plan?;
            tracing::info!(operation = %id, ?goal, "starting an operation");
            catalog.operations.drain(..(catalog.operations.len() + 1).saturating_sub(HISTORY));
            catalog.operations.push(Operation {
                id,
                goal,
                state: State::Running,
                cause: None,
                plan,
                progress: Progress::default(),
                started_ms: self.platform.world.now_ms().0,
                ended_ms: None,
                token,
            });
            Ok(())
        })
        .await
    }

    /// Changes the catalog, if this node leads it and `change` does not refuse.
    async fn amend(
        &self,
        change: impl FnOnce(&mut Catalog) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let (turn, mut result) = (self.catalog_turn().await.ok_or_else(no_leader)?, Ok(()));
        let change = |catalog: &mut Catalog| {
            let old = catalog.clone();
            result = change(catalog);
            result.is_ok() && *catalog != old
        };
        match self.change_catalog(turn, change).await {
            (true, Outcome::Committed) => self.spread_catalog().await,
            (false, Outcome::Committed) => {}
            _ => return Err(no_leader()),
        }
        result
    }
}

impl Catalog {
    fn operation(&self, id: OperationId) -> Result<&Operation, Refusal> {
        self.operations.iter().find(|it| it.id == id).ok_or(Refusal::UnknownOperation(id))
    }

    pub fn running(&self) -> Option<&Operation> {
        self.operations.last().filter(|last| last.state == State::Running)
    }
}

impl Operation {
    /// Whether it says who leads `group`.
    pub(crate) fn places(&self, group: GroupId) -> bool {
        matches!(self.goal, Goal::Rebalance { .. })
            || self.plan.groups.iter().any(|change| change.group == group)
    }
}

/// Tries again while a leader is missing.
async fn patiently<T, F>(attempt: impl Fn() -> F) -> Result<T, Refusal>
where
    F: Future<Output = Result<T, Refusal>>,
{
    let deadline = Instant::now() + PATIENCE;
    loop {
        match timeout(PATIENCE, attempt()).await.unwrap_or_else(|_| Err(no_leader())) {
            Err(Refusal::Unavailable(_)) if Instant::now() < deadline => sleep(TICK / 5).await,
            result => return result,
        }
    }
}

fn unavailable(why: &str) -> Refusal {
    Refusal::Unavailable(why.to_owned())
}

fn no_leader() -> Refusal {
    unavailable("the catalog has no leader that answers")
}
