//! `XREAD` and `XREADGROUP`.

use std::ops::Range;
use std::time::Duration;

use quorate_keyspace::UnixMillis;
use quorate_resp::{Protocol, Request};
use quorate_types::list::End;
use quorate_types::stream::{Entry, Id};

use super::deliver::{Delivery, Member, Turn};
use super::{Reader, Reading, after, ids, no_key_or_group, reply_entry, stream, with_group};
use crate::args::{Keyword, integer};
use crate::error::StreamError;
use crate::families::prelude::*;
use crate::{Restated, Wait, Want};

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Stream.of([
    Command::read("xread", AtLeast(4), &[Read.half_after("STREAMS", key_positions)], xread)
        .flags(&[Blocking])
        .doc("[COUNT count] [BLOCK milliseconds] [MINCOUNT min-count] STREAMS key... id...",
             "Gives the entries after an id in each of some streams, or waits for them."),
    Command::write("xreadgroup", AtLeast(7), &[Read.half_after("STREAMS", key_positions).from(4)], xreadgroup)
        .flags(&[Blocking])
        .doc("GROUP group consumer [COUNT count] [BLOCK milliseconds] [MINCOUNT min-count] \
              [CLAIM min-idle-time] [NOACK] STREAMS key... id...",
             "Delivers entries to a consumer of a group, or waits for them."),
]);

/// In place of an id, for `>`.
const NEW: Id = Id::MAX;

#[inline]
fn key_positions(request: Request) -> Option<Range<usize>> {
    let mut at = 1;
    while at < request.len() {
        at += match Keyword::new(request.get(at)).upper() {
            b"NOACK" => 1,
            b"BLOCK" | b"COUNT" | b"CLAIM" | b"MINCOUNT" => 2,
            b"GROUP" => 3,
            b"STREAMS" => {
                let rest = request.len() - at - 1;
                return (rest > 0 && rest.is_multiple_of(2)).then_some(at + 1..at + 1 + rest / 2);
            }
            _ => return None,
        };
    }
    None
}

struct Options<'a> {
    member: Option<Member<'a>>,
    count: usize,
    /// With `BLOCK`, where 0 is for ever.
    timeout_ms: Option<u64>,
    least: Option<u64>,
    claim_ms: Option<u64>,
    needs_ack: bool,
}

impl<'a> Options<'a> {
    /// Reads up to the keys.
    #[inline]
    fn parse(args: &mut Args<'a>, is_group: bool, now: UnixMillis) -> Result<Self, CommandError> {
        let (member, timeout_ms, least, claim_ms) = Default::default();
        let mut it =
            Self { member, count: usize::MAX, timeout_ms, least, claim_ms, needs_ack: true };
        let only_group = |name| is_group.then_some(()).ok_or(StreamError::OnlyForGroups(name));
        loop {
            match args.keyword().ok_or(CommandError::Syntax)?.upper() {
                b"STREAMS" if args.len() > 0 => break,
                b"COUNT" => match args.integer()? {
                    ..=0 => it.count = usize::MAX,
                    count => it.count = count as usize,
                },
                b"BLOCK" => it.timeout_ms = Some(parse_timeout(args.bytes()?, now)?),
                b"MINCOUNT" => {
                    let least = Some(args.integer()?).filter(|&least| least > 0);
                    it.least = Some(least.ok_or(StreamError::NotPositive("MINCOUNT"))? as u64);
                }
                b"GROUP" if args.len() > 1 => {
                    only_group("GROUP")?;
                    it.member = Some(Member { group: args.bytes()?, consumer: args.bytes()? });
                }
                b"CLAIM" if args.len() > 0 => {
                    only_group("CLAIM")?;
                    let idle_ms = u64::try_from(integer(args.bytes()?, "min-idle-time")?);
                    it.claim_ms = Some(idle_ms.or(Err(StreamError::NotPositive("min-idle-time")))?);
                }
                b"NOACK" => it.needs_ack = only_group("NOACK").map(|()| false)?,
                _ => return Err(CommandError::Syntax),
            }
        }
        if args.len() % 2 == 1 {
            let id = if is_group { "ID or '>'" } else { "ID, '+', or '$'" };
            Err(StreamError::Unbalanced(args.command(), id).into())
        } else if is_group && it.member.is_none() {
            Err(StreamError::MissingGroup.into())
        } else if it.least.is_some() && it.timeout_ms.is_none() {
            Err(StreamError::Syntax("MINCOUNT cannot be used without BLOCK").into())
        } else {
            Ok(it)
        }
    }
}

