//! `XINFO`.

use quorate_types::list::End;
use quorate_types::stream::{Group as ConsumerGroup, Id, Pending, Policy, Stream};

use super::{Reader, existing, no_group, reply_entry, reply_id, subcommand_syntax};
use crate::args::Keyword;
use crate::families::introspection::help;
use crate::families::prelude::*;

/// How many of each kind of item `FULL` lists, unless it is told.
const DEFAULT_COUNT: usize = 10;

pub(super) const COMMANDS: &[Command] =
    &Group::Stream
        .of([Command::container("xinfo", SUBCOMMANDS).doc("", "Commands that describe streams.")]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Stream.of([
    Command::read("xinfo|stream", AtLeast(3), &[Read.at(2)], stream)
        .doc("key [FULL [COUNT count]]", "Describes a stream."),
    Command::read("xinfo|groups", Exactly(3), &[Read.at(2)], groups)
        .doc("key", "Describes the groups of a stream."),
    Command::read("xinfo|consumers", Exactly(4), &[Read.at(2)], consumers).tips(&[Unstable])
        .doc("key group", "Describes the consumers of a group."),
    Command::read("xinfo|policy", Exactly(4), &[Read.at(2)], policy)
        .doc("key group", "Gives what XGROUP POLICY has set for a group."),
    help("xinfo|help"),
]);

/// Writes a name, and gives the reply to write its value to.
fn named<'r>(name: &str, reply: &'r mut Reply) -> &'r mut Reply {
    reply.bulk(name);
    reply
}

fn reply_optional(number: Option<u64>, reply: &mut Reply) {
    match number {
        Some(number) => reply.integer(number.cast_signed()),
        None => reply.null(),
    }
}

/// How many of each kind of item to list, if any.
fn parse_full(args: &mut Args) -> Result<Option<usize>, CommandError> {
    let is = |word, name: &[u8]| Keyword::new(word).upper() == name;
    match (args.next(), args.next(), args.len()) {
        (None, ..) => Ok(None),
        (Some(full), None, _) if is(full, b"FULL") => Ok(Some(DEFAULT_COUNT)),
        (Some(full), Some(count), 1) if is(full, b"FULL") && is(count, b"COUNT") => {
            Ok(Some(match args.integer()? {
                ..0 => DEFAULT_COUNT,
                0 => usize::MAX,
                count => count as usize,
            }))
        }
        _ => Err(subcommand_syntax("XINFO", args)),
    }
}

fn stream(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let stream = existing(view, args.bytes()?)?.open();
    let (count, mut reader) = (parse_full(&mut args)?, Reader::new(args.budget()));
    let (head, entries) = (stream.head, &stream.entries);
    let first_id = entries.outermost(End::Front, reader.access)?.unwrap_or(Id::ZERO);

    reply.map(15 + usize::from(count.is_none()) + usize::from(head.max_age_ms.is_some()));
    named("length", reply).unsigned(entries.len());
    named("radix-tree-keys", reply).count(entries.block_count());
    named("radix-tree-nodes", reply).count(entries.block_count() + 1);
    reply_id(head.last_id, named("last-generated-id", reply));
    reply_id(head.max_deleted_id, named("max-deleted-entry-id", reply));
    named("entries-added", reply).integer(head.entries_added.cast_signed());
    reply_id(first_id, named("recorded-first-entry-id", reply));
    named("idmp-duration", reply).integer(head.window_seconds.into());
    named("idmp-maxsize", reply).integer(head.window_entries.into());
    named("pids-tracked", reply).count(stream.producers.iter().len());
    named("iids-tracked", reply).count(stream.producers.tracked());
    named("iids-added", reply).unsigned(head.tags_added);
    named("iids-duplicates", reply).unsigned(head.tags_repeated);
    if let Some(count) = count {
        let all = (Id::ZERO..=Id::MAX, End::Front);
        reader.reply_range(entries, all, count, named("entries", reply))?;
        named("groups", reply).array(stream.groups().len());
        for group in stream.groups() {
            reply_whole_group(&stream, group, count, &mut reader, reply)?;
        }
    } else {
        named("groups", reply).count(stream.groups().len());
        for (name, end) in [("first-entry", End::Front), ("last-entry", End::Back)] {
            reply.bulk(name);
            if reader.scan(entries, (Id::ZERO..=Id::MAX, end), 1, |it| reply_entry(it, reply))? == 0
            {
                reply.null();
            }
        }
    }
    if let Some(max_age_ms) = head.max_age_ms {
        named("max-age", reply).unsigned(max_age_ms);
    }
    Ok(())
}

