//! Who on this node subscribes to what.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use quorate_keyspace::{Message, Slot};
use quorate_resp::Reply;

use super::mailbox::{Mailbox, Postage};
use crate::{Session, glob};

/// A listing lets go of the lock after this many names.
const NAMES_AT_ONCE: usize = 1024;
/// Copying this much is one small step of work.
const BYTES_FOR_EACH_STEP: usize = 512;

type Name = Arc<[u8]>;

/// The kinds of name that one can subscribe to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    Shard,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];

    /// What a subscriber is told of a change, which has been made.
    pub fn confirm(self, verb: &str, name: Option<&[u8]>, count: usize, reply: &mut Reply) {
        let letter = ["", "p", "s"][self as usize];
        reply.push(3);
        reply.bulk_pieces(letter.len() + verb.len(), [letter.as_bytes(), verb.as_bytes()]);
        match name {
            Some(name) => reply.bulk(name),
            None => reply.null(),
        }
        reply.count(count);
    }

    /// The number in a confirmation. Sharded channels are counted apart from the rest.
    pub fn count(self, mailbox: &Mailbox) -> usize {
        match self {
            Self::Shard => mailbox.subscriptions(Self::Shard),
            _ => mailbox.subscriptions(Self::Channel) + mailbox.subscriptions(Self::Pattern),
        }
    }
}

pub(crate) struct Channels {
    tables: Mutex<Tables>,
    postage: Postage,
}

#[derive(Default)]
struct Tables {
    /// By [`Topic`], then by name, then by connection.
    audiences: [BTreeMap<Name, BTreeMap<u64, Arc<Mailbox>>>; 3],
    /// By connection, then by [`Topic`].
    names: BTreeMap<u64, [BTreeSet<Name>; 3]>,
    shards: BTreeSet<(Slot, Name)>,
}

impl Channels {
    pub(super) fn new(postage: Postage) -> Self {
        Self { tables: Mutex::default(), postage }
    }

    /// Runs `confirm` before any message can be posted.
    pub fn join(
        &self,
        session: &mut Session,
        topic: Topic,
        name: &[u8],
        confirm: impl FnOnce(&mut Session),
    ) {
        let tables = &mut *self.tables.lock();
        let audiences = &mut tables.audiences[topic as usize];
        let name = audiences.get_key_value(name).map_or_else(|| name.into(), |it| it.0.clone());
        if tables.names.entry(session.id).or_default()[topic as usize].insert(name.clone()) {
            if topic == Topic::Shard {
                tables.shards.insert((Slot::of(&name), name.clone()));
            }
            audiences.entry(name).or_default().insert(session.id, session.mailbox.clone());
            session.mailbox.subscriptions[topic as usize].fetch_add(1, Relaxed);
        }
        confirm(session);
    }

    pub fn leave(&self, session: &Session, topic: Topic, name: &[u8]) {
        self.tables.lock().remove(session.id, topic, name);
    }

    /// Ends one of a connection's subscriptions, and gives its name.
    pub fn leave_first(&self, session: &Session, topic: Topic) -> Option<Name> {
        if session.mailbox.subscriptions(topic) == 0 {
            return None;
        }
        let mut tables = self.tables.lock();
        let name = tables.names.get(&session.id)?[topic as usize].first()?.clone();
        tables.remove(session.id, topic, &name);
        Some(name)
    }

    /// Ends the subscriptions to one sharded channel of `slot`, if it has any.
    pub fn release(&self, slot: Slot) -> bool {
        let mut tables = self.tables.lock();
        let first = tables.shards.range((slot, Name::default())..).next();
        let Some((_, name)) = first.filter(|first| first.0 == slot).cloned() else { return false };
        for (id, mailbox) in tables.audiences[Topic::Shard as usize][&name].clone() {
            tables.remove(id, Topic::Shard, &name);
            let count = Topic::Shard.count(&mailbox);
            mailbox.post(&self.postage.letter(mailbox.protocol(), |reply| {
                Topic::Shard.confirm("unsubscribe", Some(&name), count, reply);
            }));
        }
        true
    }

