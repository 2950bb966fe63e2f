//! The node's settings, memory and figures.

mod allowance;
mod figures;
mod link;
mod memory;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quorate_cluster::{CATALOG, Holdings, Node};
use quorate_commands::{Config, Host, Link, Operating, Registry};
use quorate_keyspace::Eviction;
use quorate_replication::Replica;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

pub use self::allowance::default_memory_limit;
use self::figures::Figures;
use self::memory::Memory;
use crate::{Server, ServerSettings};

const TICK: Duration = Duration::from_millis(100);

pub(crate) struct Operations {
    /// With the version of the registry that it was read from.
    config: Mutex<(u64, Config)>,
    memory: Memory,
    figures: Figures,
}

impl Operations {
    pub fn new(node: &Node, settings: &ServerSettings) -> Self {
        Self {
            config: Mutex::new((0, Config::of(&Registry::default()))),
            memory: Memory::new(settings),
            figures: Figures::new(|| node.platform.world.random()),
        }
    }
}

impl Operating for Server {
    fn config(&self) -> Config {
        let registry = self.registry();
        let mut config = self.operations.config.lock();
        if config.0 != registry.version {
            *config = (registry.version, Config::of(&registry));
        }
        config.1
    }

    fn reset_statistics(&self) {
        self.reset_figures();
    }

    fn connect(&self, host: &str, port: u16, timeout: Duration) -> io::Result<Box<dyn Link>> {
        Ok(Box::new(link::connect(host, port, timeout)?))
    }
}

impl Server {
    /// The limit on this node's data while `CONFIG SET` has given none.
    pub(crate) fn own_memory_limit_bytes(&self) -> Option<u64> {
        self.operations.memory.own_limit_bytes
    }

    /// Samples the figures, tells other nodes what this one holds, and has each group tended.
    pub(crate) async fn operate(self: Arc<Self>) {
        let tend = |replica: Replica| {
            if replica.group() != CATALOG {
                replica.spawn(self.clone().tend(replica.clone()));
            }
        };
        let sample = async {
            loop {
                let holdings = self.holdings(&self.config());
                self.sample_figures(holdings.used_bytes());
                let limit_bytes = self.own_memory_limit_bytes();
                self.node.announce(Holdings { limit_bytes, ..holdings });
                sleep(TICK).await;
            }
        };
        tokio::join!(self.node.for_each_replica(tend), sample);
    }

    /// Has a group follow the settings, and give way to the others, even if nobody writes to it.
    async fn tend(self: Arc<Self>, replica: Replica) {
        let mut changes = self.node.registry_changes();
        loop {
            let mut has_more = false;
            if let Some(mut turn) = replica.turn().await
                && turn.leadership().backlog().is_none()
            {
                has_more = self.fit(&replica, &mut turn, &self.config()) == Eviction::Unfinished;
            }
            if has_more { yield_now().await } else { _ = timeout(TICK, changes.changed()).await }
        }
    }
}
