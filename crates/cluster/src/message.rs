//! What nodes ask each other, apart from Raft's messages.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use quorate_replication::{NodeId, PeerService, Replica, wire};
use quorate_storage::GroupId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::gossip::Status;
use crate::moves::{Answer, Step, Wave};
use crate::operations::Call;
use crate::owners::Claims;
use crate::relay::Parcel;
use crate::{Catalog, Entries, Member, Node};

/// For a call that changes or carries the catalog.
pub(crate) const CATALOG_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered with a [`Description`].
    Describe,
    /// Answered with the other side's [`Status`].
    Exchange(Status),
    /// Adds a member, or changes its addresses. Answered with the catalog once that has committed.
    Register { node: Option<NodeId>, member: Member, may_forward: bool },
    /// Replaces the entries of that version of the catalog. Answered with a [`Replaced`](crate::Replaced).
    ReplaceEntries { version: u64, entries: Entries },
    /// Answered once the other side has a catalog at least as new as this one.
    Offer(Arc<Catalog>),
    /// Answered with the other side's.
    Claims(Arc<Claims>),
    /// Answered with an [`Answer`], and with the other side's claims if the slots have arrived.
    Move(Wave, Step),
    /// Published messages. Answered with nothing once they are taken.
    Relay(Parcel),
    /// For the catalog's leader. Answered with nothing, or a [`Refusal`](crate::Refusal).
    Call(Call),
    /// For the group's leader. Answered with the size of each slot.
    Weigh(GroupId),
    /// Has the group's leader hand over to that node.
    GiveWay(GroupId, NodeId),
    /// Answered with a [`Report`](crate::Report).
    Report,
}

impl Request {
    pub fn encode(&self) -> Bytes {
        wire::encode(self).into()
    }
}

/// What a node tells anyone who knows the cluster secret.
#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    pub node: Option<NodeId>,
    pub member: Member,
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

    fn describe(&self) -> Description {
        let serving = self.replicas().filter(|replica| replica.serving().is_some());
        Description {
            node: self.id(),
            member: self.settings.member(),
            candidacy: self.candidacy.lock().clone(),
            catalog: self.catalog.get(),
            serving: serving.map(|replica| replica.group()).collect(),
        }
    }
}

impl PeerService for Node {
    fn replica(&self, group: GroupId) -> Option<Replica> {
        Node::replica(self, group)
    }

    fn call(&self, member: Option<NodeId>, request: Bytes) -> BoxFuture<'_, io::Result<Bytes>> {
        Box::pin(async move {
            let answer = match (wire::decode(&request)?, member) {
                (Request::Describe, _) => wire::encode(&self.describe()),
                (Request::Exchange(status), Some(member)) => {
                    wire::encode(&self.exchange(member, status))
                }
                (Request::Register { node, member: newcomer, may_forward }, _)
                    if node.is_none() || member.is_some() =>
                {
                    wire::encode(&self.register(node, newcomer, may_forward).await)
                }
                (Request::ReplaceEntries { version, entries }, Some(_)) => {
                    wire::encode(&self.replace_entries_here(version, entries).await)
                }
                (Request::Claims(claims), Some(_)) => {
                    self.hear_claims(&claims);
                    wire::encode(&self.claims())
                }
                (Request::Move(wave, step), Some(_)) => {
                    let answer = self.take_step(&wave, step).await;
                    let claims = matches!(answer, Answer::Arrived).then(|| self.claims());
                    wire::encode(&(answer, claims))
                }
                (Request::Offer(catalog), Some(_)) => {
                    self.catalog.offer(&catalog);
                    wire::encode(&())
                }
                (Request::Relay(parcel), Some(member)) => {
                    self.relay.receive(member, parcel).await;
                    wire::encode(&())
                }
                (Request::Call(call), Some(_)) => wire::encode(&self.answer_call(call).await),
                (Request::Report, Some(_)) => wire::encode(&self.report().await),
                (Request::Weigh(group), Some(_)) => wire::encode(&self.weigh(group).await),
                (Request::GiveWay(group, to), Some(_)) => {
                    self.give_way(group, to).await;
                    wire::encode(&())
                }
                _ => return Err(io::Error::other("the caller is not a member of this cluster")),
            };
            Ok(answer.into())
        })
    }
}
