//! The clients of a seeded run, and the history of what they were told.
//!
//! No request is ever sent twice. Some clients follow redirects; others keep reading from one node
//! without waiting for it, so that a paused or cut-off leader is asked about newer writes.
//! One client listens on each node. To the checker, hearing of a write is reading it.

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
use crate::request::{Request, words};
use crate::tally::Tally;
use crate::workload::{NOTE_CHANNELS, NOTE_VALUE, NOTIFICATIONS, Source, WORKLOADS};

/// Longer than a node holds a request.
const REPLY_TIMEOUT: Duration = Duration::from_millis(2500);
const CONNECT_TIMEOUT: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_millis(30);
const SPARE_CONNECTIONS: usize = 4;
/// Past this, no set or sorted set is packed.
const LARGE_LEN: i64 = 129;
const MAX_THINK_MS: u64 = 80;
const MAX_PRELUDE_GAP_MS: u64 = 500;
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
    /// Where to ask for a slot, and for those that follow it.
    routes: BTreeMap<Slot, HostId>,
    idle: BTreeMap<HostId, Vec<Connection>>,
    /// For each first group, a read of the last acknowledged write, and that write's time.
    written: BTreeMap<usize, (Request, u64)>,
    /// A read of each key that was used.
    readers: BTreeMap<String, Request>,
    is_stopping: bool,
}

impl Traffic {
    pub fn new(cluster: &Cluster) -> Arc<Self> {
        let (history, routes, idle, written, readers, events, is_stopping) = Default::default();
        let source = Source::new(&cluster.shape);
        let state = State { history, events, source, routes, idle, written, readers, is_stopping };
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
        let mut listeners = JoinSet::new();
        self.shape.hosts().for_each(|host| _ = listeners.spawn(self.clone().listen(host)));
        let traffic = self.clone();
        listeners.spawn(async move {
            traffic.insist(&[Request::unchecked("any", NOTIFICATIONS, "PING")]).await;
        });
        tasks.join_all().await;
    }

    pub fn stop(&self) {
        self.state.lock().is_stopping = true;
    }

    /// Has every group take a write, and then reads every key and empties every queue. Waits for as
    /// long as that takes.
    pub async fn audit(self: Arc<Self>) {
        let audit_group = async |group: usize| {
            let mut keys = (0..).map(|number| format!("progress{number}"));
            let key = keys.find(|key| self.group_of(key) == group).expect("every group has keys");
            self.insist(&[Request::new(&key, Call::Increment(1))]).await;
            let mut readers: Vec<_> = self.state.lock().readers.values().cloned().collect();
            readers.retain(|reader| self.group_of(&reader.key) == group);
            let (pops, reads): (Vec<_>, Vec<_>) =
                readers.into_iter().partition(Request::is_on_queue);
            let mut by_slot = BTreeMap::<_, Vec<_>>::new();
            reads.into_iter().for_each(|read| by_slot.entry(read.slot()).or_default().push(read));
            for reads in by_slot.values() {
                self.insist(reads).await;
            }
            for pop in pops {
                while self.insist(std::slice::from_ref(&pop)).await != [Reply::Nil] {}
            }
        };
        join_all((0..self.shape.groups.into()).map(audit_group)).await;
    }

    pub fn take_history(&self) -> Vec<Operation> {
        std::mem::take(&mut self.state.lock().history)
    }

    async fn insist(&self, requests: &[Request]) -> Vec<Reply> {
        loop {
            match self.exchange(self.route(requests[0].slot()), requests).await {
                Some(replies) => return replies,
                None => sleep(RETRY_DELAY).await,
            }
        }
    }