    /// How many would hear a message, and the work of posting it.
    pub fn reach(&self, message: &Message) -> (usize, usize) {
        self.visit(message, |_, _| {})
    }

    pub(super) fn post(&self, message: &Message) -> usize {
        let (_, work) = self.visit(message, |pattern, audience| {
            let mut post = self.postage.circular(|reply| {
                let size = message.channel.len() + message.payload.len();
                reply.bytes_mut().reserve(80 + size + pattern.map_or(0, <[u8]>::len));
                reply.push(3 + usize::from(pattern.is_some()));
                match pattern {
                    Some(pattern) => [b"pmessage", pattern].iter().for_each(|it| reply.bulk(it)),
                    None if message.is_sharded => reply.bulk("smessage"),
                    None => reply.bulk("message"),
                }
                reply.bulk(&message.channel);
                reply.bulk(&message.payload);
            });
            audience.values().for_each(|mailbox| post(mailbox));
        });
        work
    }

    /// Shows `meet` each audience of a message, with the pattern that it listens to, if any.
    fn visit(
        &self,
        message: &Message,
        mut meet: impl FnMut(Option<&[u8]>, &BTreeMap<u64, Arc<Mailbox>>),
    ) -> (usize, usize) {
        let Message { channel, payload, is_sharded } = message;
        let tables = self.tables.lock();
        let [channels, patterns, shards] = &tables.audiences;
        let (direct, tried) = if *is_sharded { (shards, 0) } else { (channels, patterns.len()) };
        let matching = patterns.iter().take(tried).filter(|it| glob::matches(it.0, channel));
        let direct = direct.get(&channel[..]).map(|audience| (None, audience));
        let (mut receivers, mut copies) = (0, 1);
        for (pattern, audience) in
            direct.into_iter().chain(matching.map(|(p, a)| (Some(&p[..]), a)))
        {
            meet(pattern, audience);
            receivers += audience.len();
            copies += 1;
        }
        let bytes = copies * payload.len() + (copies + tried) * channel.len();
        (receivers, 1 + receivers + tried + bytes / BYTES_FOR_EACH_STEP)
    }

    /// Shows `meet` every name that has subscribers throughout.
    pub fn for_each(&self, topic: Topic, mut meet: impl FnMut(&[u8])) {
        let mut after = Bound::Unbounded;
        loop {
            let tables = self.tables.lock();
            let names =
                tables.audiences[topic as usize].range::<Name, _>((after, Bound::Unbounded));
            let mut names: Vec<_> = names.take(NAMES_AT_ONCE).map(|it| it.0.clone()).collect();
            drop(tables);
            names.iter().for_each(|name| meet(name));
            let Some(last) = names.pop() else { return };
            after = Bound::Excluded(last);
        }
    }

    pub fn audience(&self, topic: Topic, name: &[u8]) -> usize {
        self.tables.lock().audiences[topic as usize].get(name).map_or(0, BTreeMap::len)
    }

    /// The number of names that have subscribers.
    pub fn count(&self, topic: Topic) -> usize {
        self.tables.lock().audiences[topic as usize].len()
    }

    pub(super) fn subscriber_count(&self) -> usize {
        self.tables.lock().names.len()
    }

    /// Whether a message that is not sharded could reach anyone.
    pub(super) fn has_listeners(&self) -> bool {
        self.count(Topic::Channel) + self.count(Topic::Pattern) > 0
    }
}

impl Tables {
    fn remove(&mut self, id: u64, topic: Topic, name: &[u8]) -> Option<()> {
        let audiences = &mut self.audiences[topic as usize];
        let audience = audiences.get_mut(name)?;
        audience.remove(&id)?.subscriptions[topic as usize].fetch_sub(1, Relaxed);
        if audience.is_empty() {
            let (name, _) = audiences.remove_entry(name)?;
            if topic == Topic::Shard {
                self.shards.remove(&(Slot::of(&name), name));
            }
        }
        let own = self.names.get_mut(&id)?;
        own[topic as usize].remove(name);
        if own.iter().all(BTreeSet::is_empty) {
            self.names.remove(&id);
        }
        Some(())
    }
}
