//! Handing pending entries to another consumer.

use std::collections::BTreeMap;

use quorate_keyspace::UnixMillis;
use quorate_resp::parse_integer;
use quorate_types::stream::{Id, Progress, Stream};

use super::deliver::{Member, Turn, one_more};
use super::{Reader, ids, reply_entry, reply_id, with_group};
use crate::error::{StreamError, quote};
use crate::families::prelude::*;

/// For each entry that it may claim, `XAUTOCLAIM` looks at this many.
const LOOKS_PER_CLAIM: usize = 10;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Stream.of([
    Command::write("xclaim", AtLeast(6), &[Update.at(1)], xclaim).flags(&[Fast]).tips(&[Unstable])
        .doc("key group consumer min-idle-time id... [IDLE milliseconds] [TIME unix-milliseconds] \
              [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]",
             "Hands some pending entries to a consumer."),
    Command::write("xautoclaim", AtLeast(6), &[CheckAndDelete.at(1)], xautoclaim)
        .flags(&[Fast]).tips(&[Unstable])
        .doc("key group consumer min-idle-time start [COUNT count] [JUSTID]",
             "Hands the entries that have been pending for too long to a consumer."),
]);

#[derive(Default)]
struct Options {
    delivered_at: Option<i64>,
    deliveries: Option<u64>,
    /// Whether it also takes entries that are not pending.
    is_forced: bool,
    gives_only_ids: bool,
    last_id: Id,
}

impl Options {
    fn parse(mut args: Args, now: UnixMillis) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            let has_value = args.len() > 0;
            let mut number = |name| number(args.bytes()?, name, "XCLAIM");
            match option.upper() {
                b"FORCE" => options.is_forced = true,
                b"JUSTID" => options.gives_only_ids = true,
                b"IDLE" if has_value => {
                    options.delivered_at = now.0.checked_sub(number("IDLE option")?);
                }
                b"TIME" if has_value => options.delivered_at = Some(number("TIME option")?),
                b"RETRYCOUNT" if has_value => {
                    options.deliveries = number("RETRYCOUNT option")?.try_into().ok();
                }
                b"LASTID" if has_value => options.last_id = ids::exact(args.bytes()?)?,
                _ => return Err(StreamError::Unrecognized("XCLAIM", quote(option.as_sent)).into()),
            }
        }
        Ok(options)
    }

    /// Replies with an entry that had that many `deliveries`, and gives how many it has now.
    fn take(
        &self,
        (stream, id, deliveries): (&Stream, Id, u64),
        reader: &mut Reader,
        reply: &mut Reply,
    ) -> Result<u64, CommandError> {
        if self.gives_only_ids {
            reply_id(id, reply);
            return Ok(self.deliveries.unwrap_or(deliveries));
        }
        reader.visit(&stream.entries, id, |entry| reply_entry(entry, reply))?;
        Ok(self.deliveries.unwrap_or(one_more(deliveries)))
    }
}

fn number(text: &[u8], name: &'static str, command: &'static str) -> Result<i64, CommandError> {
    Ok(parse_integer(text).ok_or(StreamError::InvalidArgument(name, command))?)
}

fn xclaim(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, now, mut reader) = (args.bytes()?, view.now(), Reader::new(args.budget()));
    let member = Member { group: args.bytes()?, consumer: args.bytes()? };
    let (stream, group) = with_group(view, key, member.group)?;
    let min_idle_ms = number(args.bytes()?, "min-idle-time", "XCLAIM")?.max(0) as u64;
    let ids: Vec<Id> = args.clone().map_while(|text| ids::exact(text).ok()).collect();
    args.split_off(ids.len());
    let options = Options::parse(args, now)?;

    let mut turn = Turn::new(group, member, now);
    turn.at = options.delivered_at.filter(|ms| (0..=now.0).contains(ms)).map_or(now, UnixMillis);
    if options.last_id > group.progress.last_id {
        turn.progress = Some(Progress { last_id: options.last_id, ..group.progress });
    }
    // An id can come twice, and then meets what its first mention left.
    let (array, mut len, mut claimed) = (reply.begin_array(), 0, BTreeMap::new());
    for id in ids {
        let idle_from = UnixMillis(turn.at.0.saturating_add_unsigned(min_idle_ms));
        let (idle_from, deliveries) = match (claimed.get(&id), group.pending(id)) {
            (Some(&deliveries), _) => (idle_from, deliveries),
            (None, Some(pending)) => (pending.idle_from(Some(min_idle_ms)), pending.deliveries),
            (None, None) if options.is_forced => (now, 1),
            (None, None) => continue,
        };
        if reader.spot(&stream.entries, id)?.is_none() {
            turn.dropped.push(id);
        } else if idle_from <= now {
            let deliveries = options.take((stream, id, deliveries), &mut reader, reply)?;
            claimed.insert(id, deliveries);
            turn.deliver(id, deliveries);
            len += 1;
        }
    }
    reply.end_array(array, len);
    turn.apply(view, key, member)
}

fn xautoclaim(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, now, mut reader) = (args.bytes()?, view.now(), Reader::new(args.budget()));
    let member = Member { group: args.bytes()?, consumer: args.bytes()? };
    let min_idle_ms = number(args.bytes()?, "min-idle-time", "XAUTOCLAIM")?.max(0) as u64;
    let (first, mut count, mut options) = (ids::start(args.bytes()?)?, 100, Options::default());
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"JUSTID" => options.gives_only_ids = true,
            b"COUNT" => {
                let given =
                    parse_integer(args.bytes()?).filter(|n| (1..=i64::MAX / 16).contains(n));
                count = given.ok_or(StreamError::ClaimCount)? as usize;
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    let (stream, group) = with_group(view, key, member.group)?;

    reply.array(3);
    let (start, array) = (reply.len(), reply.begin_array());
    let (mut turn, mut all, mut len) =
        (Turn::new(group, member, now), group.pending_from(first), 0);
    for pending in all.by_ref().take(count * LOOKS_PER_CLAIM) {
        if reader.spot(&stream.entries, pending.id)?.is_none() {
            turn.dropped.push(pending.id);
        } else if pending.idle_from(Some(min_idle_ms)) <= now {
            let taken = (stream, pending.id, pending.deliveries);
            turn.deliver(pending.id, options.take(taken, &mut reader, reply)?);
            len += 1;
        }
        if len + turn.dropped.len() == count {
            break;
        }
    }
    reply.end_array(array, len);
    let cursor = all.map(|pending| pending.id).next().unwrap_or(Id::ZERO);
    reply.insert_before(start, |reply| reply_id(cursor, reply));
    reply.array(turn.dropped.len());
    turn.dropped.iter().for_each(|&id| reply_id(id, reply));
    reply.check_bound()?;
    turn.apply(view, key, member)
}
