//! One run from one seed: a random cluster, under random faults and traffic, and then the checks.

use std::fmt;

use anyhow::{Result, anyhow};
use quorate_replication::ReadMode;
use quorate_storage::GroupId;

use crate::clock::now_ms;
use crate::cluster::{Cluster, Shape};
use crate::fault::{self, FAULTS, Fault};
use crate::host::HostId;
use crate::tally::Tally;
use crate::traffic::Traffic;

/// How long faults go on.
const STORM_MS: u64 = 4000;
const MAX_FAULT_MS: u64 = 1500;
/// Clients carry on for this long after healing.
const CALM_MS: u64 = 100;
const MAX_REPORT_LINE_CHARS: usize = 240;

pub struct Report {
    pub tally: Tally,
    /// Equal for two runs only if every packet was delivered at the same time.
    pub trace: u64,
}

pub struct Failure {
    pub seed: u64,
    cause: anyhow::Error,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, cause } = self;
        write!(f, "seed {seed} failed: ")?;
        for line in format!("{cause:#}").lines() {
            writeln!(f, "{line:.MAX_REPORT_LINE_CHARS$}")?;
        }
        write!(f, "replay it with: RUST_LOG=info,openraft=warn scripts/simulate {seed} 1")
    }
}

pub fn run_seed(seed: u64) -> Result<Report, Failure> {
    crate::isolated(seed, run).map_err(|cause| Failure { seed, cause })
}

fn run() -> Result<Report> {
    let mut cluster = Cluster::new(random_shape());
    tracing::info!("{:?}", cluster.shape);
    let traffic = Traffic::new(&cluster);
    let clients = cluster.clients.spawn(traffic.clone().run(fastrand::usize(2..=5)));
    storm(&mut cluster)?;

    cluster.heal()?;
    cluster.run_for(CALM_MS)?;
    traffic.stop();
    cluster.finish("the clients to stop", clients)?;
    cluster.pass_deadlines();
    let audit = cluster.clients.spawn(traffic.clone().audit());
    cluster.finish("every group to take a write and answer reads", audit)?;
    quorate_checker::check(&traffic.take_history()).map_err(|violation| anyhow!(violation))?;
    cluster.check_replicas()?;

    cluster.tally.add("simulated seconds", (now_ms() + 500) / 1000);
    let trace = cluster.wires.links().trace;
    Ok(Report { tally: cluster.tally.clone(), trace })
}

fn random_shape() -> Shape {
    let nodes = [1, 3, 3, 3, 3, 3, 3, 5][fastrand::usize(..8)];
    let fragment_bytes = [1 << 10, 2 << 10, 4 << 10, 4 << 10][fastrand::usize(..4)];
    Shape {
        nodes,
        groups: [1, 1, 1, 2, 2, 3, 4][fastrand::usize(..7)],
        replicas: if fastrand::bool() { nodes } else { 3 },
        reads: if fastrand::u8(..4) == 0 { ReadMode::Quorum } else { ReadMode::Lease },
        fragment_bytes,
        log_budget_bytes: (fragment_bytes as u64) << fastrand::u8(2..6),
    }
}

/// Each run has its own few kinds of fault, so that rare ones also meet each other.
fn storm(cluster: &mut Cluster) -> Result<()> {
    let share = fastrand::u8(1..=4);
    let mut kinds: Vec<_> = FAULTS.iter().filter(|_| fastrand::u8(..4) < share).collect();
    kinds.push(crate::pick(FAULTS, |fault| fault.weight));
    let max_gap_ms = [200, 500, 1000][fastrand::usize(..3)];
    let snapshot_gap_ms = [300, 1000, 10_000][fastrand::usize(..3)];

    let mut next_fault_ms = if fastrand::u8(..4) == 0 { 0 } else { 600 } + fastrand::u64(..200);
    let mut active: Vec<(u64, &Fault, HostId)> = Vec::new();
    while now_ms() < STORM_MS {
        for (_, fault, host) in active.extract_if(.., |(until_ms, ..)| *until_ms <= now_ms()) {
            tracing::info!("end {} {host}", fault.name);
            (fault.end)(cluster, host);
        }
        if now_ms() >= next_fault_ms {
            let (fault, host) = (*crate::pick(&kinds, |fault| fault.weight), victim(cluster));
            fault.inflict(cluster, host, fastrand::i64(fault.amounts.clone()));
            active.push((now_ms() + short_or_long(MAX_FAULT_MS), fault, host));
            next_fault_ms = now_ms() + short_or_long(max_gap_ms);
        }
        if fastrand::u64(..snapshot_gap_ms) == 0 {
            let host = active.last().map_or_else(|| victim(cluster), |(.., host)| *host);
            fault::snapshot(cluster, host);
        }
        cluster.run_for(1)?;
    }
    Ok(())
}

fn short_or_long(max_ms: u64) -> u64 {
    fastrand::u64(..if fastrand::u8(..5) == 0 { 30 } else { max_ms })
}

/// Leaders are picked more often than their share.
fn victim(cluster: &Cluster) -> HostId {
    let group = GroupId(fastrand::u32(1..=cluster.shape.groups.into()));
    let leader = fastrand::choice(cluster.leaders(group)).filter(|_| fastrand::bool());
    leader.unwrap_or_else(|| HostId(fastrand::usize(1..=cluster.shape.nodes)))
}
