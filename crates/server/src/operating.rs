//! The node's settings, memory and figures.

use std::sync::atomic::Ordering::Relaxed;

use quorate_commands::{Config, Host, Operating, Room};
use quorate_replication::{Replica, Turn};

use crate::Server;

impl Operating for Server {
    fn config(&self) -> Config {
        Config::of(&self.registry())
    }

    fn reset_statistics(&self) {
        for counter in [&self.commands_processed, &self.clients.rejected] {
            counter.store(0, Relaxed);
        }
    }
}

impl Server {
    /// Called with a group in hand, before a run of commands that may write.
    pub(crate) fn make_room(&self, replica: &Replica, _: &mut Turn) -> Room {
        let has_disk = self.node.has_room(replica);
        Room { has_disk, has_reserve: has_disk || self.node.has_reserve(replica), has_memory: true }
    }
}
