//! One process of a cluster.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use quorate_replication::{Environment, Listener, NodeId, Peers, Replica};
use quorate_storage::{Failure, GroupId};
use tokio::sync::{Notify, watch};

use crate::catalog::KnownCatalog;
use crate::gossip::Gossip;
use crate::hosting::Hosted;
use crate::message::Candidacy;
use crate::owners::Owners;
use crate::relay::Relay;
use crate::survey::LastSurvey;
use crate::{Blocks, Catalog, Interest, Meters, Platform, Settings};

/// A node answers peers and clients from the moment it is made. [`Node::start`] gives it an
/// identity and then replicas.
pub struct Node {
    pub platform: Platform,
    pub settings: Settings,
    pub interest: Arc<Interest>,
    pub blocks: Blocks,
    pub meters: Meters,
    pub(crate) last_survey: LastSurvey,
    pub(crate) peers: Arc<Peers>,
    pub(crate) id: OnceLock<NodeId>,
    pub(crate) catalog: KnownCatalog,
    pub(crate) candidacy: Mutex<Option<Candidacy>>,
    pub(crate) hosted: OnceLock<Hosted>,
    pub(crate) replicas: watch::Sender<BTreeMap<GroupId, Replica>>,
    pub(crate) gossip: Gossip,
    pub(crate) owners: Mutex<Owners>,
    pub(crate) relay: Relay,
    /// Signalled when this node's own status changes.
    pub(crate) changes: watch::Sender<()>,
    pub(crate) failure: Failure,
    pub(crate) is_leaving: AtomicBool,
    pub(crate) farewell: Notify,
}

impl Node {
    pub fn new(
        platform: Platform,
        settings: Settings,
        peer_listener: Box<dyn Listener>,
    ) -> Arc<Self> {
        let peers =
            Arc::new(Peers::new(platform.network.clone(), settings.cluster_secret.as_bytes()));
        let run = platform.world.random();
        let failure = Failure::default();
        let node = Arc::new(Self {
            blocks: Blocks::new(settings.stream_cache_bytes, failure.clone()),
            gossip: Gossip::new(run),
            relay: Relay::new(run),
            platform,
            settings,
            interest: Arc::default(),
            peers: peers.clone(),
            id: OnceLock::new(),
            catalog: KnownCatalog::default(),
            candidacy: Mutex::new(None),
            owners: Mutex::default(),
            hosted: OnceLock::new(),
            replicas: watch::Sender::default(),
            meters: Meters::new(),
            last_survey: LastSurvey::default(),
            farewell: Notify::new(),
            changes: watch::Sender::new(()),
            failure,
            is_leaving: AtomicBool::new(false),
        });
        tokio::spawn(peers.serve(peer_listener, node.clone()));
        node
    }

    /// `None` until the node belongs to a cluster.
    pub fn id(&self) -> Option<NodeId> {
        self.id.get().copied()
    }

    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        self.catalog.get()
    }

    /// Changes whenever the catalog does, and so whenever its entries may have.
    pub fn registry_changes(&self) -> watch::Receiver<Option<Arc<Catalog>>> {
        self.catalog.0.subscribe()
    }

    /// The log, snapshots and counters that the replicas share, once they are open.
    pub fn environment(&self) -> Option<&Environment> {
        self.hosted.get().map(|hosted| &*hosted.env)
    }

    pub fn is_disk_full(&self) -> bool {
        self.environment().is_some_and(|env| env.wal.is_full())
    }

    pub(crate) fn is_reserve_spent(&self) -> bool {
        self.environment().is_some_and(|env| !env.wal.has_reserve())
    }

    /// Waits until the node cannot go on, and says why. The process must then exit.
    pub async fn failure(&self) -> String {
        self.failure.cause().await
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }
}
