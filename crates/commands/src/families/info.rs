//! `INFO`: the host's statistics under the names that Redis clients and monitors look for.

use std::fmt::{Display, Write};

use super::prelude::*;
use crate::{REDIS_VERSION, Statistics};

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Server.of([
    Command::connection("info", AtLeast(1), info).flags(ANY_TIME)
        .category(Category::Dangerous).tips(&[Unstable, ToAllShards, SpecialResponse])
        .doc("[section...]", "Reports on this node."),
]);

type WriteSection = fn(&mut Report, &Statistics, &dyn Host);

const SECTIONS: &[(&str, WriteSection)] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("CPU", cpu),
    ("Modules", |_, _, _| {}),
    ("Cluster", cluster),
    ("Quorate", quorate),
    ("Keyspace", keyspace),
];

/// Lines of `name:value`.
#[derive(Default)]
pub(super) struct Report(pub(super) String);

impl Report {
    pub(super) fn field(&mut self, name: &str, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("writing to memory cannot fail");
    }

    fn size(&mut self, name: &str, bytes: u64) {
        self.field(name, bytes);
        self.field(&format!("{name}_human"), human_size(bytes));
    }

    fn heading(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        self.0.extend([gap, "# ", title, "\r\n"]);
    }
}

fn info(_: &mut Session, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let asked = |name: &str| args.clone().any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
    let everything = args.len() == 0 || ["default", "all", "everything"].into_iter().any(asked);

    let statistics = host.statistics();
    let mut report = Report::default();
    for (title, write) in SECTIONS.iter().filter(|(title, _)| everything || asked(title)) {
        report.heading(title);
        write(&mut report, &statistics, host);
    }
    reply.verbatim(report.0);
    Ok(())
}

fn server(report: &mut Report, statistics: &Statistics, host: &dyn Host) {
    report.field("redis_version", REDIS_VERSION);
    report.field("server_name", "quorate");
    report.field("quorate_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", "cluster");
    report.field("os", std::env::consts::OS);
    report.field("arch_bits", usize::BITS);
    report.field("process_id", statistics.process_id);
    report.field("run_id", &statistics.run_id);
    report.field("tcp_port", statistics.port);
    report.field("server_time_usec", host.now().as_micros());
    report.field("uptime_in_seconds", statistics.uptime.as_secs());
    report.field("uptime_in_days", statistics.uptime.as_secs() / (24 * 60 * 60));
}

fn clients(report: &mut Report, statistics: &Statistics, host: &dyn Host) {
    report.field("connected_clients", statistics.connected_clients);
    report.field("maxclients", statistics.max_clients);
    report.field("blocked_clients", statistics.blocked_clients);
    host.switchboard().client_figures().iter().for_each(|(name, value)| report.field(name, value));
}

fn memory(report: &mut Report, statistics: &Statistics, host: &dyn Host) {
    let memory = statistics.memory;
    report.size("used_memory", memory.used_bytes());
    report.size("used_memory_rss", memory.resident_bytes);
    report.size("used_memory_peak", memory.peak_bytes());
    report.field("used_memory_dataset", memory.data_bytes);
    if let Some(bytes) = memory.system_bytes {
        report.size("total_system_memory", bytes);
    }
    for (name, count) in host.scripts().figures(&host.registry()) {
        report.field(name, count);
    }
    report.size("maxmemory", memory.limit_bytes.unwrap_or(0));
    report.field("maxmemory_policy", host.config().policy_name());
    report.field("mem_fragmentation_ratio", format_args!("{:.2}", memory.fragmentation()));
    report.field("mem_not_counted_for_evict", memory.client_bytes);
    report.field("mem_clients_normal", memory.client_bytes);
    report.field("mem_allocator", "libc");
}

/// Nothing forks, and a node whose log fails stops.
fn persistence(report: &mut Report, _: &Statistics, _: &dyn Host) {
    report.field("loading", 0);
    report.field("async_loading", 0);
    report.field("rdb_bgsave_in_progress", 0);
    report.field("aof_enabled", 1);
    report.field("aof_rewrite_in_progress", 0);
    report.field("aof_last_write_status", "ok");
}

fn stats(report: &mut Report, statistics: &Statistics, host: &dyn Host) {
    let tallies = statistics.tallies;
    report.field("total_connections_received", tallies.connections_received);
    report.field("total_commands_processed", tallies.commands);
    report.field("instantaneous_ops_per_sec", statistics.commands_per_second);
    report.field("total_net_input_bytes", tallies.received_bytes);
    report.field("total_net_output_bytes", tallies.sent_bytes);
    report.field("rejected_connections", tallies.connections_rejected);
    report.field("expired_keys", tallies.expired_keys);
    report.field("evicted_keys", tallies.evicted_keys);
    report.field("keyspace_hits", tallies.hits);
    report.field("keyspace_misses", tallies.misses);
    host.switchboard().figures().iter().for_each(|(name, value)| report.field(name, value));
}

fn replication(report: &mut Report, _: &Statistics, _: &dyn Host) {
    report.field("role", "master");
    report.field("connected_slaves", 0);
    report.field("master_repl_offset", 0);
}

fn cpu(report: &mut Report, statistics: &Statistics, _: &dyn Host) {
    report.field("used_cpu_sys", format_args!("{:.6}", statistics.system_cpu.as_secs_f64()));
    report.field("used_cpu_user", format_args!("{:.6}", statistics.user_cpu.as_secs_f64()));
}

fn cluster(report: &mut Report, _: &Statistics, _: &dyn Host) {
    report.field("cluster_enabled", 1);
}

fn quorate(report: &mut Report, statistics: &Statistics, host: &dyn Host) {
    report.field("synced_copies", host.synced_copies());
    for (name, value) in &statistics.extra {
        report.field(name, value);
    }
}

fn keyspace(report: &mut Report, statistics: &Statistics, _: &dyn Host) {
    let Statistics { keys, expiring_keys, .. } = statistics;
    if *keys > 0 {
        let counts = format!("keys={keys},expires={expiring_keys},avg_ttl=0");
        report.field("db0", counts);
    }
}

pub(super) fn human_size(bytes: u64) -> String {
    let units = [("T", 1u64 << 40), ("G", 1 << 30), ("M", 1 << 20), ("K", 1 << 10)];
    match units.into_iter().find(|&(_, unit_bytes)| bytes >= unit_bytes) {
        Some((unit, unit_bytes)) => format!("{:.2}{unit}", bytes as f64 / unit_bytes as f64),
        None => format!("{bytes}B"),
    }
}
