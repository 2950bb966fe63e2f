//! Asks every node for its figures, when an operator or the planner wants them.
//!
//! They are too large for gossip, and nobody needs them most of the time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use quorate_keyspace::Slot;
use quorate_replication::{NodeId, Replica, ReplicaStatus};
use quorate_storage::GroupId;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::message::Request;
use crate::{CATALOG, Node, Process, Traffic, memory_bytes};

/// However many ask, the nodes are surveyed no more often than this.
const MAX_AGE: Duration = Duration::from_millis(200);
const REPORT_TIMEOUT: Duration = Duration::from_millis(600);
/// A group that is busy for longer, as with a script, reports no sizes of slots.
const WEIGH_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) type LastSurvey = Mutex<Option<(Instant, Arc<Survey>)>>;

/// The reports of the nodes that answered.
pub struct Survey(pub BTreeMap<NodeId, Report>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub process: Process,
    pub traffic: Traffic,
    pub is_disk_full: bool,
    pub replicas: BTreeMap<GroupId, ReplicaReport>,
    /// For the groups that it leads, without empty slots.
    slot_bytes: Vec<(Slot, u64)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ReplicaReport {
    pub status: ReplicaStatus,
    pub applied: u64,
    pub keys: u64,
    pub bytes: u64,
}

impl ReplicaReport {
    pub fn of(replica: &Replica) -> Self {
        let (keys, bytes) = (replica.summary().keys, memory_bytes(replica));
        Self { status: replica.status(), applied: replica.applied(), keys, bytes }
    }
}

impl Survey {
    pub fn replica(&self, node: NodeId, group: GroupId) -> Option<&ReplicaReport> {
        self.0.get(&node)?.replicas.get(&group)
    }

    /// The replica of `group` that has applied the most.
    pub fn furthest(&self, group: GroupId) -> Option<&ReplicaReport> {
        self.0.values().filter_map(|it| it.replicas.get(&group)).max_by_key(|it| it.applied)
    }

    /// Requests a second, by the slot's index.
    pub fn slot_rates(&self) -> Vec<f64> {
        let mut rates = vec![0.0; Slot::COUNT];
        for (slot, rate) in self.0.values().flat_map(|report| report.traffic.slot_rates()) {
            rates[slot.index()] += rate;
        }
        rates
    }

    /// Sizes, by the slot's index.
    pub fn slot_bytes(&self) -> Vec<u64> {
        let mut sizes = vec![0; Slot::COUNT];
        for (slot, bytes) in self.0.values().flat_map(|report| &report.slot_bytes) {
            sizes[slot.index()] = *bytes;
        }
        sizes
    }
}

impl Node {
    pub async fn survey(&self) -> Arc<Survey> {
        let mut last = self.last_survey.lock().await;
        if let Some((_, survey)) = last.as_ref().filter(|(at, _)| at.elapsed() < MAX_AGE) {
            return survey.clone();
        }
        let ask = |node| async move {
            if Some(node) == self.id() {
                return Some((node, self.report().await));
            }
            self.gossip.live(node)?;
            Some((node, self.ask(node, &Request::Report, REPORT_TIMEOUT).await.ok()?))
        };
        let catalog = self.catalog.get();
        let members =
            catalog.as_ref().map(|catalog| Vec::from_iter(catalog.members.keys().copied()));
        let reports = join_all(members.unwrap_or_default().into_iter().map(ask)).await;
        let survey = Arc::new(Survey(reports.into_iter().flatten().collect()));
        *last = Some((Instant::now(), survey.clone()));
        survey
    }

    pub(crate) async fn report(&self) -> Report {
        // These come first, so that every node reads its positions at nearly the same moment.
        let replicas: BTreeMap<_, _> =
            self.replicas().map(|replica| (replica.group(), ReplicaReport::of(&replica))).collect();
        let mut slot_bytes = Vec::new();
        let deadline = Instant::now() + WEIGH_TIMEOUT;
        for &group in replicas.keys() {
            if group != CATALOG
                && let Ok(Some(sizes)) = timeout_at(deadline, self.weigh(group)).await
            {
                slot_bytes.extend(sizes.into_iter().filter(|(_, bytes)| *bytes > 0));
            }
        }
        Report {
            process: *self.meters.process.lock(),
            traffic: self.meters.traffic(),
            is_disk_full: self.is_disk_full(),
            replicas,
            slot_bytes,
        }
    }
}
