//! Each node tells every other what its replicas are doing: regularly, and at once on a change.
//!
//! This is only for routing, balancing and limits. No guarantee rests on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use quorate_replication::{NodeId, ReplicaStatus};
use quorate_storage::GroupId;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::message::Request;
use crate::{Addresses, CATALOG, Catalog, Holdings, Node};

const INTERVAL: Duration = Duration::from_millis(100);
/// A node counts as unreachable after this much silence, or once a call to it fails.
const SILENCE: Duration = Duration::from_millis(300);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Status {
    /// Names the process, and orders its statuses.
    run: u64,
    sequence: u64,
    catalog_version: u64,
    claims_checksum: u32,
    /// The versions at which groups were settled while it led them.
    settled: BTreeMap<GroupId, u64>,
    /// `None` until it can host replicas.
    pub incarnation: Option<u32>,
    pub addresses: Addresses,
    pub is_leaving: bool,
    pub is_disk_full: bool,
    pub is_reserve_spent: bool,
    pub replicas: BTreeMap<GroupId, ReplicaStatus>,
    pub holdings: Holdings,
}

impl Status {
    pub fn may_lead(&self) -> bool {
        !self.is_leaving && !self.is_disk_full
    }
}

pub(crate) struct Heard {
    pub status: Status,
    at: Option<Instant>,
}

impl Heard {
    pub fn is_reachable(&self) -> bool {
        self.at.is_some_and(|at| at.elapsed() < SILENCE)
    }
}

pub(crate) struct Gossip {
    run: u64,
    sequence: AtomicU64,
    heard: Mutex<BTreeMap<NodeId, Heard>>,
    settled: Mutex<BTreeMap<GroupId, u64>>,
    pub holdings: Mutex<Holdings>,
    /// Signalled when what this node knows of any node changes, itself included.
    pub news: watch::Sender<()>,
}

impl Gossip {
    pub fn new(run: u64) -> Self {
        Self {
            run,
            sequence: AtomicU64::new(0),
            heard: Mutex::default(),
            settled: Mutex::default(),
            holdings: Mutex::default(),
            news: watch::Sender::new(()),
        }
    }

    /// The last status of each other node.
    pub fn heard(&self) -> MutexGuard<'_, BTreeMap<NodeId, Heard>> {
        self.heard.lock()
    }

    /// The status of another node, if it is reachable.
    pub fn live(&self, node: NodeId) -> Option<Status> {
        self.heard()
            .get(&node)
            .filter(|heard| heard.is_reachable())
            .map(|heard| heard.status.clone())
    }
}

impl Node {
    /// Keeps one conversation going with each other member.
    pub(crate) async fn gossip(self: Arc<Self>) {
        let mut catalogs = self.catalog.0.subscribe();
        let mut changes = self.changes.subscribe();
        let mut partners = BTreeSet::new();
        loop {
            let catalog = catalogs.borrow_and_update().clone();
            let exists = |group: &GroupId| catalog.iter().any(|it| it.groups.contains_key(group));
            self.gossip.settled.lock().retain(|group, _| exists(group));
            for (&node, member) in catalog.iter().flat_map(|catalog| &catalog.members) {
                if self.gossip.live(node).is_none() {
                    self.peers.set_address(node, &member.addresses.peer);
                }
                if Some(node) != self.id() && partners.insert(node) {
                    tokio::spawn(self.clone().talk_to(node));
                }
            }
            loop {
                self.gossip.news.send_replace(());
                tokio::select! {
                    biased;
                    _ = catalogs.changed() => break,
                    _ = changes.changed() => {}
                }
            }
        }
    }

