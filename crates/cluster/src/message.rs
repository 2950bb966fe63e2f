//! What nodes ask each other, apart from Raft's messages.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use quorate_replication::{NodeId, Outcome, PeerService, Replica, wire};
use quorate_storage::GroupId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::CatalogMachine;
use crate::gossip::Status;
use crate::{Addresses, CATALOG, Catalog, Node};

pub(crate) const REGISTER_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered with a [`Description`].
    Describe,
    /// Answered with the other side's [`Status`], and its catalog if that is newer.
    Exchange(Status),
    /// Adds a member, or changes its addresses. Answered with the catalog once that has committed.
    Register { node: Option<NodeId>, addresses: Addresses, may_forward: bool },
}

impl Request {
    pub fn encode(&self) -> Bytes {
        wire::encode(self).into()
    }
}

/// What a node tells anyone who knows the cluster secret.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    pub addresses: Addresses,
    pub candidacy: Option<Candidacy>,
    pub catalog: Option<Arc<Catalog>>,
    /// The groups that it serves as their leader.
    pub serving: Vec<GroupId>,
}

/// A node with an empty directory, ready to found a cluster.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Candidacy {
    pub incarnation: u32,
    /// The incarnations that it found at its bootstrap addresses, once all had answered.
    pub partners: BTreeSet<u32>,
}

impl Node {
    pub(crate) async fn ask<R: DeserializeOwned>(
        &self,
        node: NodeId,
        request: &Request,
        limit: Duration,
    ) -> io::Result<R> {
        wire::decode(&self.peers.call_node(node, request.encode(), limit).await?)
    }

    /// Gives `None` if it may not have happened.
    pub(crate) async fn register(
        &self,
        node: Option<NodeId>,
        addresses: Addresses,
        may_forward: bool,
    ) -> Option<Catalog> {
        let turn = match self.replica(CATALOG) {
            Some(replica) => replica.turn().await,
            None => None,
        };
        let Some(mut turn) = turn else {
            let leader = self.live_leader(CATALOG).filter(|_| may_forward)?;
            let request = Request::Register { node, addresses, may_forward: false };
            return self.ask(leader, &request, REGISTER_TIMEOUT).await.ok()?;
        };
        let catalog = turn.machine::<CatalogMachine>().register(node, addresses);
        let (leadership, batch) = (turn.leadership().clone(), turn.latest_batch());
        drop(turn);
        let is_committed = leadership.settle(batch).await.outcome(batch) == Outcome::Committed;
        is_committed.then_some(catalog).inspect(|catalog| self.catalog.offer(catalog))
    }

    fn describe(&self) -> Description {
        let serving = self.replicas().filter(|replica| replica.serving().is_some());
        Description {
            addresses: self.settings.addresses.clone(),
            candidacy: self.candidacy.lock().clone(),
            catalog: self.catalog.get(),
            serving: serving.map(Replica::group).collect(),
        }
    }
}

impl PeerService for Node {
    fn replica(&self, group: GroupId) -> Option<Replica> {
        Node::replica(self, group).cloned()
    }

    fn call(&self, member: Option<NodeId>, request: Bytes) -> BoxFuture<'_, io::Result<Bytes>> {
        Box::pin(async move {
            let answer = match (wire::decode(&request)?, member) {
                (Request::Describe, _) => wire::encode(&self.describe()),
                (Request::Exchange(status), Some(member)) => {
                    wire::encode(&self.exchange(member, status))
                }
                (Request::Register { node, addresses, may_forward }, _)
                    if node.is_none() || member.is_some() =>
                {
                    wire::encode(&self.register(node, addresses, may_forward).await)
                }
                _ => return Err(io::Error::other("the caller is not a member of this cluster")),
            };
            Ok(answer.into())
        })
    }
}