pub(super) fn parse_timeout(text: &[u8], now: UnixMillis) -> Result<u64, CommandError> {
    match integer(text, "timeout")? {
        ..0 => Err(CommandError::NegativeTimeout),
        ms if ms.checked_add(now.0).is_none() => Err(CommandError::TimeoutOutOfRange),
        ms => Ok(ms as u64),
    }
}

/// A request, with its ids resolved.
struct Query<'a> {
    options: Options<'a>,
    sources: Vec<(&'a [u8], Id)>,
    reader: Reader,
    request: Request<'a>,
}

impl<'a> Query<'a> {
    #[inline]
    fn parse(view: &mut View, mut args: Args<'a>, is_group: bool) -> Result<Self, CommandError> {
        let options = Options::parse(&mut args, is_group, view.now())?;
        let (reader, request) = (Reader::new(args.budget()), args.request());
        let keys = args.split_off(args.len() / 2).ok_or(CommandError::Syntax)?;
        let resolve = |(key, id): (&'a [u8], &[u8])| {
            let stream = stream(view, key)?;
            if let Some(Member { group, .. }) = options.member
                && stream.with_group(group).is_none()
            {
                return Err(no_key_or_group(key, group, &" in XREADGROUP with GROUP option"));
            }
            let id = match (id, is_group) {
                (b">", true) => NEW,
                (b">", false) => return Err(StreamError::NewOnlyForGroups.into()),
                (b"$" | b"+", true) => return Err(StreamError::NotForGroups(id[0].into()).into()),
                (b"$", false) => stream.head().last_id,
                (b"+", false) => {
                    let last = stream.open().entries.outermost(End::Back, reader.access)?;
                    last.and_then(Id::previous).unwrap_or(Id::ZERO)
                }
                _ => ids::exact(id)?,
            };
            Ok((key, id))
        };
        let sources = keys.zip(args).map(resolve).collect::<Result<_, _>>()?;
        Ok(Self { options, sources, reader, request })
    }

    #[inline]
    fn run(mut self, view: &mut View, reply: &mut Reply) -> Outcome {
        let start = reply.len();
        let count = if self.has_enough(view)? { self.options.count } else { 0 };
        let served = match self.options.member {
            Some(member) => self.serve_member(view, member, count, reply)?,
            None => self.serve(view, count, reply)?,
        };
        match (served, self.options.timeout_ms) {
            (0, None) => reply.null_array(),
            (0, Some(timeout_ms)) => return Err(self.wait(view, timeout_ms)?.into()),
            _ if reply.protocol() == Protocol::Resp2 => {
                reply.insert_before(start, |reply| reply.array(served));
            }
            _ => reply.insert_before(start, |reply| reply.map(served)),
        }
        Ok(())
    }

    /// A consumer's history is never waited for.
    #[inline]
    fn has_enough(&self, view: &mut View) -> Result<bool, CommandError> {
        Ok(self.options.least.is_none_or(|least| least == 1)
            || (self.options.member.is_some() && self.sources.iter().any(|&(_, id)| id != NEW))
            || self.reading().ready_at(view, self.reader.access)? <= view.now())
    }

    /// Gives how many streams have a part in the reply.
    fn serve(
        &mut self,
        view: &mut View,
        count: usize,
        reply: &mut Reply,
    ) -> Result<usize, CommandError> {
        let mut served = 0;
        for &(key, id) in &self.sources {
            let stream = stream(view, key)?.open();
            served += reply_part(key, false, reply, |reply| {
                let write = |entry: Entry| reply_entry(entry, reply);
                self.reader.scan(&stream.entries, after(id), count, write)
            })?;
        }
        Ok(served)
    }

