//! The command table over one keyspace, with a clock that moves only when a test moves it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use quorate_commands::{
    Client, CommandError, Handler, Host, Registry, Scope, Session, Statistics, Topology, resolve,
};
use quorate_keyspace::{Journal, Keyspace, NodeView, Slot, SlotSet, UnixMillis};
use quorate_resp::{Limits, Reply, Request, RequestBuffer, encode_request};

use crate::{Frame, Server};

const SEED: u64 = 7;

pub struct Local {
    pub host: FakeHost,
    pub session: Session,
    pub keyspace: Keyspace,
    journal: Journal,
    reply: Reply,
}

#[derive(Default)]
pub struct FakeHost {
    pub now_ms: i64,
    pub password: Option<&'static str>,
    pub topology: Topology,
    pub synced_copies: usize,
    pub registry: Arc<Registry>,
    pub scripts: quorate_commands::Scripts,
    pub switchboard: quorate_commands::Switchboard,
}

impl Local {
    pub fn new() -> Self {
        let (mut keyspace, mut journal) = (Keyspace::new(SEED), Journal::default());
        keyspace.own(&SlotSet::all(), &mut journal);
        let host = FakeHost { now_ms: wall_clock_ms(), synced_copies: 1, ..FakeHost::default() };
        Self { host, session: Session::new(1, true), keyspace, journal, reply: Reply::default() }
    }

    pub fn logged_bytes(&self) -> usize {
        self.journal.batch.len()
    }

    /// A follower that replays the journal must end up with the same data.
    pub fn assert_replay_agrees(&self) {
        let mut follower = Keyspace::new(SEED);
        follower.replay(&self.journal.batch, None).unwrap();
        for slot in Slot::all() {
            assert_eq!(follower.digest(slot), self.keyspace.digest(slot), "slot {slot}");
        }
    }

    fn dispatch(&mut self, request: Request) -> Result<(), CommandError> {
        let Self { host, session, keyspace, journal, reply } = self;
        let command = resolve(request)?;
        if !session.authenticated && !command.allowed_before_auth() {
            return Err(CommandError::NoAuth);
        }
        let now = UnixMillis(host.now_ms);
        match command.handler {
            Handler::Slot(handler) => {
                let mut view = keyspace.view(command.slot(request)?, now, journal);
                handler.run(&mut view, request, reply);
            }
            Handler::Node(handler) => {
                handler.run(&mut NodeView::new(vec![(keyspace, journal)], now), request, reply);
            }
            Handler::Connection(handler) => handler.run(session, host, request, reply),
            Handler::Compound(handler) => {
                let slot = command.slot_if_any(request)?;
                let mut data = NodeView::new(vec![(keyspace, journal)], now);
                handler.run(&mut Scope::new(&mut data, session, host, slot), request, reply);
            }
            Handler::Registry(handler) => {
                let mut registry = Registry::clone(&host.registry);
                handler.run(&mut registry, host, request, reply);
                registry.version += 1;
                host.registry = registry.into();
            }
            Handler::Transaction(_) => unimplemented!(),
        }
        Ok(())
    }
}

impl Server for Local {
    fn call(&mut self, request: &[Vec<u8>]) -> Frame {
        let mut buffer = RequestBuffer::default();
        *buffer.bytes_mut() = encode_request(request);
        buffer.parse(&Limits::DEFAULT, 1).unwrap();
        if let Err(error) = self.dispatch(buffer.get(0)) {
            self.reply.error(error);
        }
        let bytes = std::mem::take(self.reply.bytes_mut());
        let mut unread = &bytes[..];
        let frame = Frame::read(&mut unread);
        assert!(unread.is_empty(), "more than one reply to {:?}", buffer.get(0));
        frame
    }
}

impl Host for FakeHost {
    fn now(&self) -> Duration {
        Duration::from_millis(self.now_ms as u64)
    }

    fn topology(&self) -> Topology {
        self.topology.clone()
    }

    fn registry(&self) -> Arc<Registry> {
        self.registry.clone()
    }

    fn peer_address(&self) -> String {
        "127.0.0.1:17000".into()
    }

    fn requires_password(&self) -> bool {
        self.password.is_some()
    }

    fn password_matches(&self, password: &[u8]) -> bool {
        self.password.unwrap().as_bytes() == password
    }

    fn clients(&self) -> Vec<Client> {
        let client = |id| Client {
            session: Session::new(id, true).at(&format!("127.0.0.1:{}", 50_000 + id)),
            activity: Default::default(),
            local_address: "127.0.0.1:7000".into(),
            age: Duration::from_secs(5),
            idle: Duration::ZERO,
            buffer_bytes: 0,
        };
        vec![client(2), client(1)]
    }

    fn statistics(&self) -> Statistics {
        Statistics {
            keys: 3,
            expiring_keys: 1,
            memory: quorate_commands::MemoryUse { data_bytes: 1536, ..Default::default() },
            ..Statistics::default()
        }
    }

    fn settings(&self) -> Vec<(&'static str, String)> {
        vec![("port", "7000".into()), ("timeout", "30".into())]
    }

    fn synced_copies(&self) -> usize {
        self.synced_copies
    }
}

pub fn wall_clock_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}
