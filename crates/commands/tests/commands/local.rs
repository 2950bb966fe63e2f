//! The command table over one keyspace, with a clock that moves only when a test moves it.

use std::collections::HashMap;
use std::time::SystemTime;

use quorate_commands::{
    Admission, Budget, Command, CommandError, Deferral, Handler, Queue, Registry, Scope, Session,
    Transaction, resolve,
};
use quorate_keyspace::{
    Change, EventClasses, Journal, Keyspace, NodeView, Notice, Slot, SlotSet, UnixMillis,
};
use quorate_resp::{Reply, Request};

use crate::host::FakeHost;
use crate::{Frame, Server, with_request};

const SEED: u64 = 7;

pub struct Local {
    pub host: FakeHost,
    pub session: Session,
    pub keyspace: Keyspace,
    journal: Journal,
    reply: Reply,
    queue: Queue,
    /// Each watched key, and the length of the journal when the watch began.
    watches: Vec<(Vec<u8>, usize)>,
    /// The chunks of all snapshots so far, and the first id that none has used.
    chunks: HashMap<u64, Vec<u8>>,
    next_chunk_id: u64,
    is_strict: bool,
}

impl Local {
    pub fn new() -> Self {
        let (mut keyspace, mut journal) = (Keyspace::new(SEED), Journal::default());
        keyspace.own(&SlotSet::all(), &mut journal);
        let host = FakeHost { now_ms: wall_clock_ms(), synced_copies: 1, ..FakeHost::default() };
        Self {
            host,
            session: Session::new(1, true),
            keyspace,
            journal,
            reply: Reply::default(),
            queue: Queue::default(),
            watches: Vec::new(),
            chunks: HashMap::new(),
            next_chunk_id: 1,
            is_strict: false,
        }
    }

    /// It records every event, and demands that a command that fails or is put off has changed
    /// nothing. No deadline may pass.
    pub fn strict() -> Self {
        let mut local = Self { is_strict: true, ..Self::new() };
        local.journal.wanted = EventClasses::ALL;
        local
    }

    /// The name and key of each event since the last call.
    pub fn take_events(&mut self) -> Vec<(String, String)> {
        let events = self.journal.notices.drain(..).filter_map(|notice| match notice {
            Notice::Event(it) => Some((it.name.into(), String::from_utf8_lossy(&it.key).into())),
            _ => None,
        });
        events.collect()
    }

    /// Runs a command on keys, if it can be done on the event loop.
    pub fn is_quick(&mut self, line: &str) -> bool {
        with_request(&crate::words(line), |request| {
            let (command, now) = (resolve(request).unwrap(), UnixMillis(self.host.now_ms));
            let Handler::Slot(handler) = command.handler else { panic!("{line} has no keys") };
            let mut view =
                self.keyspace.view(command.slot(request).unwrap(), now, &mut self.journal);
            handler.attempt(&mut view, request, Budget::QUICK, &mut Reply::default()).is_ok()
        })
    }

    /// Lets time pass, and runs the sweep for as long as anything is due.
    pub fn wait(&mut self, ms: i64) {
        self.host.now_ms += ms;
        let now = UnixMillis(self.host.now_ms);
        assert!(
            (0..10_000).any(|_| !self.keyspace.expire(now, &mut self.journal)),
            "it never rests"
        );
    }

    pub fn logged_bytes(&self) -> usize {
        self.journal.batch.len()
    }

    /// A follower that replays the journal must end up with the same data.
    pub fn assert_replay_agrees(&self) {
        let mut follower = Keyspace::new(SEED);
        follower.replay(&self.journal.batch, None).unwrap();
        self.assert_same_data(&follower);
    }

