//! Links that, after the handshake, carry plain bytes between two members.

use std::io;

use tokio::sync::mpsc;

use super::link::{Link, within};
use super::message::Request;
use super::{CONNECT_TIMEOUT, Peers, Socket};
use crate::NodeId;

/// Tunnels that are open, and that the node has yet to take.
const MAX_UNTAKEN: usize = 64;
/// What a node's tunnel to itself holds in each direction.
const PIPE_BYTES: usize = 256 << 10;

/// The far end of a tunnel, and the member that opened it.
pub type Tunnel = (Box<dyn Socket>, NodeId);

impl Peers {
    /// The tunnels that members open to this node. They are refused until this is called, once.
    pub fn accept_tunnels(&self) -> mpsc::Receiver<Tunnel> {
        let (sender, receiver) = mpsc::channel(MAX_UNTAKEN);
        assert!(self.tunnels.set(sender).is_ok(), "tunnels have one taker");
        receiver
    }

    /// A tunnel to a member, which may be this node. The opener speaks first.
    pub async fn open_tunnel(&self, node: NodeId) -> io::Result<Box<dyn Socket>> {
        if self.identity.get().is_some_and(|ours| ours.node == node) {
            let (near, far) = tokio::io::duplex(PIPE_BYTES);
            self.room_for_tunnel().await?.send((Box::new(far), node));
            return Ok(Box::new(near));
        }
        let mut link = self.connect(node).await?;
        within(CONNECT_TIMEOUT, link.call::<()>(&Request::Tunnel)).await?;
        Ok(link.into_socket())
    }

    pub(super) async fn answer_tunnel(
        &self,
        mut link: Link,
        member: Option<NodeId>,
    ) -> io::Result<()> {
        let member = member.ok_or(io::ErrorKind::PermissionDenied)?;
        let room = self.room_for_tunnel().await?;
        link.writer.send(&()).await?;
        room.send((link.into_socket(), member));
        Ok(())
    }

    async fn room_for_tunnel(&self) -> io::Result<mpsc::Permit<'_, Tunnel>> {
        let tunnels = self.tunnels.get().ok_or(io::ErrorKind::ConnectionRefused)?;
        tunnels.reserve().await.map_err(io::Error::other)
    }
}
