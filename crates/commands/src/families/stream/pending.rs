//! Acknowledging, releasing and listing the entries that a group has delivered.

use std::ops::RangeInclusive;

use quorate_keyspace::UnixMillis;
use quorate_resp::parse_integer;
use quorate_types::stream::{
    Deliveries, Group as ConsumerGroup, Id, MAX_DELIVERIES, Pending, Stream,
};

use super::{NO_EVENT, Reader, ids, reply_id, stream, with_group};
use crate::Budget;
use crate::args::{Keyword, integer};
use crate::error::{StreamError, quote};
use crate::families::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Stream.of([
    Command::write("xack", AtLeast(4), &[Update.at(1)], xack).flags(&[Fast])
        .doc("key group id...", "Acknowledges entries that a group has delivered."),
    Command::write("xnack", AtLeast(7), &[Update.at(1)], xnack).flags(&[Fast])
        .doc("key group <SILENT|FAIL|FATAL> IDS numids id... [RETRYCOUNT count] [FORCE]",
             "Releases pending entries, so that any consumer can take them at once."),
    Command::read("xpending", AtLeast(3), &[Read.at(1)], xpending).tips(&[Unstable])
        .doc("key group [[IDLE min-idle-time] start end count [consumer]]",
             "Sums up or lists the entries that are not acknowledged."),
]);

fn xack(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, group) = (args.bytes()?, args.bytes()?);
    let has_group = stream(view, key)?.with_group(group).is_some();
    let ids = if has_group { ids::all_exact(args)? } else { Vec::new() };
    reply.count(view.edit::<Stream, _>(key, NO_EVENT, |stream| stream.acknowledge(group, ids))?);
    Ok(())
}

struct Release {
    ids: Vec<Id>,
    /// What becomes of a count of deliveries, unless a new one is given.
    recount: fn(u64) -> u64,
    deliveries: Option<u64>,
    /// Whether it also takes entries that are not pending.
    is_forced: bool,
}

impl Release {
    fn parse(args: &mut Args) -> Result<Self, CommandError> {
        let recount: fn(u64) -> u64 = match Keyword::new(args.bytes()?).upper() {
            b"SILENT" => |count| count.saturating_sub(1),
            b"FAIL" => |count| count,
            b"FATAL" => |_| MAX_DELIVERIES,
            _ => return Err(StreamError::ReleaseMode.into()),
        };
        let (mut texts, mut deliveries, mut is_forced) = (None, None, false);
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"IDS" if args.len() > 0 => {
                    let count = parse_integer(args.bytes()?);
                    let count = count.filter(|count| (1..=i32::MAX.into()).contains(count));
                    let count = count.ok_or(StreamError::NotPositive("numids"))? as usize;
                    texts = Some(args.split_off(count).ok_or(StreamError::TooFewReleasedIds)?);
                }
                b"RETRYCOUNT" if args.len() > 0 => {
                    let count = u64::try_from(args.integer()?);
                    deliveries = Some(count.or(Err(StreamError::NegativeRetryCount))?);
                }
                b"FORCE" => is_forced = true,
                _ => return Err(StreamError::Unrecognized("XNACK", quote(option.as_sent)).into()),
            }
        }
        let ids = ids::all_exact(texts.ok_or(StreamError::Syntax("expected IDS keyword"))?)?;
        Ok(Self { ids, recount, deliveries, is_forced })
    }
}

fn xnack(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, mut reader) = (args.bytes()?, args.bytes()?, Reader::new(args.budget()));
    let (stream, group) = with_group(view, key, name)?;
    let (release, mut ids) = (Release::parse(&mut args)?, Vec::new());
    for &id in &release.ids {
        if group.pending(id).is_some()
            || (release.is_forced && reader.spot(&stream.entries, id)?.is_some())
        {
            ids.push(id);
        }
    }
    view.edit::<Stream, _>(key, NO_EVENT, |stream| {
        for &id in &ids {
            let old = stream.get().with_group(name).and_then(|(_, group)| group.pending(id));
            let count = (release.recount)(old.map_or(0, |pending| pending.deliveries));
            stream.deliver(name, None, &Deliveries::one(id, release.deliveries.unwrap_or(count)));
        }
    })?;
    reply.count(ids.len());
    Ok(())
}

struct Listing<'a> {
    min_idle_ms: i64,
    range: RangeInclusive<Id>,
    count: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Listing<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        if !(3..=6).contains(&args.len()) {
            return Err(CommandError::Syntax);
        }
        let (mut first, mut min_idle_ms) = (args.bytes()?, 0);
        if Keyword::new(first).upper() == b"IDLE" {
            (min_idle_ms, first) = (args.integer()?, args.bytes()?);
        }
        let (last, count) = (args.bytes()?, args.bytes()?);
        let count = integer(count, "value")?.max(0) as usize;
        Ok(Self { min_idle_ms, range: ids::interval(first, last)?, count, consumer: args.next() })
    }

    fn reply(
        &self,
        (group, all): (&ConsumerGroup, impl Iterator<Item = Pending>),
        now: UnixMillis,
        mut budget: Budget,
        reply: &mut Reply,
    ) -> Outcome {
        let (array, mut len) = (reply.begin_array(), 0);
        for pending in all.take_while(|pending| pending.id <= *self.range.end()) {
            budget.spend(1)?;
            if len == self.count {
                break;
            } else if pending.idle_from(Some(self.min_idle_ms.max(0) as u64)) <= now {
                reply.array(4);
                reply_id(pending.id, reply);
                reply.bulk(group.owner(&pending).unwrap_or_default());
                reply.integer(if pending.is_released() { -1 } else { pending.idle_ms(now) });
                reply.unsigned(pending.deliveries);
                len += 1;
            }
        }
        reply.end_array(array, len);
        Ok(())
    }
}

fn xpending(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, now, budget) = (args.bytes()?, args.bytes()?, view.now(), args.budget());
    let listing = (args.len() > 0).then(|| Listing::parse(args)).transpose()?;
    let (_, group) = with_group(view, key, name)?;
    let Some(listing) = listing else { return sum_up(group, budget, reply) };
    let first = *listing.range.start();
    match listing.consumer.map(|name| group.consumer(name)) {
        None => listing.reply((group, group.pending_from(first)), now, budget, reply),
        Some(consumer) => {
            let held = consumer.into_iter().flat_map(|consumer| group.held_by(consumer, first));
            listing.reply((group, held), now, budget, reply)
        }
    }
}

fn sum_up(group: &ConsumerGroup, mut budget: Budget, reply: &mut Reply) -> Outcome {
    reply.array(4);
    reply.count(group.pending_count());
    let Some((first, last)) = group.pending_from(Id::ZERO).next().zip(group.last_pending()) else {
        reply.null();
        reply.null();
        reply.null_array();
        return Ok(());
    };
    reply_id(first.id, reply);
    reply_id(last.id, reply);
    budget.spend(group.consumers().len())?;
    let busy = || group.consumers().filter(|consumer| consumer.pending > 0);
    reply.array(busy().count());
    for consumer in busy() {
        reply.array(2);
        reply.bulk(&consumer.name);
        reply.bulk(consumer.pending.to_string());
    }
    Ok(())
}
