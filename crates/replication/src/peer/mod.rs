//! Connections between nodes.
//!
//! A link serves one purpose at a time: a call, one follower's stream of entries, one snapshot, or
//! a tunnel. So a heartbeat or a vote never queues behind data, and TCP is the only flow control needed.

mod handshake;
pub(crate) mod link;
pub(crate) mod message;
mod socket;
mod tunnel;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use quorate_storage::GroupId;
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use self::handshake::{Role, shake};
use self::link::{Link, within};
use self::message::Request;
pub use self::message::decode_frames;
pub use self::socket::{Listener, Network, Socket, Tcp};
pub use self::tunnel::Tunnel;
use crate::{Identity, NodeId, Replica};

/// For connecting and for the handshake. It is under TCP's first retry, so that a healed network
/// is noticed quickly.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(500);
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(5);
/// Strangers get only this many of the node's file descriptors.
const MAX_HANDSHAKES: usize = 64;
const MAX_IDLE_LINKS: usize = 16;

/// What a node offers its peers.
pub trait PeerService: Send + Sync {
    fn replica(&self, group: GroupId) -> Option<Replica>;

    /// `member` is the caller, if it belongs to this node's cluster.
    fn call(&self, member: Option<NodeId>, request: Bytes) -> BoxFuture<'_, io::Result<Bytes>>;
}

/// One node's way to reach the others.
pub struct Peers {
    network: Arc<dyn Network>,
    secret: Vec<u8>,
    identity: OnceLock<Identity>,
    nodes: Mutex<BTreeMap<NodeId, Route>>,
    tunnels: OnceLock<mpsc::Sender<Tunnel>>,
}

#[derive(Default)]
struct Route {
    address: String,
    idle: Vec<Link>,
}

impl Peers {
    pub fn new(network: Arc<dyn Network>, secret: &[u8]) -> Self {
        Self {
            network,
            secret: secret.to_vec(),
            identity: OnceLock::new(),
            nodes: Mutex::default(),
            tunnels: OnceLock::new(),
        }
    }

    /// Called once, when the node knows who it is.
    pub fn set_identity(&self, identity: Identity) {
        assert_eq!(*self.identity.get_or_init(|| identity), identity);
    }

    pub fn set_address(&self, node: NodeId, address: &str) {
        let mut nodes = self.nodes.lock();
        let route = nodes.entry(node).or_default();
        if route.address != address {
            *route = Route { address: address.to_owned(), idle: Vec::new() };
        }
    }

    /// Asks a member's [`PeerService`]. The request may arrive twice.
    pub async fn call_node(
        &self,
        node: NodeId,
        request: Bytes,
        limit: Duration,
    ) -> io::Result<Bytes> {
        self.call(node, &Request::Node(request), limit).await
    }

    /// Asks whichever node is at `address`, of any cluster or none.
    pub async fn call_address(
        &self,
        address: &str,
        request: Bytes,
        limit: Duration,
    ) -> io::Result<Bytes> {
        let (mut link, _) = self.dial(address).await?;
        within(limit, link.call(&Request::Node(request))).await
    }

    pub(crate) async fn call<R: DeserializeOwned>(
        &self,
        node: NodeId,
        request: &Request,
        limit: Duration,
    ) -> io::Result<R> {
        loop {
            let idle = self.nodes.lock().get_mut(&node).and_then(|route| route.idle.pop());
            let was_idle = idle.is_some();
            let mut link = match idle {
                Some(link) => link,
                None => self.connect(node).await?,
            };
            let answer = within(limit, link.call(request)).await;
            let mut nodes = self.nodes.lock();
            let idle = &mut nodes.entry(node).or_default().idle;
            match &answer {
                Ok(_) if idle.len() < MAX_IDLE_LINKS => idle.push(link),
                Ok(_) => {}
                Err(error) => {
                    // Whatever broke this link probably broke the others.
                    idle.clear();
                    if was_idle && error.kind() != io::ErrorKind::TimedOut {
                        continue;
                    }
                }
            }
            return answer;
        }
    }

    pub(crate) async fn connect(&self, node: NodeId) -> io::Result<Link> {
        let address = self.nodes.lock().get(&node).map(|route| route.address.clone());
        let address = address.ok_or_else(|| io::Error::other("its address is not known"))?;
        let (link, theirs) = self.dial(&address).await?;
        if self.member(theirs) == Some(node) {
            Ok(link)
        } else {
            Err(io::Error::other(format!("{address} is not node {node} of this cluster")))
        }
    }

    async fn dial(&self, address: &str) -> io::Result<(Link, Option<Identity>)> {
        within(CONNECT_TIMEOUT, async {
            let mut link = Link::new(self.network.connect(address).await?);
            let ours = self.identity.get().copied();
            let theirs = shake(&mut link, Role::Dialler, &self.secret, ours).await?;
            Ok((link, theirs))
        })
        .await
    }

    fn member(&self, theirs: Option<Identity>) -> Option<NodeId> {
        let (ours, theirs) = (self.identity.get()?, theirs?);
        (ours.cluster == theirs.cluster).then_some(theirs.node)
    }

    /// Answers peers for as long as it is polled.
    pub async fn serve(
        self: Arc<Self>,
        mut listener: Box<dyn Listener>,
        service: Arc<dyn PeerService>,
    ) {
        let handshakes = Arc::new(Semaphore::new(MAX_HANDSHAKES));
        loop {
            let permit = handshakes.clone().acquire_owned().await.expect("it is never closed");
            let (socket, from) = listener.next().await;
            let (peers, service) = (self.clone(), service.clone());
            tokio::spawn(async move {
                if let Err(error) = peers.answer(Link::new(socket), permit, &*service).await {
                    tracing::debug!(%from, %error, "a peer's connection ended");
                }
            });
        }
    }

    async fn answer(
        &self,
        mut link: Link,
        handshake: OwnedSemaphorePermit,
        service: &dyn PeerService,
    ) -> io::Result<()> {
        let ours = self.identity.get().copied();
        let theirs = within(ACCEPT_TIMEOUT, shake(&mut link, Role::Listener, &self.secret, ours));
        let member = self.member(theirs.await?);
        drop(handshake);
        loop {
            match link.reader.receive().await? {
                Request::Node(request) => {
                    link.writer.send(&service.call(member, request).await?).await?
                }
                Request::Tunnel => return self.answer_tunnel(link, member).await,
                Request::Replica(group, id, request) => {
                    match member.and(service.replica(group)).filter(|replica| replica.id() == id) {
                        Some(replica) => match replica.answer(*request, link).await? {
                            Some(unused) => link = unused,
                            None => return Ok(()),
                        },
                        None => link.writer.send(&None::<()>).await?,
                    }
                }
            }
        }
    }
}