    /// So must a node that restores a snapshot, which builds on the snapshots before it.
    pub fn assert_snapshot_agrees(&mut self) {
        let cut = self.keyspace.cut(self.next_chunk_id, self.next_chunk_id);
        self.next_chunk_id = cut.next_id;
        for (id, chunk) in cut.changed {
            chunk.encode(self.chunks.entry(id).or_default());
        }
        self.chunks.retain(|id, _| cut.chunks.binary_search(id).is_ok());
        let mut restored = Keyspace::new(SEED);
        restored.restore(None, Some(&cut.root), &mut |id| Ok(self.chunks[&id].clone())).unwrap();
        self.assert_same_data(&restored);
    }

    fn assert_same_data(&self, other: &Keyspace) {
        for slot in Slot::all() {
            assert_eq!(other.digest(slot), self.keyspace.digest(slot), "slot {slot}");
        }
    }

    fn dispatch(&mut self, request: Request) -> Result<(), CommandError> {
        let Self { session, queue, reply, .. } = self;
        let command = resolve(request).and_then(|command| {
            let is_allowed = session.authenticated || command.allowed_before_auth();
            if is_allowed { Ok(command) } else { Err(CommandError::NoAuth) }
        });
        match queue.admit(session, request, command, |_, _| Ok(()), reply) {
            Admission::Answered => {}
            Admission::Unwatch => self.watches.clear(),
            Admission::Execute(_, transaction) => self.execute(&transaction),
            Admission::Run(command) => {
                self.watches.retain(|_| !command.ends_transaction());
                return self.run_command(command, request);
            }
        }
        Ok(())
    }

    fn execute(&mut self, transaction: &Transaction) {
        let Self { host, session, keyspace, journal, reply, watches, .. } = self;
        let has_changed = |(key, since): (Vec<u8>, usize)| {
            journal.changes_since(since).any(|change| match change {
                Change::Key(_, changed) => changed == key,
                Change::Flush(slot) => slot == Slot::of(&key),
            })
        };
        if watches.drain(..).any(has_changed) {
            return reply.null_array();
        }
        let mut data = NodeView::new(vec![(keyspace, journal)], UnixMillis(host.now_ms));
        let mut scope = Scope::new(&mut data, session, host, transaction.slot());
        transaction.run(&mut scope, &mut None, false, reply);
    }

    fn run_command(&mut self, command: &Command, request: Request) -> Result<(), CommandError> {
        let Self { host, session, keyspace, journal, reply, .. } = self;
        let now = UnixMillis(host.now_ms);
        match command.handler {
            Handler::Slot(handler) if self.is_strict => {
                let mut view = keyspace.view(command.slot(request)?, now, journal);
                let logged = view.logged_bytes();
                let deferral = handler.attempt(&mut view, request, Budget::QUICK, reply).err();
                let is_put_off = deferral.is_some();
                // A consumer is noted before it waits.
                let may_change = command.name() == "xreadgroup"
                    && matches!(deferral, Some(Deferral::Blocked(_)));
                if (is_put_off && !may_change) || reply.bytes().starts_with(b"-") {
                    assert_eq!(view.logged_bytes(), logged, "{request:?} changed data");
                }
                if is_put_off {
                    handler.run(&mut view, request, reply);
                }
            }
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
            // The rest needs a cluster.
            Handler::Topic(handler) => handler.parse(request).map(|_| reply.ok())?,
            Handler::Transaction(_) => {
                command.slot(request)?;
                let since = journal.batch.len();
                self.watches.extend(command.keys(request).map(|key| (key.into(), since)));
                reply.ok();
            }
        }
        Ok(())
    }
}

impl Server for Local {
    fn call(&mut self, request: &[Vec<u8>]) -> Frame {
        if let Err(error) = with_request(request, |request| self.dispatch(request)) {
            self.reply.error(error);
        }
        let bytes = std::mem::take(self.reply.bytes_mut());
        let mut unread = &bytes[..];
        let frame = Frame::read(&mut unread);
        assert!(unread.is_empty(), "more than one reply to {request:?}");
        frame
    }
}

pub fn wall_clock_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}
