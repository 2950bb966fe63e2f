//! Hosts, clients and the network between them, moved forward a millisecond at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use quorate_cluster::{CATALOG, Catalog, Node, Seeds, Settings};
use quorate_replication::{LeadershipId, ReadMode, Replica, ReplicaStatus};
use quorate_storage::GroupId;

use crate::clock::{self, now_ms};
use crate::fault::FAULTS;
use crate::host::{Host, HostId, Integrity, TRUE_RATE};
use crate::network::Wires;
use crate::ownership::{Owners, Waves, are_slots_in_place};
use crate::process::{Pending, Process};
use crate::tally::Tally;

/// How long anything that must happen may take.
const PATIENCE_MS: u64 = 30_000;
/// How often conditions are looked at.
const LOOK_MS: u64 = 10;
/// How often the slots' owners are checked, while slots may move.
const OWNERS_LOOK_MS: u64 = 40;
/// Healing sets every wall clock this far ahead, past any short deadline.
const HEALED_OFFSET_MS: i64 = 600_000;

#[derive(Clone, Debug)]
pub(crate) struct Shape {
    /// The founders.
    pub nodes: usize,
    /// Further hosts, which may join.
    pub spares: usize,
    pub groups: u16,
    pub replicas: usize,
    pub reads: ReadMode,
    pub fragment_bytes: usize,
    pub log_budget_bytes: u64,
    pub stream_cache_bytes: Option<u64>,
    pub rebuild_after: Option<Duration>,
}

impl Shape {
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = HostId> + use<> {
        (1..self.nodes + self.spares + 1).map(HostId)
    }

    fn settings(&self, host: HostId) -> Settings {
        let founders = self.hosts().take(self.nodes).map(|host| host.addresses().client);
        let seeds = match (self.nodes, host) {
            (1, HostId(1)) => Seeds::Alone,
            (1, _) => Seeds::Join(founders.collect()),
            // A spare is given every founder too, since any one may be removed.
            _ => Seeds::Bootstrap(founders.collect()),
        };
        let usual = Settings::new(host.addresses(), seeds);
        Settings {
            groups: Some(self.groups),
            replicas: self.replicas,
            reads: self.reads,
            fragment_bytes: self.fragment_bytes,
            log_budget_bytes: self.log_budget_bytes,
            stream_cache_bytes: self.stream_cache_bytes.unwrap_or(usual.stream_cache_bytes),
            rebuild_after: self.rebuild_after,
            ..usual
        }
    }
}

pub(crate) struct Cluster {
    pub shape: Shape,
    pub hosts: Vec<Host>,
    pub wires: Wires,
    pub clients: Process,
    pub tally: Tally,
    /// Whether every replica has been a voter at one moment.
    pub has_formed: bool,
    /// `None` until slots may move.
    pub waves: Option<Waves>,
    /// The host whose removal has been asked for.
    pub leaver: Option<HostId>,
    owners: Owners,
    /// Of any catalog so far.
    newest_version: u64,
    leaderships: BTreeSet<(GroupId, LeadershipId)>,
}

impl Cluster {
    pub fn new(shape: Shape) -> Self {
        clock::set_ms(0);
        let (wires, tally) = (Wires::default(), Tally::default());
        let host = |id| Host::new(id, shape.settings(id), wires.clone(), tally.clone());
        let mut hosts: Vec<_> = shape.hosts().map(host).collect();
        hosts[..shape.nodes].iter_mut().for_each(Host::join);
        let (waves, leaver, owners, newest_version) = Default::default();
        let (clients, leaderships) = (Process::new(), BTreeSet::new());
        Self {
            shape,
            hosts,
            wires,
            clients,
            tally,
            has_formed: false,
            waves,
            leaver,
            owners,
            newest_version,
            leaderships,
        }
    }

    pub fn host(&self, id: HostId) -> &Host {
        &self.hosts[id.0 - 1]
    }

