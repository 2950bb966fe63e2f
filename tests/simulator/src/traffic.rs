//! The clients of a seeded run, and the history of what they were told.
//!
//! No request is ever sent twice. Some clients follow redirects; others keep reading from one node
//! without waiting for it, so that a paused or cut-off leader is asked about newer writes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use quorate_checker::{Call, Operation, Outcome, Reply};
use quorate_keyspace::Slot;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::{Connection, Frame};
use crate::cluster::{Cluster, Shape};
use crate::host::HostId;
use crate::network::Interface;
use crate::tally::Tally;
use crate::workload::{Request, Source, WORKLOADS};

/// Longer than a node holds a request.
const REPLY_TIMEOUT: Duration = Duration::from_millis(2500);
const CONNECT_TIMEOUT: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_millis(30);
const SPARE_CONNECTIONS: usize = 4;
const MAX_THINK_MS: u64 = 80;
const MAX_WATCH_GAP_MS: u64 = 140;

pub(crate) struct Traffic {
    network: Interface,
    shape: Shape,
    tally: Tally,
    state: Mutex<State>,
}

struct State {
    history: Vec<Operation>,
    /// The history's clock. It counts events, so that no two are at the same time.
    events: u64,
    source: Source,
    routes: BTreeMap<usize, HostId>,
    idle: BTreeMap<HostId, Vec<Connection>>,
    /// For each group, the key and time of the last acknowledged write.
    written: BTreeMap<usize, (String, u64)>,
    is_stopping: bool,
}

impl Traffic {
    pub fn new(cluster: &Cluster) -> Arc<Self> {
        let (history, routes, idle, written) = Default::default();
        let source = Source::new(cluster.shape.fragment_bytes);
        let state = State { history, events: 0, source, routes, idle, written, is_stopping: false };
        Arc::new(Self {
            network: cluster.wires.interface(HostId::CLIENTS),
            shape: cluster.shape.clone(),
            tally: cluster.tally.clone(),
            state: Mutex::new(state),
        })
    }

    /// Returns once every request made before [`Self::stop`] has an outcome.
    pub async fn run(self: Arc<Self>, clients: usize) {
        let mut tasks = JoinSet::new();
        (0..clients).for_each(|_| _ = tasks.spawn(self.clone().work()));
        self.shape.hosts().for_each(|host| _ = tasks.spawn(self.clone().watch(host)));
        tasks.join_all().await;
    }

    pub fn stop(&self) {
        self.state.lock().is_stopping = true;
    }

    /// Has every group take a write, and then reads every key. Waits for as long as that takes.
    pub async fn audit(self: Arc<Self>) {
        let mut keys_by_group = BTreeMap::<usize, BTreeSet<String>>::new();
        for Operation { key, .. } in &self.state.lock().history {
            keys_by_group.entry(self.group_of(key)).or_default().insert(key.clone());
        }
        let audit_group = async |group: usize| {
            let mut keys = (0..).map(|number| format!("progress{number}"));
            let key = keys.find(|key| self.group_of(key) == group).expect("every group has keys");
            self.insist(&[Request::new(&key, Call::Increment(1))]).await;
            let keys = keys_by_group.get(&group).into_iter().flatten().chain([&key]);
            self.insist(&keys.map(|key| Request::new(key, Call::Get)).collect::<Vec<_>>()).await;
        };
        join_all((0..self.shape.groups.into()).map(audit_group)).await;
    }

    pub fn take_history(&self) -> Vec<Operation> {
        std::mem::take(&mut self.state.lock().history)
    }

    async fn insist(&self, requests: &[Request]) {
        while !self.exchange(self.route(requests[0].key()), requests).await {
            sleep(RETRY_DELAY).await;
        }
    }

    /// A client that tires of waiting leaves its request open, and tries another node.
    async fn work(self: Arc<Self>) {
        let mut open = JoinSet::new();
        while !self.state.lock().is_stopping {
            let workload = crate::pick(WORKLOADS, |workload| workload.weight);
            let requests = (workload.draw)(&mut self.state.lock().source);
            let group = self.group_of(requests[0].key());
            let (traffic, host) = (self.clone(), self.route(requests[0].key()));
            let (done, is_done) = tokio::sync::oneshot::channel();
            open.spawn(async move { _ = done.send(traffic.exchange(host, &requests).await) });
            if timeout(Duration::from_millis(fastrand::u64(100..500)), is_done).await.is_err() {
                self.state.lock().routes.remove(&group);
            }
            sleep(Duration::from_millis(fastrand::u64(..MAX_THINK_MS))).await;
        }
        open.join_all().await;
    }

    async fn watch(self: Arc<Self>, host: HostId) {
        let (mut open, mut asked) = (JoinSet::new(), BTreeMap::new());
        let mut spares = Vec::new();
        while !self.state.lock().is_stopping {
            // A node that wakes reads from connections that it had, before it accepts new ones.
            if open.is_empty() && spares.len() < SPARE_CONNECTIONS {
                let more = (spares.len()..SPARE_CONNECTIONS).map(|_| self.dial(host));
                spares.extend(join_all(more).await.into_iter().flatten());
            }
            let written = self.state.lock().written.clone();
            let newer = written.iter().filter(|(group, write)| asked.get(*group) != Some(*write));
            let reads: Vec<_> = newer.map(|(_, (key, _))| Request::new(key, Call::Get)).collect();
            asked = written;
            if !reads.is_empty() {
                let traffic = self.clone();
                let spare = if open.is_empty() { None } else { spares.pop() };
                self.state.lock().idle.entry(host).or_default().extend(spare);
                open.spawn(async move { traffic.exchange(host, &reads).await });
            }
            // Many reads that are open at once would be slow to check.
            let gap_ms = fastrand::u64(1..MAX_WATCH_GAP_MS) * open.len().max(1) as u64;
            sleep(Duration::from_millis(gap_ms)).await;
            while open.try_join_next().is_some() {}
        }
        open.join_all().await;
    }

