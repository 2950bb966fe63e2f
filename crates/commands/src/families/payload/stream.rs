//! Streams as payloads.
//!
//! What Redis lacks follows the value, where Redis does not look: a mark, the maximum age, and the
//! policy of each group.

use std::collections::BTreeMap;

use quorate_keyspace::UnixMillis;
use quorate_rdb::stream::{self as rdb, StreamDump, StreamEncoding};
use quorate_types::list::End;
use quorate_types::stream::{
    Deliveries, Edit, Fields, Group, Head, Id, MAX_ENTRY_BYTES, MAX_WINDOW_ENTRIES,
    MAX_WINDOW_SECONDS, Policy, Presence, Progress, Stream,
};
use quorate_types::{Editor, format};

use super::decode::ensure;
use crate::error::PayloadError;
use crate::families::prelude::Outcome;
use crate::families::stream::Reader;
use crate::families::weight;
use crate::{Budget, CommandError};

const TRAILER_MARK: &[u8] = b"quorate1";

fn pair(id: Id) -> rdb::Id {
    (id.ms, id.seq)
}

fn id((ms, seq): rdb::Id) -> Id {
    Id { ms, seq }
}

pub(super) fn payload(stream: &Stream, budget: Budget) -> Result<Vec<u8>, CommandError> {
    let (head, mut dump, mut first_id) = (stream.head, StreamDump::default(), None);
    Reader::new(budget).scan(
        &stream.entries,
        (Id::ZERO..=Id::MAX, End::Front),
        usize::MAX,
        |entry| {
            first_id.get_or_insert(entry.id());
            let texts: Vec<_> = entry.words().map(|word| word.text()).collect();
            Ok(dump
                .entry(pair(entry.id()), &texts.iter().map(|text| &**text).collect::<Vec<_>>())?)
        },
    )?;
    let state = rdb::State {
        length: stream.entries.len(),
        last_id: pair(head.last_id),
        first_id: pair(first_id.unwrap_or_default()),
        max_deleted_id: pair(head.max_deleted_id),
        entries_added: head.entries_added,
        groups: stream.groups().map(dump_group).collect(),
        idempotency: dump_idempotency(stream),
    };
    let mut trailer = Vec::new();
    if head.max_age_ms.is_some() || stream.groups().any(|(_, group)| group.policy().is_some()) {
        trailer.extend(TRAILER_MARK);
        format::write(&mut trailer, head.max_age_ms);
        stream.groups().for_each(|(name, it)| format::write(&mut trailer, (name, it.policy())));
    }
    Ok(dump.finish(&state, &trailer))
}

fn dump_group<'a>((name, group): (&'a [u8], &'a Group)) -> rdb::Group<'a> {
    let pending = group.pending_from(Id::ZERO).map(|it| rdb::Pending {
        id: pair(it.id),
        delivered_ms: it.delivered_at.0,
        deliveries: it.deliveries,
    });
    let consumers = group.consumers().map(|consumer| rdb::Consumer {
        name: (*consumer.name).into(),
        seen_ms: consumer.presence.seen_at.0,
        active_ms: consumer.presence.active_at.map_or(-1, |at| at.0),
        pending: group.held_by(consumer, Id::ZERO).map(|it| pair(it.id)).collect(),
    });
    let released = |is_spent| group.by_age(is_spent).take_while(|it| it.is_released());
    rdb::Group {
        name: name.into(),
        last_id: pair(group.progress.last_id),
        entries_read: group.progress.entries_read,
        pending: pending.collect(),
        consumers: consumers.collect(),
        released: released(false).chain(released(true)).map(|it| pair(it.id)).collect(),
    }
}

fn dump_idempotency(stream: &Stream) -> Option<rdb::Idempotency<'_>> {
    let summary =
        |it: Head| (it.window_seconds, it.window_entries, it.tags_added, it.tags_repeated);
    let producers = stream.producers.iter().map(|(name, producer)| rdb::Producer {
        name: name.into(),
        entries: producer.iter().map(|(tag, id)| (tag.into(), pair(id))).collect(),
    });
    (summary(stream.head) != summary(Head::default())).then(|| rdb::Idempotency {
        window_seconds: stream.head.window_seconds.into(),
        window_entries: stream.head.window_entries.into(),
        producers: producers.collect(),
        added: stream.head.tags_added,
        repeated: stream.head.tags_repeated,
    })
}

