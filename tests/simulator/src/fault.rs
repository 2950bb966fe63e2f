//! Everything that can go wrong, in one table that seeded runs and stories share.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quorate_replication::{ReadMode, Replica};

use crate::cluster::Cluster;
use crate::disk::{Drive, Mishap};
use crate::host::{Host, HostId, Integrity, TRUE_RATE};

/// Two clocks that are both this far off, in thousandths, differ by less than the lease's margin.
const LEASE_DRIFT: i64 = 85;

pub(crate) struct Fault {
    pub name: &'static str,
    /// How often seeded runs pick it.
    pub weight: u32,
    /// What seeded runs pass to `begin`.
    pub amounts: RangeInclusive<i64>,
    pub begin: fn(&mut Cluster, HostId, i64),
    pub end: fn(&mut Cluster, HostId),
}

impl Fault {
    const fn new(name: &'static str, weight: u32, begin: fn(&mut Cluster, HostId, i64)) -> Self {
        Self { name, weight, amounts: 0..=0, begin, end: |_, _| {} }
    }

    const fn by(self, amounts: RangeInclusive<i64>) -> Self {
        Self { amounts, ..self }
    }

    const fn until(self, end: fn(&mut Cluster, HostId)) -> Self {
        Self { end, ..self }
    }

    pub fn inflict(&self, cluster: &mut Cluster, host: HostId, amount: i64) {
        tracing::info!("{} {host} {amount}", self.name);
        cluster.tally.add(self.name, 1);
        (self.begin)(cluster, host, amount);
    }
}

pub(crate) const FAULTS: &[Fault] = &[
    // Processes. The amount of a `-midway` fault is how many disk operations succeed first.
    Fault::new("crash", 4, |cluster, host, _| disable(cluster, host).crash()).until(enable),
    Fault::new("power-cut", 4, |cluster, host, _| disable(cluster, host).cut_power()).until(enable),
    Fault::new("stop", 3, |cluster, host, _| disable(cluster, host).request_stop()).until(enable),
    Fault::new("blackout", 1, |cluster, _, _| {
        cluster.hosts.iter_mut().for_each(|it| it.cut_power())
    }),
    Fault::new("crash-midway", 3, |cluster, host, after| plan(cluster, host, after, Mishap::Crash))
        .by(0..=24)
        .until(unplan),
    Fault::new("power-cut-midway", 5, |cluster, host, after| {
        plan(cluster, host, after, Mishap::PowerCut);
    })
    .by(0..=24)
    .until(unplan),
    Fault::new("pause", 6, |cluster, host, _| cluster.host_mut(host).is_paused = true)
        .until(|cluster, host| cluster.host_mut(host).is_paused = false),
    // The network. Clients reach every node, whatever is cut between nodes. The amount of `cut`
    // and `split` is the number of a second node.
    Fault::new("isolate", 7, |cluster, host, _| isolate(cluster, host)).until(mend),
    Fault::new("mute", 2, |cluster, host, _| sever(cluster, |from, _| from == host)).until(mend),
    Fault::new("deafen", 3, |cluster, host, _| sever(cluster, |_, to| to == host)).until(mend),
    Fault::new("cut", 2, |cluster, host, other| {
        sever(cluster, |from, to| from == host && to.0 as i64 == other);
    })
    .by(1..=5)
    .until(mend),
    Fault::new("split", 2, |cluster, host, other| {
        let is_inside = |id: HostId| id == host || id.0 as i64 == other;
        sever(cluster, |from, to| is_inside(from) != is_inside(to));
    })
    .by(1..=5)
    .until(|cluster, _| cluster.shape.hosts().for_each(|host| mend(cluster, host))),
    Fault::new("delay", 3, |cluster, host, delay_ms| {
        cluster.wires.links().delays_ms.insert(host, delay_ms as u64);
    })
    .by(5..=250)
    .until(|cluster, host| _ = cluster.wires.links().delays_ms.remove(&host)),
    Fault::new("disconnect", 3, |cluster, host, _| cluster.wires.links().disconnect(host)),
    // Clocks. Drift is in thousandths, and goes past the lease's margin only for quorum reads.
    Fault::new("drift", 3, drift).by(-950..=1500).until(|cluster, host| drift(cluster, host, 0)),
    // A leader with a slow clock is the last to learn that it has been replaced.
    Fault::new("isolate-and-drift", 5, |cluster, host, amount| {
        isolate(cluster, host);
        drift(cluster, host, amount);
    })
    .by(-950..=-500)
    .until(|cluster, host| {
        mend(cluster, host);
        drift(cluster, host, 0);
    }),
    Fault::new("jump", 2, |cluster, host, jump_ms| {
        cluster.host_mut(host).wall_clock.offset_ms.fetch_add(jump_ms, Relaxed);
    })
    .by(-5000..=5000),
    // Disks.
    Fault::new("slow-disk", 4, |cluster, host, ms| cluster.host_mut(host).set_slowness(ms as u64))
        .by(10..=500)
        .until(|cluster, host| cluster.host_mut(host).set_slowness(0)),
    Fault::new("fail-disk", 3, |cluster, host, after| plan(cluster, host, after, Mishap::Error))
        .by(0..=24)
        .until(unplan),
    Fault::new("fill-disk", 3, |cluster, host, free_kib| {
        cluster.host_mut(host).drive.set_free_bytes(Some((free_kib.max(0) as u64) << 10));
    })
    .by(-20..=40)
    .until(|cluster, host| cluster.host_mut(host).drive.set_free_bytes(None)),
    Fault::new("fill-disk-at-switch", 2, |cluster, host, free_bytes| {
        cluster.host(host).drive.fill_at_switch(free_bytes as u64);
    })
    .by(0..=1)
    .until(|cluster, host| cluster.host(host).drive.set_free_bytes(None)),
    Fault::new("fail-reads", 2, |cluster, host, _| cluster.host(host).drive.set_unreadable(true))
        .until(|cluster, host| cluster.host(host).drive.set_unreadable(false)),
    Fault::new("damage-log", 2, |cluster, host, _| damage(cluster, host, Drive::damage_log))
        .until(notice),
    Fault::new("shorten-log", 1, |cluster, host, _| {
        cluster.host_mut(host).cut_power();
        damage(cluster, host, Drive::shorten_log);
    }),
    Fault::new("damage-snapshots", 2, |cluster, host, _| {
        damage(cluster, host, Drive::damage_snapshots);
    })
    .until(notice),
    Fault::new("damage-node-file", 1, |cluster, host, _| {
        damage(cluster, host, Drive::damage_node_file);
    })
    .until(notice),
    Fault::new("wipe", 2, wipe).until(enable),
    // Ordinary work, at a moment that nobody chose.
    Fault::new("snapshot", 3, |cluster, host, _| snapshot(cluster, host)),
    Fault::new("snapshots", 1, keep_snapshotting)
        .until(|cluster, host| cluster.host(host).is_snapshotting.store(false, Relaxed)),
    Fault::new("hand-over", 3, hand_over).by(1..=5),
];

