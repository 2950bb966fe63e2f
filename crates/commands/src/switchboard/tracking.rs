//! Which connections cache which keys, and the invalidations that they are sent.
//!
//! A key is remembered when it is read, and forgotten when its readers are told of a change. They
//! are told once the change has committed, which can be after they have read the new value. So:
//!
//! - No invalidation is sent ahead of a held reply. A connection sends a round's replies before the
//!   mail that came during it, and what it redirects waits here until then.
//! - A reader that is not told, because the write was its own, is not forgotten.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_resp::{Protocol, Reply};

use super::mailbox::{Mailbox, Postage};

/// The most bytes of keys that are remembered, whatever `tracking-table-max-keys` says.
const MAX_KEY_BYTES: usize = 256 << 20;
/// A table over its bound shrinks by up to this many keys for each one that is read.
const EVICTIONS_AT_ONCE: usize = 16;
/// A connection with more bytes of keys held back than this is told to empty its cache instead.
const MAX_HELD_BYTES: usize = 1 << 20;

type Key = Box<[u8]>;

/// The options of `CLIENT TRACKING ON`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tracking {
    pub mode: TrackingMode,
    pub prefixes: BTreeSet<Key>,
    /// Whether the connection's own writes go untold.
    pub no_loop: bool,
    /// The connection that is told instead, with its id.
    pub redirect: Option<(u64, Arc<Mailbox>)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TrackingMode {
    #[default]
    Reads,
    OptIn,
    OptOut,
    Broadcast,
}

#[derive(Clone, Copy)]
pub(super) struct Figures {
    pub keys: usize,
    pub items: usize,
    pub prefixes: usize,
}

pub(crate) struct Caches {
    tables: Mutex<Tables>,
    postage: Postage,
}

#[derive(Default)]
struct Tables {
    trackers: BTreeMap<u64, Tracker>,
    read: Read,
    /// 0 sets no limit.
    max_keys: usize,
    /// By length first, so that a key is looked up once for each length in use.
    prefixes: BTreeMap<usize, BTreeMap<Key, BTreeSet<u64>>>,
}

#[derive(Default)]
struct Read {
    /// The sorted ids of each key's readers. Some may have stopped tracking.
    readers: BTreeMap<Key, Vec<u64>>,
    key_bytes: usize,
    items: usize,
    /// Evictions go round the keys in order, from here.
    hand: Key,
}

struct Tracker {
    options: Arc<Tracking>,
    mailbox: Arc<Mailbox>,
    /// Set during a round of a connection that redirects.
    held: RefCell<Option<Held>>,
}

/// Invalidations that wait for the replies of a round.
#[derive(Default)]
struct Held {
    keys: Vec<Key>,
    bytes: usize,
    is_everything: bool,
}

impl Held {
    fn add(&mut self, keys: Option<&[&[u8]]>) {
        self.is_everything |= keys.is_none() || self.bytes > MAX_HELD_BYTES;
        for &key in keys.filter(|_| !self.is_everything).unwrap_or_default() {
            self.bytes += size_of::<Key>() + key.len();
            self.keys.push(key.into());
        }
    }
}

impl Caches {
    pub(super) fn new(postage: Postage) -> Self {
        Self { tables: Mutex::default(), postage }
    }

    pub(super) fn set_max_keys(&self, max_keys: usize) {
        self.tables.lock().max_keys = max_keys;
    }

    /// Also changes the options of a connection, whose prefixes can only grow.
    pub fn start(&self, id: u64, mailbox: Arc<Mailbox>, options: Arc<Tracking>) {
        let mut tables = self.tables.lock();
        for prefix in &options.prefixes {
            let of_length = tables.prefixes.entry(prefix.len()).or_default();
            of_length.entry(prefix.clone()).or_default().insert(id);
        }
        let held = tables.trackers.remove(&id).map(|old| old.held).unwrap_or_default();
        tables.trackers.insert(id, Tracker { options, mailbox, held });
    }

    pub(super) fn hold(&self, id: u64) {
        if let Some(tracker) = self.tables.lock().trackers.get(&id) {
            tracker.held.borrow_mut().get_or_insert_default();
        }
    }

    pub(super) fn release(&self, id: u64) {
        let tables = self.tables.lock();
        let Some(tracker) = tables.trackers.get(&id) else { return };
        match tracker.held.take() {
            Some(Held { is_everything: true, .. }) => self.circular(None)(tracker),
            Some(held) => held.keys.iter().for_each(|key| self.circular(Some(&[key]))(tracker)),
            None => {}
        }
    }

    pub fn stop(&self, id: u64) {
        let mut tables = self.tables.lock();
        let Some(tracker) = tables.trackers.remove(&id) else { return };
        for prefix in &tracker.options.prefixes {
            let of_length = tables.prefixes.get_mut(&prefix.len()).expect("it was added");
            let ids = of_length.get_mut(prefix).expect("it was added");
            ids.remove(&id);
            if ids.is_empty() {
                of_length.remove(prefix);
            }
            if of_length.is_empty() {
                tables.prefixes.remove(&prefix.len());
            }
        }
    }

    pub(super) fn remember(&self, id: u64, key: &[u8]) {
        let tables = &mut *self.tables.lock();
        let Tables { trackers, read, .. } = tables;
        let ids = match read.readers.get_mut(key) {
            Some(ids) => ids,
            None => {
                read.key_bytes += key.len();
                read.readers.entry(key.into()).or_default()
            }
        };
        if ids.binary_search(&id).is_err() {
            read.items -= ids.len();
            if ids.len() == ids.capacity() {
                ids.retain(|id| trackers.contains_key(id));
                ids.reserve(ids.len());
            }
            ids.insert(ids.partition_point(|&other| other < id), id);
            read.items += ids.len();
        }
        for _ in 0..EVICTIONS_AT_ONCE {
            let Some(evicted) = tables.next_to_evict() else { break };
            self.tell_readers(tables, &evicted, 0);
            tables.read.hand = evicted;
        }
    }