    fn group_of(&self, key: &str) -> usize {
        // The inverse of the even split that a new cluster makes.
        ((Slot::of(key.as_bytes()).index() + 1) * usize::from(self.shape.groups) - 1) / Slot::COUNT
    }

    fn route(&self, key: &str) -> HostId {
        let any = || HostId(fastrand::usize(1..=self.shape.nodes));
        *self.state.lock().routes.entry(self.group_of(key)).or_insert_with(any)
    }

    /// Sends a pipeline once, and gives whether all of it took effect.
    async fn exchange(&self, host: HostId, requests: &[Request]) -> bool {
        let Some(mut connection) = self.connect(host).await else {
            self.state.lock().routes.retain(|_, route| *route != host);
            return false;
        };
        let started = self.next_event();
        let mut frames = Vec::new();
        let talk = async {
            connection.send(requests.iter().map(|request| &request.words[..])).await?;
            for _ in requests {
                frames.push((connection.receive().await?, self.next_event()));
            }
            std::io::Result::Ok(())
        };
        match timeout(REPLY_TIMEOUT, talk).await {
            Ok(Ok(())) => self.state.lock().idle.entry(host).or_default().push(connection),
            _ => _ = self.state.lock().idle.remove(&host),
        }
        let mut frames = frames.into_iter();
        let results = requests.iter().map(|request| self.record(request, started, frames.next()));
        results.filter(|is_answered| !is_answered).count() == 0
    }

    async fn connect(&self, host: HostId) -> Option<Connection> {
        let idle = || self.state.lock().idle.entry(host).or_default().pop();
        if let Some(connection) = std::iter::from_fn(idle).find_map(Connection::unless_closed) {
            return Some(connection);
        }
        self.dial(host).await
    }

    async fn dial(&self, host: HostId) -> Option<Connection> {
        timeout(CONNECT_TIMEOUT, Connection::open(&self.network, host)).await.ok()?.ok()
    }

    fn next_event(&self) -> u64 {
        let mut state = self.state.lock();
        state.events += 1;
        state.events
    }

    /// Gives whether the request took effect.
    fn record(&self, request: &Request, started: u64, answer: Option<(Frame, u64)>) -> bool {
        let (frame, at) = answer.unwrap_or((Frame::Error("UNCERTAIN".to_owned()), 0));
        let outcome = outcome_of(request, &frame, at);
        let is_read = request.calls[0].1 == Call::Get;
        let is_answered = matches!(outcome, Outcome::Returned { .. });
        tracing::debug!(
            started,
            at,
            "{:.60} -> {:.60}",
            request.words.join(" "),
            frame.to_string()
        );
        let name = match (&outcome, is_read) {
            (Outcome::Returned { .. }, true) => "reads answered",
            (Outcome::Returned { .. }, false) => "writes acknowledged",
            (Outcome::Unknown, false) => "writes of unknown outcome",
            (Outcome::NotApplied, false) => "writes not applied",
            (_, true) => "reads not answered",
        };
        self.tally.add(name, 1);

        let (mut state, group) = (self.state.lock(), self.group_of(request.key()));
        if let Some(leader) = frame.moved_to() {
            state.routes.insert(group, leader);
        } else if !is_answered {
            state.routes.remove(&group);
        } else if !is_read {
            state.written.insert(group, (request.key().to_owned(), at));
        }
        for (key, call) in request.calls.iter().filter(|_| is_answered || !is_read) {
            // A pipeline is one client to the checker, which holds it to its order.
            let (client, key) = (started as u32, key.clone());
            let operation =
                Operation { client, key, call: call.clone(), started, outcome: outcome.clone() };
            if request.expires {
                let expiry = Operation { call: Call::Delete, ..operation.clone() };
                state.history.push(Operation { outcome: Outcome::Unknown, ..expiry });
            }
            state.history.push(operation);
        }
        is_answered
    }
}

/// # Panics
/// If no correct server could have answered so.
fn outcome_of(request: &Request, frame: &Frame, at: u64) -> Outcome {
    let reply = match (frame, frame.error_code()) {
        (_, Some("MOVED" | "TRYAGAIN" | "CLUSTERDOWN" | "NOSPACE")) => return Outcome::NotApplied,
        (_, Some("UNCERTAIN")) => return Outcome::Unknown,
        (Frame::Status(status), _) if status == "OK" => Reply::Ok,
        (Frame::Nil, _) => Reply::Nil,
        (Frame::Integer(number), _) => Reply::Integer(*number),
        (Frame::Bulk(value), _) => Reply::Value(value.clone()),
        (Frame::Array(values), _)
            if values.len() == request.calls.len() && values.is_sorted_by(PartialEq::eq) =>
        {
            return outcome_of(request, &values[0], at);
        }
        _ => panic!("{:?} was answered with {frame:?}", request.words),
    };
    Outcome::Returned { at, reply }
}
