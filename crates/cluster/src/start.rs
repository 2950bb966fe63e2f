//! Brings a node from its data directory to serving.
//!
//! Damaged data is never served or repaired in place. If the other nodes serve all of its groups,
//! the node discards its data and returns as new replicas. Otherwise it refuses to start, and
//! leaves the directory as it is.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use quorate_replication::{ClusterId, Environment, Identity, NodeId, Replica};
use quorate_storage::{GroupId, SnapshotStore, Wal, is_damage};

use crate::hosting::Hosted;
use crate::node_file::{Membership, NodeFile};
use crate::{Catalog, Node};

/// Why a data directory cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "it belongs to another cluster ({cluster}, at {nodes}) than the one this node was told to find"
    )]
    OtherCluster { cluster: ClusterId, nodes: String },
    #[error(
        "{cause}, and no healthy peers can replace its data; start a majority of the other nodes \
         and then this one, or put back a good copy of the directory"
    )]
    NoHealthyPeers { cause: String },
    #[error("it is that of node {0}, which was removed from its cluster; empty it to join again")]
    Removed(NodeId),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Node {
    /// Returns once the replicas run, which for a new cluster is after its founders are all up.
    pub async fn start(self: &Arc<Self>) -> Result<(), StartError> {
        let (mut incarnation, mut membership) = self.identify().await?;
        self.peers
            .set_identity(Identity { cluster: membership.catalog.cluster, node: membership.node });
        self.id.get_or_init(|| membership.node);
        self.catalog.offer(&membership.catalog);
        self.candidacy.lock().take();
        tokio::spawn(self.clone().gossip());

        let (hosted, replicas) = match self.open(incarnation, &mut membership).await {
            Err(damage) if is_damage(&damage) && membership.has_storage => {
                incarnation = self.start_afresh(&mut membership, &damage).await?;
                self.open(incarnation, &mut membership).await?
            }
            opened => opened?,
        };
        tracing::info!(cluster = %membership.catalog.cluster, node = %membership.node, "started");
        let hosted = self.hosted.get_or_init(|| hosted);
        replicas.values().for_each(Replica::run);
        self.replicas.send_replace(replicas);
        self.changes.send_replace(());
        self.start_upkeep(hosted);
        tokio::spawn(self.clone().follow_catalog(membership));
        Ok(())
    }

    /// Reads or makes the node file.
    async fn identify(&self) -> Result<(u32, Membership), StartError> {
        let disk = self.platform.disk.clone();
        let incarnation = match self.platform.workers.run(move || NodeFile::read(&*disk)).await {
            Ok(Some(NodeFile { incarnation, membership: Some(membership) })) => {
                if membership.catalog.was_removed(membership.node)
                    && membership.discarded.is_empty()
                {
                    return Err(StartError::Removed(membership.node));
                }
                self.check_same_cluster(&membership).await?;
                return Ok((incarnation, membership));
            }
            Ok(Some(NodeFile { incarnation, membership: None })) => incarnation,
            Ok(None) => {
                // The founder may count on this incarnation as soon as it has heard of it.
                let incarnation = self.platform.world.random() as u32;
                self.write_node_file(incarnation, None).await?;
                incarnation
            }
            Err(damage) if is_damage(&damage) => {
                let no_peers = || StartError::NoHealthyPeers { cause: damage.to_string() };
                let (node, catalog) = self.find_self().await.ok_or_else(no_peers)?;
                let mut membership = self.new_membership(node, catalog);
                return Ok((self.start_afresh(&mut membership, &damage).await?, membership));
            }
            Err(error) => return Err(error.into()),
        };

        let (node, catalog) = self.find_cluster(incarnation).await;
        let was_wiped = catalog.members[&node].founder != Some(incarnation);
        if was_wiped && !self.others_have_the_data(node, &catalog).await {
            let cause = format!("it is empty, but this node is member {node} of a cluster");
            return Err(StartError::NoHealthyPeers { cause });
        }
        let membership = self.new_membership(node, catalog);
        self.write_node_file(incarnation, Some(&membership)).await?;
        Ok((incarnation, membership))
    }

    fn new_membership(&self, node: NodeId, catalog: Catalog) -> Membership {
        Membership {
            node,
            seats: catalog.seats_of(node).collect(),
            discarded: Default::default(),
            catalog,
            seeds: self.settings.seeds.addresses().to_vec(),
            has_storage: false,
        }
    }

    /// Gives up this node's replicas, and gives the incarnation of their successors.
    async fn start_afresh(
        &self,
        membership: &mut Membership,
        damage: &io::Error,
    ) -> Result<u32, StartError> {
        tracing::debug!(%damage, "looking for peers that can replace damaged data");
        if !self.others_have_the_data(membership.node, &membership.catalog).await {
            return Err(StartError::NoHealthyPeers { cause: damage.to_string() });
        }
        tracing::warn!(%damage, "discarding this node's damaged data, to copy it from its peers");
        let incarnation = self.platform.world.random() as u32;
        membership.has_storage = false;
        self.write_node_file(incarnation, Some(membership)).await?;
        Ok(incarnation)
    }

    async fn open(
        &self,
        incarnation: u32,
        membership: &mut Membership,
    ) -> io::Result<(Hosted, BTreeMap<GroupId, Replica>)> {
        let (disk, workers) = (self.platform.disk.clone(), self.platform.workers.clone());
        let (options, exists) = (self.settings.wal_options(), membership.has_storage);
        let open = move || {
            let (snapshots, wal): (fn(_) -> _, fn(_, _, _) -> _) = if exists {
                (SnapshotStore::open, Wal::open)
            } else {
                (SnapshotStore::create, Wal::create)
            };
            io::Result::Ok((wal(disk.clone(), workers, options)?, snapshots(&*disk)?))
        };
        let (wal, snapshots) = self.platform.workers.run(open).await?;
        if !exists {
            membership.has_storage = true;
            self.write_node_file(incarnation, Some(membership)).await?;
        }

        let env = Arc::new(Environment {
            wal,
            snapshots,
            workers: self.platform.workers.clone(),
            peers: self.peers.clone(),
            reads: self.settings.reads,
            fragment_bytes: self.settings.fragment_bytes,
            changes: self.changes.clone(),
            failure: self.failure.clone(),
            counters: Default::default(),
        });
        let hosted = Hosted { env, incarnation };
        let replicas = self.open_replicas(&hosted, membership).await?;
        Ok((hosted, replicas))
    }

    pub(crate) async fn write_node_file(
        &self,
        incarnation: u32,
        membership: Option<&Membership>,
    ) -> io::Result<()> {
        let (file, disk) =
            (NodeFile { incarnation, membership: membership.cloned() }, self.platform.disk.clone());
        self.platform.workers.run(move || file.write(&*disk)).await
    }
}