    pub(super) fn invalidate(&self, changes: &[(Key, u64)]) -> usize {
        let tables = &mut *self.tables.lock();
        let mut work = changes.len() * (1 + tables.prefixes.len());
        for (key, writer) in changes {
            work += self.tell_readers(tables, key, *writer);
        }

        // For each prefix: its listeners, and each key with its writer, or 0 if it had several.
        let mut matches = BTreeMap::<&[u8], (_, BTreeMap<&[u8], u64>)>::new();
        for (key, writer) in changes {
            for (&length, of_length) in tables.prefixes.range(..=key.len()) {
                if let Some(ids) = of_length.get(&key[..length]) {
                    let (_, keys) = matches.entry(&key[..length]).or_insert((ids, BTreeMap::new()));
                    let known = keys.entry(key).or_insert(*writer);
                    *known = if known == writer { *writer } else { 0 };
                }
            }
        }
        for (ids, keys) in matches.into_values() {
            let all: Vec<_> = keys.keys().copied().collect();
            let mut tell_all = self.circular(Some(&all));
            for (id, tracker) in ids.iter().map(|id| (id, &tables.trackers[id])) {
                work += 1;
                if !tracker.options.no_loop {
                    tell_all(tracker);
                    continue;
                }
                work += keys.len();
                let others: Vec<_> = keys.iter().filter(|it| it.1 != id).map(|it| *it.0).collect();
                if !others.is_empty() {
                    self.circular(Some(&others))(tracker);
                }
            }
        }
        work
    }

    pub(super) fn invalidate_all(&self) -> impl Send + use<> {
        let mut tables = self.tables.lock();
        tables.trackers.values().for_each(self.circular(None));
        std::mem::take(&mut tables.read)
    }

    pub(super) fn take_unused_keys(&self) -> Option<impl Send + use<>> {
        let mut tables = self.tables.lock();
        let is_unused = tables.trackers.is_empty() && !tables.read.readers.is_empty();
        is_unused.then(|| std::mem::take(&mut tables.read))
    }

    pub(super) fn tracker_count(&self) -> usize {
        self.tables.lock().trackers.len()
    }

    pub(super) fn figures(&self) -> Figures {
        let tables = self.tables.lock();
        Figures {
            keys: tables.read.readers.len(),
            items: tables.read.items,
            prefixes: tables.prefixes.values().map(BTreeMap::len).sum(),
        }
    }

    /// Gives how many had read `key`.
    fn tell_readers(&self, tables: &mut Tables, key: &[u8], writer: u64) -> usize {
        let Tables { read, trackers, .. } = tables;
        let Some(ids) = read.readers.get_mut(key) else { return 0 };
        let (count, keys) = (ids.len(), [key]);
        let mut tell = self.circular(Some(&keys));
        ids.retain(|id| match trackers.get(id) {
            Some(tracker) if tracker.options.mode != TrackingMode::Broadcast => {
                let is_told = !(tracker.options.no_loop && *id == writer);
                is_told.then(|| tell(tracker)).is_none()
            }
            _ => false,
        });
        read.items -= count - ids.len();
        if ids.is_empty() {
            read.readers.remove(key);
            read.key_bytes -= key.len();
        }
        count
    }

    /// Gives a way to tell many that `keys` have changed. `None` is every key.
    fn circular<'a>(&'a self, keys: Option<&'a [&'a [u8]]>) -> impl FnMut(&Tracker) + use<'a> {
        let mut post = self.postage.circular(move |reply| write_invalidation(keys, reply));
        move |Tracker { options, mailbox, held }| match &options.redirect {
            _ if let Some(held) = &mut *held.borrow_mut() => held.add(keys),
            None if mailbox.protocol() == Protocol::Resp3 => post(mailbox),
            Some((id, target))
                if target.ending().is_some() && mailbox.protocol() == Protocol::Resp3 =>
            {
                mailbox.post(&self.postage.letter(Protocol::Resp3, |reply| {
                    reply.push(2);
                    reply.bulk("tracking-redir-broken");
                    reply.integer(*id as i64);
                }))
            }
            Some((_, target))
                if target.protocol() == Protocol::Resp3 || target.subscription_count() > 0 =>
            {
                post(target)
            }
            // In RESP2 only a subscriber expects anything but replies.
            _ => {}
        }
    }
}

impl Tables {
    fn next_to_evict(&self) -> Option<Key> {
        let Read { readers, key_bytes, hand, .. } = &self.read;
        if *key_bytes <= MAX_KEY_BYTES && (self.max_keys == 0 || readers.len() <= self.max_keys) {
            return None;
        }
        let next = readers.range::<Key, _>(hand..).next().or_else(|| readers.first_key_value());
        next.map(|(key, _)| key.clone())
    }
}

fn write_invalidation(keys: Option<&[&[u8]]>, reply: &mut Reply) {
    let heading: &[_] = match reply.protocol() {
        Protocol::Resp2 => &["message", "__redis__:invalidate"],
        Protocol::Resp3 => &["invalidate"],
    };
    reply.push(heading.len() + 1);
    heading.iter().for_each(|word| reply.bulk(word));
    let Some(keys) = keys else { return reply.null() };
    reply.array(keys.len());
    keys.iter().for_each(|key| reply.bulk(key));
}