    /// A client that tires of waiting leaves its request open, and tries another node.
    async fn work(self: Arc<Self>) {
        let mut open = JoinSet::new();
        while !self.state.lock().is_stopping {
            let workload = crate::pick(WORKLOADS, |workload| workload.weight);
            let requests = (workload.draw)(&mut self.state.lock().source);
            let (traffic, host) = (self.clone(), self.route(requests[0].slot()));
            let (done, is_done) = tokio::sync::oneshot::channel();
            open.spawn(async move { _ = done.send(traffic.exchange(host, &requests).await) });
            if timeout(Duration::from_millis(fastrand::u64(100..500)), is_done).await.is_err() {
                self.state.lock().routes.retain(|_, route| *route != host);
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
            let written = self.state.lock().written.clone().into_iter();
            let newer = written.filter(|(group, (_, at))| asked.insert(*group, *at) != Some(*at));
            let reads: Vec<_> = newer.map(|(_, (read, _))| read).collect();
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

    async fn listen(self: Arc<Self>, host: HostId) {
        loop {
            if let Some(mut connection) = self.dial(host).await {
                let (subscribe, mut heard) =
                    (words(&format!("SUBSCRIBE {NOTE_CHANNELS}")), BTreeSet::new());
                _ = connection.send([&subscribe[..]].into_iter()).await;
                // A node that lost power says nothing until it is spoken to.
                while let Ok(Ok(frame)) = timeout(REPLY_TIMEOUT, connection.receive()).await {
                    let Frame::Array(parts) = frame else { panic!("a listener got {frame:?}") };
                    if let [_, _, Frame::Bulk(key)] = &parts[..] {
                        assert!(heard.insert(key.clone()), "{host} told of {key} twice");
                        self.record_hearing(key);
                    }
                }
            }
            sleep(RETRY_DELAY).await;
        }
    }

    fn record_hearing(&self, key: &str) {
        self.tally.add("messages heard", 1);
        let at = self.next_event();
        let outcome = Outcome::Returned { at, reply: Reply::Value(NOTE_VALUE.to_owned()) };
        let (client, key) = (at as u32, key.to_owned());
        let read = Operation { client, key, call: Call::Get, started: 0, outcome };
        self.state.lock().history.push(read);
    }

    /// The group that had the key when the cluster was new.
    fn group_of(&self, key: &str) -> usize {
        // The inverse of the even split that a new cluster makes.
        ((Slot::of(key.as_bytes()).index() + 1) * usize::from(self.shape.groups) - 1) / Slot::COUNT
    }

    fn route(&self, slot: Slot) -> HostId {
        let routes = &mut self.state.lock().routes;
        let nearest = routes.range(..=slot).next_back().map(|(_, host)| *host);
        let any = || HostId(fastrand::usize(1..=self.shape.hosts().len()));
        *routes.entry(slot).or_insert_with(|| nearest.unwrap_or_else(any))
    }

    /// Sends a pipeline once, and gives the replies if all of it took effect.
    async fn exchange(&self, host: HostId, requests: &[Request]) -> Option<Vec<Reply>> {
        let Some(mut connection) = self.connect(host).await else {
            self.state.lock().routes.retain(|_, route| *route != host);
            return None;
        };
        let started = self.next_event();
        let mut answers = Vec::new();
        let talk = async {
            let (prelude, mut frames) = (&requests[0].prelude, Vec::new());
            if !prelude.is_empty() {
                connection.send(prelude.iter().map(Vec::as_slice)).await?;
                for _ in prelude {
                    frames.push(connection.receive().await?);
                }
                sleep(Duration::from_millis(fastrand::u64(..MAX_PRELUDE_GAP_MS))).await;
            }
            connection.send(requests.iter().flat_map(|it| &it.commands).map(Vec::as_slice)).await?;
            for request in requests {
                for _ in &request.commands {
                    frames.push(connection.receive().await?);
                }
                answers.push((std::mem::take(&mut frames), self.next_event()));
            }
            std::io::Result::Ok(())
        };
        match timeout(REPLY_TIMEOUT, talk).await {
            Ok(Ok(())) => self.state.lock().idle.entry(host).or_default().push(connection),
            _ => _ = self.state.lock().idle.remove(&host),
        }
        let mut answers = answers.into_iter();
        let replies =
            requests.iter().map(|request| self.record(host, request, started, answers.next()));
        replies.collect::<Vec<_>>().into_iter().collect()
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

    /// Gives the reply if the request took effect.
    fn record(
        &self,
        host: HostId,
        request: &Request,
        started: u64,
        answer: Option<(Vec<Frame>, u64)>,
    ) -> Option<Reply> {
        let (frames, at) = answer.unwrap_or((vec![Frame::Error("UNCERTAIN".to_owned())], 0));
        let (outcome, is_read) = (request.outcome(&frames, at), request.is_read());
        let is_answered = matches!(outcome, Outcome::Returned { .. });
        let (asked, told) = (&request.commands, &frames);
        tracing::debug!(
            started,
            at,
            "{:.100} -> {:.100}",
            format!("{asked:?}"),
            format!("{told:?}")
        );
        let name = match (&outcome, is_read) {
            (Outcome::Returned { .. }, true) => "reads answered",
            (Outcome::Returned { .. }, false) => "writes acknowledged",
            (Outcome::Unknown, false) => "writes of unknown outcome",
            (Outcome::NotApplied, false) => "writes not applied",
            (_, true) => "reads not answered",
        };
        self.tally.add(name, 1);
        if is_read
            && request.calls.is_empty()
            && matches!(frames[..], [Frame::Integer(LARGE_LEN..)])
        {
            self.tally.add("large collections", 1);
        }

        let (mut state, group) = (self.state.lock(), self.group_of(&request.key));
        if let Some(leader) = frames.iter().find_map(Frame::moved_to) {
            state.routes.insert(request.slot(), leader);
        } else if !is_answered {
            state.routes.retain(|_, route| *route != host);
        } else if !is_read && !request.is_on_queue() && !request.calls.is_empty() {
            state.written.insert(group, (request.reader(), at));
        }
        if !request.calls.is_empty() || !state.readers.contains_key(&request.key) {
            state.readers.insert(request.key.clone(), request.reader());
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
        if let Outcome::Returned { reply, .. } = outcome { Some(reply) } else { None }
    }
}
