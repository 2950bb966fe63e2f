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
    report.field("tcp_port", statistics.port);
    report.field("server_time_usec", host.now().as_micros());
    report.field("uptime_in_seconds", statistics.uptime.as_secs());
    report.field("uptime_in_days", statistics.uptime.as_secs() / (24 * 60 * 60));
}

fn clients(report: &mut Report, statistics: &Statistics, _: &dyn Host) {
    report.field("connected_clients", statistics.connected_clients);
    report.field("maxclients", statistics.max_clients);
    report.field("blocked_clients", 0);
}

fn memory(report: &mut Report, statistics: &Statistics, host: &dyn Host) {
    report.field("used_memory", statistics.used_memory_bytes);
    report.field("used_memory_human", human_size(statistics.used_memory_bytes));
    report.field("used_memory_rss", statistics.resident_bytes);
    report.field("used_memory_rss_human", human_size(statistics.resident_bytes));
    report.field("maxmemory", 0);
    report.field("maxmemory_policy", host.config().policy_name());
}

fn persistence(report: &mut Report, _: &Statistics, _: &dyn Host) {
    report.field("loading", 0);
    report.field("aof_enabled", 1);
}

fn stats(report: &mut Report, statistics: &Statistics, _: &dyn Host) {
    report.field("total_connections_received", statistics.connections_received);
    report.field("total_commands_processed", statistics.commands_processed);
    report.field("rejected_connections", statistics.connections_rejected);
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
        let counts = format!("keys={keys},expires={expiring_keys},avg_ttl=0,subexpiry=0");
        report.field("db0", counts);
    }
}

fn human_size(bytes: u64) -> String {
    let units = [("T", 1u64 << 40), ("G", 1 << 30), ("M", 1 << 20), ("K", 1 << 10)];
    match units.into_iter().find(|&(_, unit_bytes)| bytes >= unit_bytes) {
        Some((unit, unit_bytes)) => format!("{:.2}{unit}", bytes as f64 / unit_bytes as f64),
        None => format!("{bytes}B"),
    }
}
