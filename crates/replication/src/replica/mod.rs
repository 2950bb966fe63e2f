//! One node's copy of one group.
//!
//! - `leadership` tracks a leader's batches from sealing to their outcome, and `proposer` feeds
//!   them to Raft.
//! - `apply` takes committed entries, and `rebuild` undoes batches that proved lost. `intake`
//!   bounds the memory of entries on their way.
//! - `snapshot` saves the machine, and `transfer` sends a snapshot to a follower.
//! - `client` and `answer` are the two ends of Raft's messages.
//! - `watch` keeps the timers, and `members` hands over leadership and replaces replicas.
//! - `stop` ends a replica that is no longer a member, and `salvage` rescues one whose group has
//!   lost its majority.

mod answer;
mod apply;
mod client;
mod intake;
mod leadership;
mod members;
mod pace;
mod position;
mod proposer;
mod rebuild;
mod salvage;
mod slice;
mod snapshot;
mod stop;
mod transfer;
mod turn;
mod watch;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, LinearizerOption, LogIdOptionExt, RaftMetrics, ReadPolicy};
use parking_lot::Mutex;
use quorate_storage::{Failure, GroupId, SnapshotStore, Wal, Workers};
use serde::{Deserialize, Serialize};
use tokio::sync::watch::Sender;

use self::apply::Applier;
use self::leadership::Pause;
pub use self::leadership::{Leadership, Outcome, Progress};
use self::pace::Pace;
use self::position::Position;
pub use self::salvage::Salvage;
use self::snapshot::Snapshots;
use self::turn::Guarded;
pub use self::turn::Turn;
use crate::log_store::LogStore;
use crate::raft_types::{self, Types};
use crate::{LeadershipId, Machine, Peers, ReplicaId, Summary, timing};

type Raft = openraft::Raft<Types, Applier>;

/// A replica this few entries behind counts as caught up.
const CAUGHT_UP_ENTRIES: u64 = 256;

/// How a leader makes sure that it still leads before it answers a read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReadMode {
    /// Trusts a recent answer from a majority, which assumes that clocks run at about one rate.
    #[default]
    Lease,
    /// Asks a majority each time.
    Quorum,
}

/// What the replicas of a node share.
pub struct Environment {
    pub wal: Wal,
    pub snapshots: SnapshotStore,
    pub workers: Arc<dyn Workers>,
    pub peers: Arc<Peers>,
    pub reads: ReadMode,
    /// The most of a batch that one Raft entry carries.
    pub fragment_bytes: usize,
    /// Signalled when a replica starts or stops serving, or sees a new term.
    pub changes: Sender<()>,
    /// Set when a replica cannot go on, which must stop the node.
    pub failure: Failure,
    pub counters: Counters,
}

/// Events since the node started.
#[derive(Default)]
pub struct Counters {
    pub snapshots: AtomicU64,
    pub snapshots_installed: AtomicU64,
    pub rebuilds: AtomicU64,
    pub elections_won: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplicaStatus {
    pub id: ReplicaId,
    /// The latest leadership that this replica knows to have won its election.
    pub leadership: Option<LeadershipId>,
    /// Whether it is that leader, and runs commands.
    pub is_serving: bool,
    pub is_voter: bool,
    /// Whether it hears from a leader and has applied nearly all that is committed.
    pub is_caught_up: bool,
}

#[derive(Clone)]
pub struct Replica {
    core: Arc<Core>,
    raft: Raft,
}

/// The part of a replica that openraft's tasks also hold.
struct Core {
    group: GroupId,
    id: ReplicaId,
    env: Arc<Environment>,
    log: LogStore,
    machine: Arc<tokio::sync::Mutex<Guarded>>,
    /// This replica's leadership, until a later one's entry applies.
    leadership: Sender<Option<Arc<Leadership>>>,
    /// The committed state. A follower changes it only while holding the machine.
    committed: Mutex<(Position, Summary)>,
    snapshots: Snapshots,
    pace: Pace,
    is_stopped: Sender<bool>,
    /// Held for as long as openraft may apply entries.
    applying: Arc<tokio::sync::Mutex<()>>,
    is_overfull: Box<dyn Fn() -> bool + Send + Sync>,
}

impl Replica {
    /// Loads the group's snapshot into `machine`. Nothing runs or is written until [`Self::run`].
    pub async fn open(
        group: GroupId,
        id: ReplicaId,
        founders: &[ReplicaId],
        machine: Box<dyn Machine>,
        env: Arc<Environment>,
    ) -> io::Result<Self> {
        let log = LogStore::open(group, env.wal.clone(), env.workers.clone())?;
        if founders.contains(&id) {
            log.found(founders);
        }
        let core = Arc::new(Core {
            group,
            id,
            env,
            log: log.clone(),
            is_overfull: machine.overfull_test(),
            machine: Arc::new(tokio::sync::Mutex::new(Guarded {
                machine,
                leadership: None,
                is_broken: false,
            })),
            leadership: Sender::new(None),
            committed: Mutex::default(),
            snapshots: Snapshots::default(),
            pace: Pace::default(),
            is_stopped: Sender::new(false),
            applying: Arc::default(),
        });
        core.load().await?;
        let config = raft_types::config().validate().expect("the fixed settings are valid");
        let (network, applier) = (client::Clients(core.clone()), Applier::new(core.clone()));
        let raft = Raft::build(id, Arc::new(config), network, log, applier).await;
        Ok(Self { core, raft: raft.map_err(quorate_storage::damaged)? })
    }

