//! What a node is given: its settings, and everything outside itself.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use quorate_keyspace::UnixMillis;
use quorate_replication::{Network, ReadMode};
use quorate_storage::{Disk, WalOptions, Workers};

use crate::{Addresses, Member};

/// The machine, real or simulated.
#[derive(Clone)]
pub struct Platform {
    pub disk: Arc<dyn Disk>,
    pub workers: Arc<dyn Workers>,
    pub network: Arc<dyn Network>,
    pub world: Arc<dyn World>,
}

pub trait World: Send + Sync {
    /// The wall clock, since the Unix epoch. Only deadlines of keys depend on it, so it may jump.
    fn now(&self) -> Duration;

    /// A number that nobody can guess.
    fn random(&self) -> u64;

    fn now_ms(&self) -> UnixMillis {
        UnixMillis(self.now().as_millis() as i64)
    }
}

pub struct RealWorld;

impl World for RealWorld {
    fn now(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn random(&self) -> u64 {
        getrandom::u64().expect("the operating system has a source of randomness")
    }
}

/// How a node with an empty directory finds its cluster. Addresses are client addresses.
#[derive(Clone, Debug, PartialEq)]
pub enum Seeds {
    /// It founds a cluster of one.
    Alone,
    /// These nodes found a cluster together, unless one of them already belongs to one.
    Bootstrap(Vec<String>),
    Join(String),
}

impl Seeds {
    pub(crate) fn addresses(&self) -> &[String] {
        match self {
            Self::Alone => &[],
            Self::Bootstrap(addresses) => addresses,
            Self::Join(address) => std::slice::from_ref(address),
        }
    }
}

#[derive(Clone)]
pub struct Settings {
    /// Where others reach this node.
    pub addresses: Addresses,
    pub zone: Option<String>,
    pub seeds: Seeds,
    /// The replicas of a node that is down for this long are rebuilt elsewhere. The setting of the
    /// catalog's leader counts.
    pub rebuild_after: Option<Duration>,
    /// How many slot groups a new cluster has. The default is one for each founder.
    pub groups: Option<u16>,
    /// How many replicas each group of a new cluster has, if it has that many nodes.
    pub replicas: usize,
    /// Empty if there is none.
    pub cluster_secret: String,
    pub reads: ReadMode,
    /// The log may reach this size, plus half of the data changed since the last snapshots.
    pub log_budget_bytes: u64,
    /// The memory for the sealed blocks of all streams.
    pub stream_cache_bytes: u64,
    /// The most of a batch that one Raft entry carries. Segments are at least twice as large.
    pub fragment_bytes: usize,
}

impl Settings {
    pub const DEFAULT_LOG_BUDGET_BYTES: u64 = 128 << 20;
    pub const DEFAULT_STREAM_CACHE_BYTES: u64 = 256_000_000;
    pub const DEFAULT_REPLICAS: usize = 3;
    pub const DEFAULT_REBUILD_AFTER: Duration = Duration::from_secs(600);

    pub fn new(addresses: Addresses, seeds: Seeds) -> Self {
        Self {
            addresses,
            zone: None,
            seeds,
            rebuild_after: Some(Self::DEFAULT_REBUILD_AFTER),
            groups: None,
            replicas: Self::DEFAULT_REPLICAS,
            cluster_secret: String::new(),
            reads: ReadMode::default(),
            log_budget_bytes: Self::DEFAULT_LOG_BUDGET_BYTES,
            stream_cache_bytes: Self::DEFAULT_STREAM_CACHE_BYTES,
            fragment_bytes: 256 << 10,
        }
    }

    pub(crate) fn member(&self) -> Member {
        Member { addresses: self.addresses.clone(), zone: self.zone.clone(), founder: None }
    }

    pub(crate) fn wal_options(&self) -> WalOptions {
        let segment_bytes =
            (self.log_budget_bytes / 8).clamp(2 * self.fragment_bytes as u64, 16 << 20);
        let max_spares = (self.log_budget_bytes / segment_bytes / 2) as usize;
        WalOptions { segment_bytes: segment_bytes as u32, max_spares }
    }
}
