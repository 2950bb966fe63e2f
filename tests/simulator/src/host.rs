//! A machine: its disk and clocks, the node's process, and a supervisor that restarts it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

use anyhow::{Result, ensure};
use quorate_cluster::{Addresses, Catalog, Node, Platform, Settings, StartError, World};
use quorate_replication::{NodeId, Replica};
use quorate_server::{Server, ServerSettings};
use quorate_storage::is_full;
use tokio::sync::Notify;

use crate::clock::now_ms;
use crate::disk::{self, Drive, Mishap};
use crate::network::Wires;
use crate::process::{Pending, Process};
use crate::tally::Tally;

/// A clock that keeps true time, in thousandths.
pub(crate) const TRUE_RATE: u64 = 1000;
const EPOCH_MS: i64 = 1_700_000_000_000;
const RESTART_DELAY_MS: u64 = 150;
const SIGNS_OF_DAMAGE: [&str; 3] = ["damaged", "missing", "not found"];

/// Nodes count from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HostId(pub usize);

impl HostId {
    /// Where all clients run.
    pub const CLIENTS: Self = Self(0);

    /// Reads a name such as `n2`, with or without a port.
    pub fn at(address: &str) -> Option<Self> {
        address.split(':').next()?.strip_prefix('n')?.parse().ok().map(Self)
    }

    pub fn addresses(self) -> Addresses {
        let port = |port| format!("{self}:{port}");
        Addresses { client: port(7000), admin: port(8000), peer: port(17000) }
    }

    pub fn node_in(self, catalog: &Catalog) -> Option<NodeId> {
        let mut members = catalog.members.iter();
        members.find(|(_, it)| Self::at(&it.addresses.client) == Some(self)).map(|(id, _)| *id)
    }
}

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "n{}", self.0)
    }
}

#[derive(Default)]
pub(crate) struct WallClock {
    pub offset_ms: AtomicI64,
}

impl World for WallClock {
    fn now(&self) -> Duration {
        Duration::from_millis((EPOCH_MS + now_ms() as i64 + self.offset_ms.load(Relaxed)) as u64)
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }
}

/// Whether a host's data is all there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Integrity {
    Whole,
    /// It is damaged, and the process has not read it all since.
    Unnoticed,
    Replacing,
}

/// A host's part in the cluster. Only a member runs a process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Spare,
    Member,
    Removed,
}

pub(crate) struct Host {
    pub id: HostId,
    pub standing: Standing,
    /// Whether a catalog has listed it.
    pub was_listed: bool,
    pub drive: Drive,
    pub wall_clock: Arc<WallClock>,
    pub clock_rate: u64,
    pub is_paused: bool,
    /// Whether the supervisor wants a process.
    pub is_enabled: bool,
    pub integrity: Integrity,
    /// Why the last process exited, if it did so by itself.
    pub last_complaint: Option<String>,
    /// Whether its replicas are asked for one snapshot after another.
    pub is_snapshotting: Arc<AtomicBool>,
    settings: Settings,
    wires: Wires,
    tally: Tally,
    slowness_ms: u64,
    restart_at_ms: u64,
    running: Option<Running>,
}

struct Running {
    node: Arc<Node>,
    stop: Arc<Notify>,
    exit: Pending<Result<(), Exit>>,
    process: Process,
}

enum Exit {
    Removed,
    Refused(StartError),
    Failed(String),
}

impl Host {
    pub fn new(id: HostId, settings: Settings, wires: Wires, tally: Tally) -> Self {
        Self {
            id,
            standing: Standing::Spare,
            was_listed: false,
            drive: Drive::default(),
            wall_clock: Arc::default(),
            clock_rate: TRUE_RATE,
            is_paused: false,
            is_enabled: true,
            integrity: Integrity::Whole,
            last_complaint: None,
            is_snapshotting: Arc::default(),
            settings,
            wires,
            tally,
            slowness_ms: 0,
            restart_at_ms: 0,
            running: None,
        }
    }

    pub fn is_spare(&self) -> bool {
        self.standing == Standing::Spare
    }

    pub fn is_member(&self) -> bool {
        self.standing == Standing::Member
    }

    pub fn join(&mut self) {
        self.standing = Standing::Member;
    }

    pub fn retire(&mut self) {
        tracing::info!("{} is retired", self.id);
        (self.standing, self.integrity) = (Standing::Removed, Integrity::Whole);
        self.crash();
    }

    pub fn note_input(&mut self) {
        self.running.iter_mut().for_each(|running| running.process.has_input = true);
    }

    /// Fails if the process exits for a reason that no fault explains.
    pub fn tick(&mut self) -> Result<()> {
        let is_wanted = self.is_enabled && self.is_member();
        if self.running.is_none() && is_wanted && now_ms() >= self.restart_at_ms {
            self.start();
        }
        let Some(running) = self.running.as_mut().filter(|_| !self.is_paused) else {
            return Ok(());
        };
        if !running.process.is_due() {
            return Ok(());
        }
        let _span = tracing::error_span!("on", host = %self.id).entered();
        running.process.step(self.clock_rate, || self.drive.fatal_mishap().is_none());
        match self.drive.fatal_mishap() {
            Some(Mishap::PowerCut) => self.cut_power(),
            Some(_) => self.crash(),
            None if running.exit.is_finished() => {
                if let Some(Err(exit)) = self.end_process() {
                    return self.judge(exit);
                }
            }
            None => {}
        }
        Ok(())
    }