    async fn talk_to(self: Arc<Self>, node: NodeId) {
        let mut changes = self.changes.subscribe();
        let mut was_reachable = None;
        while !self.was_removed(node) {
            changes.mark_unchanged();
            let request = Request::Exchange(self.status());
            let answer = self.ask::<Status>(node, &request, SILENCE).await;
            if was_reachable.replace(answer.is_ok()) != Some(answer.is_ok()) {
                match &answer {
                    Ok(_) => tracing::info!(%node, "a node is reachable"),
                    Err(error) => tracing::warn!(%node, %error, "a node is unreachable"),
                }
            }
            match answer {
                Ok(status) => {
                    let is_ahead = self.catalog_version() < status.catalog_version;
                    let has_other_claims = self.owners.lock().checksum != status.claims_checksum;
                    self.hear(node, status);
                    if has_other_claims {
                        self.trade_claims(node).await;
                    }
                    if is_ahead {
                        self.fetch_catalog(node).await;
                    }
                }
                Err(_) => _ = self.gossip.heard().entry(node).and_modify(|heard| heard.at = None),
            }
            _ = timeout(INTERVAL, changes.changed()).await;
        }
        self.gossip.heard().remove(&node);
    }

    fn was_removed(&self, node: NodeId) -> bool {
        self.catalog.get().is_some_and(|catalog| catalog.was_removed(node))
    }

    /// The status of this node, or of another that is reachable.
    pub(crate) fn status_of(&self, node: NodeId) -> Option<Status> {
        if Some(node) == self.id() { Some(self.status()) } else { self.gossip.live(node) }
    }

    /// Whether `node` is reachable, has started, and is not stopping.
    pub(crate) fn is_up(&self, node: NodeId) -> bool {
        self.status_of(node).is_some_and(|it| it.incarnation.is_some() && !it.is_leaving)
    }

    pub(crate) fn exchange(&self, from: NodeId, status: Status) -> Status {
        self.hear(from, status);
        self.status()
    }

    pub(crate) fn note_settled(&self, group: GroupId, version: u64) {
        if self.gossip.settled.lock().insert(group, version) != Some(version) {
            self.changes.send_replace(());
        }
    }

    /// Whether every group is known to have just the slots that `catalog` gives it.
    pub fn are_slots_settled(&self, catalog: &Catalog) -> bool {
        let (own, heard) = (self.gossip.settled.lock().clone(), self.gossip.heard());
        catalog.groups.keys().filter(|group| **group != CATALOG).all(|group| {
            let mut reports = heard.values().map(|heard| &heard.status.settled).chain([&own]);
            reports.any(|settled| settled.get(group) >= Some(&catalog.slots_version))
        })
    }

    fn catalog_version(&self) -> u64 {
        self.catalog.get().map_or(0, |catalog| catalog.version)
    }

    fn hear(&self, node: NodeId, status: Status) {
        if self.was_removed(node) {
            return;
        }
        self.peers.set_address(node, &status.addresses.peer);
        let mut heard = self.gossip.heard();
        let old = heard.get(&node);
        if old.is_some_and(|old| {
            old.status.run == status.run && old.status.sequence > status.sequence
        }) {
            return;
        }
        let is_news =
            old.is_none_or(|old| !old.is_reachable() || old.status.replicas != status.replicas);
        heard.insert(node, Heard { status, at: Some(Instant::now()) });
        if is_news {
            self.gossip.news.send_replace(());
        }
    }

    fn status(&self) -> Status {
        Status {
            run: self.gossip.run,
            sequence: self.gossip.sequence.fetch_add(1, Ordering::Relaxed),
            catalog_version: self.catalog_version(),
            claims_checksum: self.owners.lock().checksum,
            settled: self.gossip.settled.lock().clone(),
            incarnation: self.hosted.get().map(|hosted| hosted.incarnation),
            addresses: self.settings.addresses.clone(),
            is_leaving: self.is_leaving(),
            is_disk_full: self.is_disk_full(),
            is_reserve_spent: self.is_reserve_spent(),
            replicas: self.replicas().map(|replica| (replica.group(), replica.status())).collect(),
            holdings: self.gossip.holdings.lock().clone(),
        }
    }
}
