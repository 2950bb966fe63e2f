//! The figures of `INFO`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use parking_lot::Mutex;
use quorate_cluster::CATALOG;
use quorate_commands::{MemoryUse, Operating, Statistics, Tallies};
use quorate_keyspace::{Counter, Counters};
use quorate_storage::GroupId;
use tokio::time::Instant;

use crate::Server;
use crate::host::split_address;

/// A rate is the mean over this many ticks.
const RATE_SAMPLES: usize = 16;

pub(super) struct Figures {
    run_id: String,
    groups: Mutex<BTreeMap<GroupId, Arc<Counters>>>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// Counters never fall. `CONFIG RESETSTAT` notes where they stood.
    at_reset: Tallies,
    peak_bytes: u64,
    commands: VecDeque<(Instant, u64)>,
}

impl Figures {
    pub fn new(random: impl Fn() -> u64) -> Self {
        let run_id = format!("{:016x}{:016x}{:08x}", random(), random(), random() as u32);
        Self { run_id, groups: Mutex::default(), history: Mutex::default() }
    }

    pub fn include(&self, group: GroupId, counters: &Arc<Counters>) {
        self.groups.lock().entry(group).or_insert_with(|| counters.clone());
    }
}

impl Server {
    pub(super) fn sample_figures(&self, used_bytes: u64) {
        let mut history = self.operations.figures.history.lock();
        history.peak_bytes = history.peak_bytes.max(used_bytes);
        if history.commands.len() == RATE_SAMPLES {
            history.commands.pop_front();
        }
        history.commands.push_back((Instant::now(), self.commands_processed.load(Relaxed)));
    }

    pub(super) fn reset_figures(&self) {
        let at_reset = self.tallies();
        let mut history = self.operations.figures.history.lock();
        (history.at_reset, history.peak_bytes) = (at_reset, 0);
    }

    pub(crate) fn figures(&self) -> Statistics {
        let led =
            || self.node.replicas().filter(|it| it.group() != CATALOG && it.serving().is_some());
        let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may ask about itself");
        let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        let log_bytes = self.node.environment().map_or(0, |env| env.wal.size_bytes());
        let (memory, at_reset) =
            (self.memory_use(), self.operations.figures.history.lock().at_reset);
        Statistics {
            process_id: std::process::id(),
            run_id: self.operations.figures.run_id.clone(),
            port: split_address(&self.node.settings.addresses.client).1,
            uptime: self.started_at.elapsed(),
            connected_clients: self.clients.count() as u64,
            blocked_clients: self.clients.blocked.load(Relaxed),
            max_clients: self.clients.max as u64,
            tallies: self.tallies().since(at_reset),
            commands_per_second: self.commands_per_second(),
            memory,
            user_cpu: duration(usage.user_time()),
            system_cpu: duration(usage.system_time()),
            keys: led().map(|replica| replica.summary().keys).sum(),
            expiring_keys: led().map(|replica| replica.summary().expiring_keys).sum(),
            extra: vec![
                ("groups_led", led().count().to_string()),
                ("log_bytes", log_bytes.to_string()),
                ("stream_cache_bytes", self.node.blocks.resident_bytes().to_string()),
                ("stream_stored_bytes", self.node.blocks.stored_bytes().to_string()),
                ("disk_full", u8::from(self.node.is_disk_full()).to_string()),
            ],
        }
    }

    pub(crate) fn memory_use(&self) -> MemoryUse {
        let holdings = self.holdings(&self.config());
        let mut history = self.operations.figures.history.lock();
        history.peak_bytes = history.peak_bytes.max(holdings.used_bytes());
        let peak_bytes = history.peak_bytes;
        drop(history);
        let replicas = self.node.replicas().filter(|replica| replica.group() != CATALOG);
        MemoryUse {
            data_bytes: holdings.used_bytes(),
            peak_data_bytes: peak_bytes,
            keys: replicas.map(|replica| replica.summary().keys).sum(),
            client_bytes: (self.clients.buffer_bytes() + self.switchboard.mail_bytes()) as u64,
            resident_bytes: memory_stats::memory_stats().map_or(0, |it| it.physical_mem as u64),
            limit_bytes: holdings.limit_bytes,
            system_bytes: self.operations.memory.system_bytes,
        }
    }

    pub(crate) fn tallies(&self) -> Tallies {
        let [received_bytes, sent_bytes] = self.clients.traffic_bytes();
        let groups = self.operations.figures.groups.lock();
        let sum = |pick: fn(&Counters) -> &Counter| groups.values().map(|it| pick(it).get()).sum();
        Tallies {
            connections_received: self.clients.received.load(Relaxed),
            connections_rejected: self.clients.rejected.load(Relaxed),
            commands: self.commands_processed.load(Relaxed),
            received_bytes,
            sent_bytes,
            hits: sum(|counters| &counters.hits),
            misses: sum(|counters| &counters.misses),
            expired_keys: sum(|counters| &counters.expired_keys),
            evicted_keys: sum(|counters| &counters.evicted_keys),
        }
    }

    fn commands_per_second(&self) -> u64 {
        let oldest = self.operations.figures.history.lock().commands.front().copied();
        let Some((since, commands)) = oldest else { return 0 };
        let commands = self.commands_processed.load(Relaxed) - commands;
        commands * 1000 / (since.elapsed().as_millis() as u64).max(1)
    }
}