    pub fn crash(&mut self) {
        self.end_process();
    }

    pub fn cut_power(&mut self) {
        self.wires.links().set_power(self.id, false);
        self.end_process();
        self.drive.lose_power();
    }

    pub fn request_stop(&mut self) {
        self.running.iter().for_each(|running| running.stop.notify_one());
        self.note_input();
    }

    pub fn set_slowness(&mut self, slowness_ms: u64) {
        self.slowness_ms = slowness_ms;
        self.running.iter().for_each(|running| running.process.jobs.set_slowness(slowness_ms));
    }

    /// Gives `None` if no process runs.
    pub fn inspect<T>(&self, look: impl FnOnce(&Node) -> T) -> Option<T> {
        self.running.as_ref().map(|running| running.process.enter(|| look(&running.node)))
    }

    /// Starts a task in the node's process, if one runs.
    pub fn on_node<F>(&mut self, task: impl FnOnce(Arc<Node>) -> F) -> Option<Pending<F::Output>>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.running.as_mut().map(|it| it.process.spawn(task(it.node.clone())))
    }

    /// Starts a task in the node's process for each of its replicas.
    pub fn on_replicas<F>(&mut self, task: impl Fn(Replica) -> F) -> Vec<Pending<F::Output>>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let Some(Running { node, process, .. }) = &mut self.running else { return Vec::new() };
        node.replicas().map(|replica| process.spawn(task(replica))).collect()
    }

    /// What the running process has counted, under the names that the tally uses.
    pub fn counters(&self) -> Vec<(&'static str, u64)> {
        let read = |node: &Node| {
            let counters = &node.environment()?.counters;
            Some(vec![
                ("snapshots", counters.snapshots.load(Relaxed)),
                ("installs", counters.snapshots_installed.load(Relaxed)),
                ("rebuilds", counters.rebuilds.load(Relaxed)),
            ])
        };
        self.inspect(read).flatten().unwrap_or_default()
    }

    fn start(&mut self) {
        self.wires.links().set_power(self.id, true);
        if self.integrity == Integrity::Unnoticed {
            self.integrity = Integrity::Replacing;
        }
        let mut process = Process::new();
        process.jobs.set_slowness(self.slowness_ms);
        let platform = Platform {
            disk: Arc::new(self.drive.clone()),
            workers: process.jobs.clone(),
            network: Arc::new(self.wires.interface(self.id)),
            world: self.wall_clock.clone(),
        };
        let Addresses { client, peer, .. } = self.id.addresses();
        let (node, server) = process.enter(|| {
            let node = Node::new(platform, self.settings.clone(), self.wires.listen(peer));
            let clients = self.wires.listen(client);
            (node.clone(), Server::start(node, ServerSettings::default(), clients))
        });
        let stop = Arc::new(Notify::new());
        let exit = process.spawn(serve(node.clone(), server, stop.clone()));
        self.running = Some(Running { node, stop, exit, process });
    }

    fn end_process(&mut self) -> Option<Result<(), Exit>> {
        self.counters().into_iter().for_each(|(name, count)| self.tally.add(name, count));
        let Running { exit, process, .. } = self.running.take()?;
        tracing::info!("the process on {} ends", self.id);
        self.wires.links().close_all(self.id);
        drop(process);
        self.drive.end_process();
        self.is_paused = false;
        self.restart_at_ms = now_ms() + fastrand::u64(1..=RESTART_DELAY_MS);
        exit.result()
    }

    fn judge(&mut self, exit: Exit) -> Result<()> {
        // A node needs room to begin with. Once it runs, it must wait for room.
        let lacks_room = matches!(&exit, Exit::Refused(StartError::Io(error)) if is_full(error));
        let (is_about_damage, complaint) = match exit {
            Exit::Removed | Exit::Refused(StartError::Removed(_)) => {
                self.retire();
                return Ok(());
            }
            Exit::Refused(error) => {
                (matches!(error, StartError::NoHealthyPeers { .. }), error.to_string())
            }
            Exit::Failed(why) => (SIGNS_OF_DAMAGE.iter().any(|sign| why.contains(sign)), why),
        };
        tracing::info!(%complaint, "the node gave up");
        let is_explained = disk::is_injected(&complaint)
            || lacks_room
            || (is_about_damage && self.integrity != Integrity::Whole);
        ensure!(is_explained, "{} stopped, and no fault explains it: {complaint}", self.id);
        self.tally.add("exits", 1);
        self.last_complaint = Some(complaint);
        Ok(())
    }
}

/// The life of a process, as in `quorate serve`.
async fn serve(node: Arc<Node>, server: Arc<Server>, stop: Arc<Notify>) -> Result<(), Exit> {
    let run = async {
        node.start().await.map_err(Exit::Refused)?;
        Err(Exit::Failed(node.failure().await))
    };
    let exit = tokio::select! {
        failed = run => return failed,
        () = node.removal() => Err(Exit::Removed),
        () = stop.notified() => Ok(()),
    };
    server.stop().await;
    exit
}