fn reply_progress(
    stream: &Stream,
    group: &ConsumerGroup,
    reader: &mut Reader,
    reply: &mut Reply,
) -> Outcome {
    reader.budget.spend(super::SEEK_UNITS)?;
    reply_id(group.progress.last_id, named("last-delivered-id", reply));
    reply_optional(group.progress.entries_read, named("entries-read", reply));
    reply_optional(stream.lag(group.progress, reader.access)?, named("lag", reply));
    Ok(())
}

fn reply_whole_group(
    stream: &Stream,
    (name, group): (&[u8], &ConsumerGroup),
    count: usize,
    reader: &mut Reader,
    reply: &mut Reply,
) -> Outcome {
    let reply_delivery = |pending: Pending, reply: &mut Reply| {
        reply.integer(pending.delivered_at.0);
        reply.unsigned(pending.deliveries);
    };
    reply.map(8);
    named("name", reply).bulk(name);
    reply_progress(stream, group, reader, reply)?;
    named("pel-count", reply).count(group.pending_count());
    named("nacked-count", reply).count(group.released_count());
    reader.budget.spend(group.pending_count().min(count))?;
    named("pending", reply).array(group.pending_count().min(count));
    for pending in group.pending_from(Id::ZERO).take(count) {
        reply.array(4);
        reply_id(pending.id, reply);
        reply.bulk(group.owner(&pending).unwrap_or_default());
        reply_delivery(pending, reply);
    }
    named("consumers", reply).array(group.consumers().len());
    for consumer in group.consumers() {
        reader.budget.spend(1 + consumer.pending.min(count))?;
        reply.map(5);
        named("name", reply).bulk(&consumer.name);
        named("seen-time", reply).integer(consumer.presence.seen_at.0);
        named("active-time", reply).integer(consumer.presence.active_at.map_or(-1, |at| at.0));
        named("pel-count", reply).count(consumer.pending);
        named("pending", reply).array(consumer.pending.min(count));
        for pending in group.held_by(consumer, Id::ZERO).take(count) {
            reply.array(3);
            reply_id(pending.id, reply);
            reply_delivery(pending, reply);
        }
    }
    Ok(())
}

fn groups(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (stream, mut reader) = (existing(view, args.bytes()?)?.open(), Reader::new(args.budget()));
    reply.array(stream.groups().len());
    for (name, group) in stream.groups() {
        reply.map(6);
        named("name", reply).bulk(name);
        named("consumers", reply).count(group.consumers().len());
        named("pending", reply).count(group.pending_count());
        reply_progress(&stream, group, &mut reader, reply)?;
    }
    Ok(())
}

fn group<'v>(view: &'v mut View, args: &mut Args) -> Result<&'v ConsumerGroup, CommandError> {
    let (key, name) = (args.bytes()?, args.bytes()?);
    Ok(existing(view, key)?.with_group(name).ok_or_else(|| no_group(key, name))?.1)
}

fn consumers(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let now = view.now();
    let group = group(view, &mut args)?;
    args.budget().spend(group.consumers().len())?;
    reply.array(group.consumers().len());
    for consumer in group.consumers() {
        let since = |at: quorate_keyspace::UnixMillis| now.0.saturating_sub(at.0).max(0);
        reply.map(4);
        named("name", reply).bulk(&consumer.name);
        named("pending", reply).count(consumer.pending);
        named("idle", reply).integer(since(consumer.presence.seen_at));
        named("inactive", reply).integer(consumer.presence.active_at.map_or(-1, since));
    }
    Ok(())
}

fn policy(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let Policy { ack_wait_ms, max_deliveries, dead_letter, is_ordered } =
        group(view, &mut args)?.policy().unwrap_or_default();
    reply.map(4);
    reply_optional(ack_wait_ms, named("ackwait", reply));
    reply_optional(max_deliveries, named("maxdeliveries", reply));
    match dead_letter {
        Some(key) => named("deadletter", reply).bulk(key),
        None => named("deadletter", reply).null(),
    }
    named("ordered", reply).count(is_ordered.into());
    Ok(())
}