    pub fn host_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.hosts[id.0 - 1]
    }

    pub fn members(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.is_member())
    }

    pub fn any_host(&self) -> HostId {
        let members: Vec<_> = self.members().map(|host| host.id).collect();
        fastrand::choice(members).expect("a cluster has a member")
    }

    /// The newest that any process knows.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        newest_catalog(&self.hosts)
    }

    /// The leader of the latest wave's `source` or `target`, or of the `catalog`.
    pub fn party(&self, name: &str) -> Option<HostId> {
        let group = match name {
            "source" => self.waves.as_ref()?.source?,
            "target" => self.waves.as_ref()?.target?,
            "catalog" => CATALOG,
            _ => return None,
        };
        self.leaders(group).pop()
    }

    pub fn run_for(&mut self, duration_ms: u64) -> Result<()> {
        (0..duration_ms).try_for_each(|_| self.tick())
    }

    pub fn run_until(&mut self, goal: &str, mut is_met: impl FnMut(&Self) -> bool) -> Result<()> {
        let deadline_ms = now_ms() + PATIENCE_MS;
        while !is_met(self) {
            ensure!(now_ms() < deadline_ms, "waited in vain for {goal}\n{}", self.describe());
            self.run_for(LOOK_MS)?;
        }
        Ok(())
    }

    /// Stops in the millisecond in which a leader takes that step.
    pub fn run_until_step(&mut self, step: &str) -> Result<()> {
        for _ in 0..PATIENCE_MS {
            if self.waves.get_or_insert_default().steps.contains(&step) {
                return Ok(());
            }
            self.tick()?;
        }
        bail!("no wave was ever {step}\n{}", self.describe())
    }

    pub fn finish<T>(&mut self, goal: &str, task: Pending<T>) -> Result<T> {
        self.run_until(goal, |_| task.is_finished())?;
        task.result().with_context(|| format!("a process ended while waiting for {goal}"))
    }

    /// The hosts that believe that they serve `group`.
    pub fn leaders(&self, group: GroupId) -> Vec<HostId> {
        let serves =
            |host: &&Host| host.inspect(|node| node.replica(group)?.serving()).flatten().is_some();
        self.hosts.iter().filter(serves).map(|host| host.id).collect()
    }

    /// Whether one more host's data can go without leaving a group short of a majority.
    pub fn can_lose_data(&self) -> bool {
        // A removal leaves fewer copies if too few nodes are up when it is planned.
        let has_left_three_copies = |leaver| {
            let has_three = |it: Arc<Catalog>| it.groups.values().all(|it| it.nodes.len() >= 3);
            !self.host(leaver).is_member() && self.latest_catalog().is_some_and(has_three)
        };
        self.shape.nodes >= 3
            && self.has_all_data()
            && self.leaver.is_none_or(has_left_three_copies)
    }

    pub fn has_all_data(&self) -> bool {
        self.hosts.iter().all(|host| host.integrity == Integrity::Whole)
    }

    /// Gives `None` while the processes that knew of the latest version are down.
    fn latest_catalog(&self) -> Option<Arc<Catalog>> {
        self.catalog().filter(|it| it.version >= self.newest_version)
    }

    /// Ends every fault, and waits until every replica votes and every group serves.
    pub fn heal(&mut self) -> Result<()> {
        tracing::info!("healing");
        for host in self.shape.hosts() {
            FAULTS.iter().for_each(|fault| (fault.end)(self, host));
        }
        self.settle()
    }

    /// Waits until no operation runs, each slot has one owner, and removed nodes have left.
    pub fn come_to_rest(&mut self) -> Result<()> {
        let mut is_in_place = Ok(false);
        self.run_until("operations to end, and each slot to have one owner", |cluster| {
            let Some(catalog) = cluster.catalog() else { return false };
            let is_idle = |node: &Node| {
                node.catalog().is_some_and(|it| it.version == catalog.version)
                    && node.are_slots_settled(&catalog)
            };
            if catalog.running().is_none()
                && cluster.members().all(|host| host.inspect(is_idle) == Some(true))
                && cluster.is_whole()
            {
                is_in_place = are_slots_in_place(&cluster.hosts, &catalog);
            }
            !matches!(is_in_place, Ok(false))
        })?;
        is_in_place.map(drop)
    }

    pub fn pass_deadlines(&self) {
        self.hosts.iter().for_each(|it| it.wall_clock.offset_ms.store(HEALED_OFFSET_MS, Relaxed));
    }

    /// Checks that the replicas of each group agree, and that a power cut changes nothing.
    /// No client may be writing.
    pub fn check_replicas(&mut self) -> Result<()> {
        self.come_to_rest()?;
        let before = self.digests()?;
        self.hosts.iter_mut().for_each(Host::cut_power);
        self.settle()?;
        let after = self.digests()?;
        ensure!(before == after, "a restart changed the digests from {before:x?} to {after:x?}");
        self.hosts.iter_mut().for_each(Host::crash);
        Ok(())
    }

    pub fn settle(&mut self) -> Result<()> {
        self.run_until("the cluster to be whole and serving", Self::is_whole)
    }

    fn is_whole(&self) -> bool {
        let is_ready = |host: &Host| host.inspect(Node::is_ready) == Some(true);
        self.members().all(is_ready) && self.are_members_whole()
    }

    fn tick(&mut self) -> Result<()> {
        clock::set_ms(now_ms() + 1);
        self.wires.links().deliver(|host| match host {
            HostId::CLIENTS => self.clients.has_input = true,
            HostId(number) => self.hosts[number - 1].note_input(),
        });
        self.hosts.iter_mut().try_for_each(Host::tick)?;
        if self.clients.is_due() {
            self.clients.step(TRUE_RATE, || true);
        }
        ensure!(!crate::has_panicked(), "a task panicked");
        if now_ms().is_multiple_of(LOOK_MS) {
            self.observe();
        }
        self.watch_slots();
        Ok(())
    }

    fn watch_slots(&mut self) {
        let Some(waves) = &mut self.waves else { return };
        waves.look(&self.hosts, |slot| {
            let catalog = newest_catalog(&self.hosts)?;
            catalog.groups.iter().find(|(_, it)| it.slot_set().contains(slot)).map(|(id, _)| *id)
        });
        for step in &waves.steps {
            tracing::info!("a wave is {step}");
            self.tally.add(step, 1);
        }
        if now_ms().is_multiple_of(OWNERS_LOOK_MS) {
            for host in self.hosts.iter_mut().filter(|host| !host.is_paused) {
                host.on_replicas(|replica| self.owners.clone().check(replica));
            }
        }
    }

    /// A removed node stops by itself, unless it has lost the file that says who it is.
    fn retire_harmed_hosts(&mut self) {
        let Some(catalog) = self.latest_catalog() else { return };
        self.newest_version = catalog.version;
        for host in self.hosts.iter_mut().filter(|host| host.is_member()) {
            let is_listed = host.id.node_in(&catalog).is_some();
            host.was_listed |= is_listed;
            if host.was_listed && !is_listed && host.integrity != Integrity::Whole {
                host.retire();
            }
        }
    }

    fn observe(&mut self) {
        if self.waves.is_some() {
            self.retire_harmed_hosts();
        }
        for replica in self.replicas() {
            if let Some(leadership) = replica.serving()
                && self.leaderships.insert((replica.group(), leadership.id()))
            {
                self.tally.add("elections", 1);
            }
        }
        let is_replacing = self.hosts.iter().any(|host| host.integrity == Integrity::Replacing);
        if (is_replacing || !self.has_formed) && self.are_members_whole() {
            self.has_formed = true;
            for host in self.hosts.iter_mut().filter(|it| it.integrity == Integrity::Replacing) {
                host.integrity = Integrity::Whole;
            }
        }
    }

    fn replicas(&self) -> Vec<Replica> {
        let of_host = |host: &Host| host.inspect(|it| it.replicas().collect::<Vec<_>>());
        self.hosts.iter().filter_map(of_host).flatten().collect()
    }

    /// Whether all hosts run, and each replica has on disk that its group's voters are just those.
    fn are_members_whole(&self) -> bool {
        let is_synced =
            |node: &Node| node.environment().is_some_and(|it| it.wal.queued_bytes() == 0);
        self.members().all(|host| host.inspect(is_synced) == Some(true)) && {
            let replicas = self.replicas();
            replicas.iter().all(|replica| {
                let peers = replicas.iter().filter(|peer| peer.group() == replica.group());
                peers.map(Replica::id).eq(replica.voters())
            })
        }
    }

    /// Waits for the replicas of each group to stand at one entry, and gives their common digest.
    fn digests(&mut self) -> Result<BTreeMap<GroupId, u64>> {
        let deadline_ms = now_ms() + PATIENCE_MS;
        while now_ms() < deadline_ms {
            self.run_until("the replicas to apply the same entries", |cluster| {
                let positions: BTreeSet<_> =
                    cluster.replicas().iter().map(|it| (it.group(), it.applied())).collect();
                cluster.catalog().is_some_and(|catalog| positions.len() == catalog.groups.len())
            })?;
            if let Some(digests) = self.compare_digests()? {
                return Ok(digests);
            }
            self.settle()?;
        }
        bail!("the replicas never stood still\n{}", self.describe())
    }

    /// Gives `None` if a replica moved or was missing.
    fn compare_digests(&mut self) -> Result<Option<BTreeMap<GroupId, u64>>> {
        let digest = async |replica: Replica| Some((replica.group(), replica.digest().await?));
        let tasks: Vec<_> = self.hosts.iter_mut().flat_map(|it| it.on_replicas(digest)).collect();
        self.run_until("digests", |_| tasks.iter().all(Pending::is_finished))?;
        let found: Vec<_> = tasks.into_iter().filter_map(|task| task.result()?).collect();

        let mut digests = BTreeMap::new();
        for &(group, (applied, digest)) in &found {
            let first = *digests.entry((group, applied)).or_insert(digest);
            ensure!(first == digest, "replicas of group {group} differ after {applied} entries");
        }
        let catalogs = self.hosts.iter().filter_map(|host| host.inspect(Node::catalog)?);
        let catalogs: Vec<_> = catalogs.collect();
        ensure!(catalogs.is_sorted_by(|a, b| a.cluster == b.cluster), "there are two clusters");
        let placed = |it: &Catalog| it.groups.values().map(|it| it.nodes.len()).sum::<usize>();
        let is_complete = catalogs.first().is_some_and(|catalog| {
            found.len() == placed(catalog) && digests.len() == catalog.groups.len()
        });
        Ok(is_complete.then(|| digests.into_iter().map(|(at, digest)| (at.0, digest)).collect()))
    }

    fn describe(&self) -> String {
        let replica = |it: Replica| {
            let voters: Vec<_> = it.voters().iter().map(ToString::to_string).collect();
            let ReplicaStatus { id, leadership, is_serving, is_caught_up, .. } = it.status();
            let (group, applied) = (it.group(), it.applied());
            let leader = leadership.map(|leadership| leadership.to_string());
            format!(
                "  group {group}: replica {id}, applied {applied}, voters {voters:?}, \
                 leader {leader:?}, serving {is_serving}, caught up {is_caught_up}\n"
            )
        };
        let host = |host: &Host| {
            let replicas = host.inspect(|node| node.replicas().map(replica).collect::<String>());
            let complaint = host.last_complaint.as_deref().unwrap_or("no complaint");
            format!("{} ({complaint})\n{}", host.id, replicas.unwrap_or("  down\n".to_owned()))
        };
        let operation =
            self.members().find_map(|it| it.inspect(Node::operations)?.into_iter().next());
        let operation =
            operation.map(|it| format!("{:?} {:?} {:?}\n", it.goal, it.state, it.cause));
        operation.into_iter().chain(self.members().map(host)).collect()
    }
}

fn newest_catalog(hosts: &[Host]) -> Option<Arc<Catalog>> {
    hosts.iter().filter_map(|host| host.inspect(Node::catalog)?).max_by_key(|it| it.version)
}