    #[inline]
    fn serve_member(
        &mut self,
        view: &mut View,
        member: Member,
        count: usize,
        reply: &mut Reply,
    ) -> Result<usize, CommandError> {
        let Options { mut claim_ms, needs_ack, .. } = self.options;
        let (now, is_stepwise) = (view.now(), self.repeats_a_key());
        if is_stepwise {
            // Each mention sees the changes of the one before, after which nothing may be put off.
            self.reader.budget.spend(usize::MAX)?;
        }
        let (mut turns, mut served) = (Vec::with_capacity(self.sources.len()), 0);
        for &(key, id) in &self.sources {
            let (stream, group) = with_group(view, key, member.group)?;
            let mut turn = Turn::new(group, member, now);
            // As in Redis, reading a history ends the claiming.
            claim_ms = claim_ms.filter(|_| id == NEW);
            let reader = &mut self.reader;
            let mut delivery =
                Delivery { stream, group, reader, turn: &mut turn, now, claim_ms, needs_ack };
            served += reply_part(key, id != NEW, reply, |reply| match id {
                NEW => delivery.next(count, reply),
                _ => delivery.history((member.consumer, id), count, reply),
            })?;
            match is_stepwise {
                true => turn.apply(view, key, member)?,
                false => turns.push((key, turn)),
            }
        }
        turns.into_iter().try_for_each(|(key, turn)| turn.apply(view, key, member))?;
        Ok(served)
    }

    #[inline]
    fn repeats_a_key(&self) -> bool {
        self.sources.len() > 1 && {
            let mut keys: Vec<_> = self.sources.iter().map(|&(key, _)| key).collect();
            keys.sort_unstable();
            keys.windows(2).any(|pair| pair[0] == pair[1])
        }
    }

    fn reading(&self) -> Reading {
        Reading {
            sources: self.sources.iter().map(|&(key, id)| (key.into(), id)).collect(),
            group: self.options.member.map(|member| member.group.into()),
            claim_ms: self.options.claim_ms,
            least: self.options.least.unwrap_or(1),
        }
    }

    #[cold]
    fn wait(&self, view: &mut View, timeout_ms: u64) -> Result<Wait, CommandError> {
        let (reading, keys) = (self.reading(), self.sources.iter().map(|&(key, _)| key));
        let (retry_at, least) = (reading.ready_at(view, self.reader.access)?, reading.least);
        let timeout = (timeout_ms > 0).then(|| Duration::from_millis(timeout_ms));
        let mut wait = Wait::for_want(Want::Entries(reading), keys, timeout);
        wait.retry_at = retry_at;
        if self.options.member.is_none() || least > 1 {
            wait.again = Some(self.restated(Some(timeout_ms)));
        }
        wait.last_try = (least > 1).then(|| self.restated(None));
        Ok(wait)
    }

    /// The request with its ids as they were resolved, to wait or not to.
    fn restated(&self, timeout_ms: Option<u64>) -> Restated {
        let Options { member, count, least, claim_ms, needs_ack, .. } = self.options;
        let mut words = vec![self.request.get(0).to_vec()];
        if let Some(Member { group, consumer }) = member {
            words.extend([b"GROUP", group, consumer].map(Vec::from));
        }
        let count = (count != usize::MAX).then_some(count as u64);
        let numbers = [
            ("COUNT", count),
            ("CLAIM", claim_ms),
            ("BLOCK", timeout_ms),
            ("MINCOUNT", timeout_ms.and(least)),
        ];
        for (name, number) in numbers {
            words.extend(number.into_iter().flat_map(|it| [name.into(), it.to_string().into()]));
        }
        words.extend((!needs_ack).then(|| b"NOACK".into()));
        words.push(b"STREAMS".into());
        words.extend(self.sources.iter().map(|&(key, _)| key.into()));
        words.extend(self.sources.iter().map(|&(_, id)| id.to_text()));
        Restated(words)
    }
}

/// Replies with a key and the entries that `write` adds, if it adds any or the part `is_kept`. Gives
/// how many parts that makes.
#[inline]
fn reply_part(
    key: &[u8],
    is_kept: bool,
    reply: &mut Reply,
    write: impl FnOnce(&mut Reply) -> Result<usize, CommandError>,
) -> Result<usize, CommandError> {
    let (start, len) = (reply.len(), write(reply)?);
    if len == 0 && !is_kept {
        return Ok(0);
    }
    reply.insert_before(start, |reply| {
        if reply.protocol() == Protocol::Resp2 {
            reply.array(2);
        }
        reply.bulk(key);
        reply.array(len);
    });
    Ok(reply.check_bound().map(|()| 1)?)
}

fn xread(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    Query::parse(view, args, false)?.run(view, reply)
}

fn xreadgroup(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    Query::parse(view, args, true)?.run(view, reply)
}