    pub fn run(&self) {
        self.raft.run();
        self.spawn(self.clone().propose_batches());
        self.spawn(self.clone().watch());
    }

    pub fn group(&self) -> GroupId {
        self.core.group
    }

    pub fn id(&self) -> ReplicaId {
        self.core.id
    }

    /// The size of the committed state.
    pub fn summary(&self) -> Summary {
        self.core.committed.lock().1
    }

    /// How many entries the committed state includes.
    pub fn applied(&self) -> u64 {
        self.core.committed.lock().0.log_id.next_index()
    }

    pub fn status(&self) -> ReplicaStatus {
        let is_serving = self.serving().is_some();
        self.metrics(|metrics| {
            let contact = metrics.last_leader_contact.as_ref();
            let is_following = contact.is_some_and(|at| at.elapsed() < timing::LEASE)
                && metrics.last_applied.is_some_and(|id| id.leader_id == metrics.vote.leader_id)
                && metrics.last_applied.next_index() + CAUGHT_UP_ENTRIES
                    >= metrics.cluster_committed.next_index();
            ReplicaStatus {
                id: self.id(),
                leadership: self.core.log.vote().filter(|vote| vote.committed).map(|v| v.leader_id),
                is_serving,
                is_voter: metrics.committed_membership_config.voter_ids().any(|id| id == self.id()),
                is_caught_up: is_serving || is_following,
            }
        })
    }

    /// This replica's leadership, if it takes commands now.
    pub fn serving(&self) -> Option<Arc<Leadership>> {
        self.core.leadership.borrow().as_ref().filter(|leader| leader.is_serving()).cloned()
    }

    /// Whether no other leader can have committed anything before this call.
    ///
    /// If that cannot be shown, commands are held until the lease is next looked at.
    pub async fn still_leads(&self, leadership: &Leadership) -> bool {
        let option = match self.core.env.reads {
            ReadMode::Lease => LinearizerOption::new(Some(timing::READ_LEASE), true),
            ReadMode::Quorum => ReadPolicy::ReadIndex.into(),
        };
        let granted = self.raft.get_local_read_linearizer(option).await;
        let leads =
            granted.is_ok_and(|read| *read.read_log_id().committed_leader_id() == leadership.id());
        // A refusal can come at once, and the caller would then try again without ever waiting.
        if !leads && leadership.set_pause(Pause::LeaseLapsed, true) {
            self.core.announce();
        }
        leads
    }

    fn metrics<T>(&self, read: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }
}

impl Core {
    fn fail(&self, error: impl std::fmt::Display) {
        if !*self.is_stopped.borrow() {
            self.env.failure.report(format!("group {} stopped: {error}", self.group));
        }
    }

    fn announce(&self) {
        self.env.changes.send_replace(());
    }
}

fn count(counter: &AtomicU64) {
    counter.fetch_add(1, Ordering::Relaxed);
}
