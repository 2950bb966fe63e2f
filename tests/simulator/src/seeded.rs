//! One run from one seed: a random cluster, under random faults and traffic, and then the checks.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, anyhow};
use quorate_replication::ReadMode;
use quorate_storage::GroupId;

use crate::clock::now_ms;
use crate::cluster::{Cluster, Shape};
use crate::fault::{self, FAULTS, Fault};
use crate::host::HostId;
use crate::operator::Operator;
use crate::tally::Tally;
use crate::traffic::Traffic;

/// How long faults go on.
const STORM_MS: u64 = 4000;
const MAX_FAULT_MS: u64 = 1500;
/// Clients carry on for this long after healing.
const CALM_MS: u64 = 100;
/// One run in this many moves slots, and half of those change members too.
const OPERATED_SHARE: u8 = 4;
/// A fault follows one in this many steps of waves, within this long.
const AMBUSH_SHARE: u8 = 8;
const MAX_AMBUSH_MS: u64 = 8;
/// Most such faults are of these kinds, which lose a message or a leader at once.
const SUDDEN_FAULTS: [&str; 5] = ["power-cut", "isolate", "mute", "disconnect", "pause"];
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
    let is_operated = fastrand::u8(..OPERATED_SHARE) == 0;
    let mut cluster = Cluster::new(random_shape(is_operated));
    cluster.waves = is_operated.then(Default::default);
    let mut operator = is_operated.then(|| Operator::new(&cluster));
    tracing::info!("{:?}", cluster.shape);
    let traffic = Traffic::new(&cluster);
    let clients = cluster.clients.spawn(traffic.clone().run(fastrand::usize(2..=5)));
    storm(&mut cluster, operator.as_mut())?;

    cluster.heal()?;
    cluster.run_for(CALM_MS)?;
    traffic.stop();
    cluster.finish("the clients to stop", clients)?;
    operator.map(|operator| operator.finish(&mut cluster)).transpose()?;
    cluster.pass_deadlines();
    let audit = cluster.clients.spawn(traffic.clone().audit());
    cluster.finish("every group to take a write and answer reads", audit)?;
    quorate_checker::check(&traffic.take_history()).map_err(|violation| anyhow!(violation))?;
    cluster.check_replicas()?;

    cluster.tally.add("simulated seconds", (now_ms() + 500) / 1000);
    let trace = cluster.wires.links().trace;
    Ok(Report { tally: cluster.tally.clone(), trace })
}

fn random_shape(is_operated: bool) -> Shape {
    let nodes = [1, 3, 3, 3, 3, 3, 3, 5][fastrand::usize(..8)];
    let fragment_bytes = [1 << 10, 2 << 10, 4 << 10, 4 << 10][fastrand::usize(..4)];
    let spares = if is_operated { [0, 0, 0, 1, 1, 2][fastrand::usize(..6)] } else { 0 };
    let groups = [1, 1, 1, 2, 2, 3, 4][fastrand::usize(..7)];
    let is_cold = fastrand::u8(..if is_operated { 3 } else { 12 }) == 0;
    let rebuilds = spares > 0 && fastrand::u8(..3) == 0;
    Shape {
        nodes,
        spares,
        groups: if is_operated && spares == 0 { groups.max(2) } else { groups },
        replicas: if fastrand::bool() { nodes } else { 3 },
        stream_cache_bytes: is_cold.then(|| fastrand::u64(1..100_000)),
        rebuild_after: rebuilds.then(|| Duration::from_millis(fastrand::u64(600..1000))),
        reads: if fastrand::u8(..4) == 0 { ReadMode::Quorum } else { ReadMode::Lease },
        fragment_bytes,
        log_budget_bytes: (fragment_bytes as u64) << fastrand::u8(2..6),
    }
}

/// Each run has its own few kinds of fault, so that rare ones also meet each other.
fn storm(cluster: &mut Cluster, mut operator: Option<&mut Operator>) -> Result<()> {
    let share = fastrand::u8(1..=4);
    let mut kinds: Vec<_> = FAULTS.iter().filter(|_| fastrand::u8(..4) < share).collect();
    kinds.push(crate::pick(FAULTS, |fault| fault.weight));
    // An operation needs some calm to begin, and then draws faults of its own.
    let max_gap_ms =
        [200, 500, 1000][fastrand::usize(..3)] * if operator.is_some() { 3 } else { 1 };
    let snapshot_gap_ms = [300, 1000, 10_000][fastrand::usize(..3)];

    let mut next_fault_ms = if fastrand::u8(..4) == 0 { 0 } else { 600 } + fastrand::u64(..200);
    let mut active: Vec<(u64, &Fault, HostId)> = Vec::new();
    let mut ambushed = None;
    while now_ms() < STORM_MS {
        operator.iter_mut().for_each(|operator| operator.act(cluster));
        if let Some(host) = ambush(cluster) {
            (next_fault_ms, ambushed) = (now_ms() + fastrand::u64(..MAX_AMBUSH_MS), Some(host));
        }
        for (_, fault, host) in active.extract_if(.., |(until_ms, ..)| *until_ms <= now_ms()) {
            tracing::info!("end {} {host}", fault.name);
            (fault.end)(cluster, host);
        }
        if now_ms() >= next_fault_ms {
            let sudden = ambushed.filter(|_| fastrand::u8(..3) > 0);
            let sudden = sudden.and_then(|_| fault::named(fastrand::choice(SUDDEN_FAULTS)?));
            let fault = sudden.unwrap_or_else(|| *crate::pick(&kinds, |fault| fault.weight));
            let host = ambushed.take().unwrap_or_else(|| victim(cluster));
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

/// Now and then gives a party to a wave that has just taken a step.
fn ambush(cluster: &Cluster) -> Option<HostId> {
    cluster
        .waves
        .as_ref()
        .filter(|it| !it.steps.is_empty() && fastrand::u8(..AMBUSH_SHARE) == 0)?;
    cluster.party(fastrand::choice(["source", "source", "target", "target", "catalog"])?)
}

fn short_or_long(max_ms: u64) -> u64 {
    fastrand::u64(..if fastrand::u8(..5) == 0 { 30 } else { max_ms })
}

/// Leaders are picked more often than their share.
fn victim(cluster: &Cluster) -> HostId {
    let group = GroupId(fastrand::u32(1..=cluster.shape.groups.into()));
    let leader = fastrand::choice(cluster.leaders(group)).filter(|_| fastrand::bool());
    leader.unwrap_or_else(|| cluster.any_host())
}
