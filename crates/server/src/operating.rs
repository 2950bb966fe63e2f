//! The node's settings, memory and figures.

use quorate_commands::{Operating, Room};
use quorate_replication::{Replica, Turn};

use crate::Server;

impl Operating for Server {}

impl Server {
    /// Called with a group in hand, before a run of commands that may write.
    pub(crate) fn make_room(&self, replica: &Replica, _: &mut Turn) -> Room {
        Room { has_disk: self.node.has_room(replica), has_memory: true }
    }
}