pub(crate) fn named(name: &str) -> Option<&'static Fault> {
    FAULTS.iter().find(|fault| fault.name == name)
}

pub(crate) fn snapshot(cluster: &mut Cluster, host: HostId) {
    cluster.host_mut(host).on_replicas(async |replica: Replica| replica.take_snapshot().await);
}

fn keep_snapshotting(cluster: &mut Cluster, host: HostId, _: i64) {
    let is_wanted = cluster.host(host).is_snapshotting.clone();
    is_wanted.store(true, Relaxed);
    cluster.host_mut(host).on_replicas(|replica| {
        let is_wanted = is_wanted.clone();
        async move {
            while is_wanted.load(Relaxed) {
                replica.take_snapshot().await;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        }
    });
}

/// Has `host` give the groups that it leads to the node with that number.
pub(crate) fn hand_over(cluster: &mut Cluster, host: HostId, successor: i64) {
    cluster.host_mut(host).on_replicas(|replica| async move {
        let successor = replica.voters().into_iter().find(|id| i64::from(id.node.0) == successor);
        if let Some(successor) = successor.filter(|id| *id != replica.id() && replica.is_elected())
        {
            replica.hand_over(successor).await;
        }
    });
}

fn disable(cluster: &mut Cluster, host: HostId) -> &mut Host {
    let host = cluster.host_mut(host);
    host.is_enabled = false;
    host
}

fn enable(cluster: &mut Cluster, host: HostId) {
    cluster.host_mut(host).is_enabled = true;
}

fn plan(cluster: &mut Cluster, host: HostId, after: i64, mishap: Mishap) {
    cluster.host_mut(host).drive.plan(Some((after as u64, mishap)));
}

fn unplan(cluster: &mut Cluster, host: HostId) {
    cluster.host_mut(host).drive.plan(None);
}

fn sever(cluster: &Cluster, is_cut: impl Fn(HostId, HostId) -> bool) {
    for from in cluster.shape.hosts() {
        let targets = cluster.shape.hosts().filter(|to| *to != from && is_cut(from, *to));
        targets.for_each(|to| cluster.wires.links().cut(from, to));
    }
}

fn isolate(cluster: &Cluster, host: HostId) {
    sever(cluster, |from, to| from == host || to == host);
}

fn drift(cluster: &mut Cluster, host: HostId, amount: i64) {
    let limit = if cluster.shape.reads == ReadMode::Lease { LEASE_DRIFT } else { i64::MAX };
    let rate = TRUE_RATE.saturating_add_signed(amount.clamp(-limit, limit));
    cluster.host_mut(host).clock_rate = rate;
}

fn mend(cluster: &mut Cluster, host: HostId) {
    cluster.wires.links().mend(host);
}

fn damage(cluster: &mut Cluster, host: HostId, harm: fn(&Drive)) {
    if cluster.has_formed && cluster.can_lose_data() && cluster.host(host).is_member() {
        cluster.tally.add("disks harmed", 1);
        let host = cluster.host_mut(host);
        host.integrity = Integrity::Unnoticed;
        harm(&host.drive);
    }
}

/// A start reads everything, so it finds damage that the running process has not.
fn notice(cluster: &mut Cluster, host: HostId) {
    let host = cluster.host_mut(host);
    if host.integrity == Integrity::Unnoticed {
        host.crash();
    }
}

fn wipe(cluster: &mut Cluster, host: HostId, _: i64) {
    if cluster.can_lose_data() && cluster.host(host).is_member() {
        cluster.tally.add("disks harmed", 1);
        let host = disable(cluster, host);
        host.cut_power();
        host.drive.wipe();
        host.integrity = Integrity::Replacing;
    }
}
