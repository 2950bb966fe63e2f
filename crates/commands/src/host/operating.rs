//! What commands ask of the server about its settings, memory and figures.

use std::io::{self, Read, Write};
use std::time::Duration;

pub use crate::families::config::Config;

pub trait Operating {
    /// The settings in force on this node.
    fn config(&self) -> Config;

    /// Sets the counters that `INFO` shows to zero.
    fn reset_statistics(&self);

    /// Opens a connection for `MIGRATE`. Unlike any other method of a host, it blocks.
    fn connect(&self, host: &str, port: u16, timeout: Duration) -> io::Result<Box<dyn Link>>;
}

/// A connection to another server.
pub trait Link: Read + Write {}

impl<T: Read + Write> Link for T {}

/// The figures in `INFO`.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub process_id: u32,
    /// 40 hexadecimal digits that are new at every start.
    pub run_id: String,
    pub port: u16,
    pub uptime: Duration,
    pub connected_clients: u64,
    pub blocked_clients: u64,
    pub max_clients: u64,
    pub tallies: Tallies,
    pub commands_per_second: u64,
    pub memory: MemoryUse,
    pub user_cpu: Duration,
    pub system_cpu: Duration,
    /// Keys in the groups that this node leads.
    pub keys: u64,
    /// Those of `keys` that have a deadline.
    pub expiring_keys: u64,
    /// Figures that Redis has no name for, shown in the section `Quorate`.
    pub extra: Vec<(&'static str, String)>,
}

/// The counters that `CONFIG RESETSTAT` sets to zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tallies {
    pub connections_received: u64,
    pub connections_rejected: u64,
    pub commands: u64,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
    pub evicted_keys: u64,
}

impl Tallies {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            connections_received: self.connections_received - earlier.connections_received,
            connections_rejected: self.connections_rejected - earlier.connections_rejected,
            commands: self.commands - earlier.commands,
            received_bytes: self.received_bytes - earlier.received_bytes,
            sent_bytes: self.sent_bytes - earlier.sent_bytes,
            hits: self.hits - earlier.hits,
            misses: self.misses - earlier.misses,
            expired_keys: self.expired_keys - earlier.expired_keys,
            evicted_keys: self.evicted_keys - earlier.evicted_keys,
        }
    }
}

/// A node's memory. Its data is that of every replica it hosts, led or followed.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryUse {
    pub data_bytes: u64,
    pub peak_data_bytes: u64,
    pub keys: u64,
    /// The buffers of connections.
    pub client_bytes: u64,
    pub resident_bytes: u64,
    /// The limit on `data_bytes`.
    pub limit_bytes: Option<u64>,
    /// What the machine has, or its cgroup allows.
    pub system_bytes: Option<u64>,
}

impl MemoryUse {
    pub(crate) fn used_bytes(self) -> u64 {
        self.data_bytes + self.client_bytes
    }

    pub(crate) fn peak_bytes(self) -> u64 {
        self.peak_data_bytes + self.client_bytes
    }

    /// How many bytes are resident for each that is used.
    pub(crate) fn fragmentation(self) -> f64 {
        self.resident_bytes as f64 / self.used_bytes().max(1) as f64
    }
}
