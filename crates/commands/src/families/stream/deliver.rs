//! What one consumer gets from one stream, and what that changes in its group.

use quorate_keyspace::UnixMillis;
use quorate_types::stream::{
    Deliveries, Edit, Entry, Group as ConsumerGroup, Id, MAX_DELIVERIES, Presence, Progress, Stream,
};

use super::{NO_EVENT, Reader, after, reply_entry, reply_id, reply_id_and_fields};
use crate::families::prelude::*;

/// A read that finds nothing is noted only this often, since noting it is a write.
const SEEN_EVERY_MS: u64 = 50;

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

/// The changes of one consumer's read or claim.
pub(super) struct Turn {
    before: Option<Presence>,
    presence: Presence,
    /// The time that its deliveries are given.
    pub at: UnixMillis,
    deliveries: Deliveries,
    pub progress: Option<Progress>,
    /// The entries that are to be pending no longer.
    pub dropped: Vec<Id>,
}

impl Turn {
    #[inline]
    pub fn new(group: &ConsumerGroup, member: Member, now: UnixMillis) -> Self {
        let before = group.consumer(member.consumer).map(|consumer| consumer.presence);
        let presence = Presence { seen_at: now, active_at: before.and_then(|it| it.active_at) };
        let (deliveries, progress, dropped) = Default::default();
        Self { before, presence, at: now, deliveries, progress, dropped }
    }

    #[inline]
    pub fn deliver(&mut self, id: Id, deliveries: u64) {
        self.presence.active_at = Some(self.presence.seen_at);
        self.deliveries.push(id, deliveries);
    }

    #[inline]
    pub fn apply(self, view: &mut View, key: &[u8], member: Member) -> Outcome {
        let (Member { group, consumer }, presence) = (member, self.presence);
        let has_changes =
            !self.deliveries.is_empty() || self.progress.is_some() || !self.dropped.is_empty();
        let is_noted = self.before.is_none_or(|before| match has_changes {
            true => before != presence,
            false => before.seen_at.0.abs_diff(presence.seen_at.0) >= SEEN_EVERY_MS,
        });
        if !has_changes && !is_noted {
            return Ok(());
        }
        let event = if self.before.is_none() { "xgroup-createconsumer" } else { NO_EVENT };
        Ok(view.edit::<Stream, _>(key, event, |stream| {
            if is_noted {
                stream.apply(Edit::Presence { group, consumer, presence });
            }
            if let Some(progress) = self.progress {
                stream.apply(Edit::Progress { group, progress });
            }
            if !self.dropped.is_empty() {
                stream.acknowledge(group, self.dropped);
            }
            stream.deliver(group, Some((consumer, self.at)), &self.deliveries);
        })?)
    }
}

pub(super) fn one_more(deliveries: u64) -> u64 {
    deliveries.saturating_add(1).min(MAX_DELIVERIES)
}

/// One consumer's read of one stream. Its methods reply with entries, and give how many.
pub(super) struct Delivery<'a> {
    pub stream: &'a Stream,
    pub group: &'a ConsumerGroup,
    pub reader: &'a mut Reader,
    pub turn: &'a mut Turn,
    pub now: UnixMillis,
    /// With it, each entry comes with its idle time and its count of earlier deliveries.
    pub claim_ms: Option<u64>,
    pub needs_ack: bool,
}

impl Delivery<'_> {
    /// The consumer's own pending entries above `id`.
    pub fn history(
        &mut self,
        (consumer, id): (&[u8], Id),
        count: usize,
        reply: &mut Reply,
    ) -> Result<usize, CommandError> {
        let (group, entries, mut len) = (self.group, &self.stream.entries, 0);
        let start = group.consumer(consumer).zip(id.next()).into_iter();
        for pending in start.flat_map(|(consumer, id)| group.held_by(consumer, id)).take(count) {
            if self.reader.visit(entries, pending.id, |entry| reply_entry(entry, reply))? {
                self.turn.deliveries.push(pending.id, one_more(pending.deliveries));
            } else {
                reply.array(2);
                reply_id(pending.id, reply);
                reply.null_array();
            }
            len += 1;
        }
        Ok(len)
    }

    /// The entries that are due to be delivered again, and then new ones.
    #[inline]
    pub fn next(&mut self, count: usize, reply: &mut Reply) -> Result<usize, CommandError> {
        if self.group.held_until().is_some_and(|until| until > self.now) {
            return Ok(0);
        }
        let again = self.again(count, reply)?;
        Ok(again + self.fresh(count - again, reply)?)
    }

    #[inline]
    fn again(&mut self, count: usize, reply: &mut Reply) -> Result<usize, CommandError> {
        let (has_policy, mut len) = (self.group.policy().is_some(), 0);
        for (due, pending) in self.group.redeliveries(self.claim_ms) {
            if due > self.now || len == count {
                break;
            }
            let past = self.claim_ms.map(|_| (pending.idle_ms(self.now), pending.deliveries));
            let write = |entry: Entry| reply_delivered(entry, past, reply);
            let exists = self.reader.visit(&self.stream.entries, pending.id, write)?;
            len += usize::from(exists);
            if has_policy && !(exists && self.needs_ack) {
                self.turn.dropped.push(pending.id);
            } else if exists {
                self.turn.deliver(pending.id, one_more(pending.deliveries));
            }
        }
        Ok(len)
    }

    #[inline]
    fn fresh(&mut self, count: usize, reply: &mut Reply) -> Result<usize, CommandError> {
        let (stream, mut progress) = (self.stream, self.group.progress);
        if count == 0 || progress.last_id >= stream.entries.ceiling() {
            return Ok(0);
        }
        let first_id = stream.entries.first_seen_from(progress.last_id, self.reader.access)?;
        let past = self.claim_ms.map(|_| (0, 0));
        let len = self.reader.scan(&stream.entries, after(progress.last_id), count, |entry| {
            progress = stream.advance(progress, entry.id(), first_id);
            if self.needs_ack {
                self.turn.deliver(entry.id(), 1);
            }
            reply_delivered(entry, past, reply)
        })?;
        self.turn.progress = (len > 0).then_some(progress);
        Ok(len)
    }
}

#[inline]
fn reply_delivered(entry: Entry, past: Option<(i64, u64)>, reply: &mut Reply) -> Outcome {
    let Some((idle_ms, deliveries)) = past else { return reply_entry(entry, reply) };
    reply.array(4);
    reply_id_and_fields(entry, reply)?;
    reply.integer(idle_ms);
    reply.unsigned(deliveries);
    Ok(())
}