pub(super) fn restore(
    stream: &mut Editor<Stream>,
    encoding: StreamEncoding,
    reader: &mut quorate_rdb::Reader,
    mut budget: Budget,
) -> Outcome {
    // Shared names let a small payload stand for a huge stream.
    let (mut length, mut expanded_bytes) = (0, 0);
    let state = encoding.read(reader, |entry_id, words| {
        let mut fields = Fields::default();
        words.for_each(|word| fields.push(word));
        (length, expanded_bytes) = (length + 1, expanded_bytes + fields.byte_len());
        if expanded_bytes > MAX_ENTRY_BYTES {
            return Err(quorate_rdb::Error::TooLarge.into());
        }
        budget.spend(weight::of_element(fields.byte_len()))?;
        ensure(id(entry_id) > stream.get().head().last_id)
            .map(|()| stream.add(id(entry_id), &fields))
    })?;
    ensure(state.length == length && id(state.last_id) >= stream.get().head().last_id)?;
    stream.apply(Edit::Head(Head {
        last_id: id(state.last_id),
        max_deleted_id: id(state.max_deleted_id),
        entries_added: state.entries_added,
        ..Head::default()
    }));
    state.groups.iter().try_for_each(|group| restore_group(stream, group, &mut budget))?;
    state.idempotency.iter().try_for_each(|it| restore_idempotency(stream, it, &mut budget))?;
    match reader.rest().strip_prefix(TRAILER_MARK) {
        Some(trailer) => Ok(restore_trailer(stream, trailer).ok_or(PayloadError::Format)?),
        None => Ok(()),
    }
}

fn restore_group(stream: &mut Editor<Stream>, from: &rdb::Group, budget: &mut Budget) -> Outcome {
    budget.spend(1 + from.pending.len() + from.consumers.len())?;
    let group = &*from.name;
    ensure(stream.get().with_group(group).is_none())?;
    let progress = Progress { last_id: id(from.last_id), entries_read: from.entries_read };
    stream.apply(Edit::Progress { group, progress });

    let mut owners = BTreeMap::new();
    for rdb::Consumer { name, seen_ms, active_ms, pending } in &from.consumers {
        ensure(stream.get().with_group(group).is_some_and(|it| it.1.consumer(name).is_none()))?;
        let active_at = (*active_ms != -1).then_some(UnixMillis(*active_ms));
        let presence = Presence { seen_at: UnixMillis(*seen_ms), active_at };
        stream.apply(Edit::Presence { group, consumer: name, presence });
        pending.iter().try_for_each(|&it| ensure(owners.insert(it, &**name).is_none()))?;
    }
    let mut unowned = BTreeMap::new();
    for it in &from.pending {
        let deliveries = Deliveries::one(id(it.id), it.deliveries);
        match owners.remove(&it.id) {
            Some(name) => {
                stream.deliver(group, Some((name, UnixMillis(it.delivered_ms))), &deliveries)
            }
            None => ensure(unowned.insert(it.id, deliveries).is_none())?,
        }
    }
    for it in &from.released {
        stream.deliver(group, None, &unowned.remove(it).ok_or(PayloadError::Format)?);
    }
    ensure(owners.is_empty() && unowned.is_empty())
}

fn restore_idempotency(
    stream: &mut Editor<Stream>,
    from: &rdb::Idempotency,
    budget: &mut Budget,
) -> Outcome {
    let up_to =
        |most: u32, value: u64| ensure((1..=most.into()).contains(&value)).map(|()| value as u32);
    stream.apply(Edit::Head(Head {
        window_seconds: up_to(MAX_WINDOW_SECONDS, from.window_seconds)?,
        window_entries: up_to(MAX_WINDOW_ENTRIES, from.window_entries)?,
        tags_added: from.added,
        tags_repeated: from.repeated,
        ..stream.get().head()
    }));
    for rdb::Producer { name, entries } in &from.producers {
        budget.spend(entries.len())?;
        for (tag, entry_id) in entries {
            stream.apply(Edit::Remember { producer: name, tag, id: id(*entry_id) });
        }
    }
    Ok(())
}

fn restore_trailer(stream: &mut Editor<Stream>, trailer: &[u8]) -> Option<()> {
    let mut trailer = format::Reader::new(trailer);
    stream.apply(Edit::Head(Head { max_age_ms: trailer.read().ok()?, ..stream.get().head() }));
    while !trailer.is_empty() {
        let (group, policy): (&[u8], Option<Policy<&[u8]>>) = trailer.read().ok()?;
        stream.get().with_group(group).filter(|(_, found)| found.policy().is_none())?;
        stream.apply(Edit::Policy { group, policy });
    }
    Some(())
}
