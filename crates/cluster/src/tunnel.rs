//! What a node needs in order to pass requests on to the leader of their slot.

use std::io;

use quorate_keyspace::Slot;
use quorate_replication::{NodeId, Socket, Tunnel};
use tokio::sync::mpsc;

use crate::Node;

impl Node {
    /// The node that serves `slot`, as far as this one has heard.
    pub fn leader_of(&self, slot: Slot) -> Option<NodeId> {
        self.live_leader(self.group_of(slot)?)
    }

    /// A byte stream to a member, which may be this node.
    pub async fn open_tunnel(&self, node: NodeId) -> io::Result<Box<dyn Socket>> {
        self.peers.open_tunnel(node).await
    }

    /// The far ends of those streams. It may be called once.
    pub fn accept_tunnels(&self) -> mpsc::Receiver<Tunnel> {
        self.peers.accept_tunnels()
    }
}
