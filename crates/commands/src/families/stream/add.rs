//! Adding entries, and remembering them for producers that may send them again.

use quorate_keyspace::UnixMillis;
use quorate_types::Editor;
use quorate_types::stream::{Edit, Fields, Head, Id, MAX_ENTRY_BYTES, Stream};
use xxhash_rust::xxh3::Xxh3Default;

use super::trim::{Cut, Trim};
use super::{NO_EVENT, Reader, existing, ids, reply_id};
use crate::args::Keyword;
use crate::error::StreamError;
use crate::families::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Stream.of([
    Command::write("xadd", AtLeast(5), &[Update.at(1)], xadd).flags(&[DenyOom, Fast]).tips(&[Unstable])
        .doc("key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [<IDMPAUTO pid>|<IDMP pid iid>] \
              [<MAXLEN|MINID> [=|~] threshold [LIMIT count]] <*|id> <field value>...",
             "Adds an entry to a stream."),
    Command::write("xidmprecord", Exactly(5), &[Update.at(1)], xidmprecord).flags(&[DenyOom, Fast])
        .doc("key pid iid stream-id", "Records that a producer added an entry under its own id."),
]);

#[derive(Clone, Copy)]
enum NewId {
    Any,
    InMillisecond(u64),
    Exactly(Id),
}

impl NewId {
    #[inline]
    fn parse(text: &[u8]) -> Result<Self, StreamError> {
        match text.strip_suffix(b"-*").filter(|ms| !ms.contains(&b'-')) {
            Some(ms) => Ok(Self::InMillisecond(ids::exact(ms)?.ms)),
            None => ids::exact(text).map(Self::Exactly),
        }
    }

    #[inline]
    fn after(self, last: Id, now: UnixMillis) -> Result<Id, StreamError> {
        let next = last.next_at(now).ok_or(StreamError::IdsExhausted)?;
        let id = match self {
            Self::Any => next,
            Self::InMillisecond(ms) if ms == last.ms => Id { ms, seq: last.seq.saturating_add(1) },
            Self::InMillisecond(ms) => Id { ms, seq: 0 },
            Self::Exactly(id) => id,
        };
        if id > last { Ok(id) } else { Err(StreamError::IdNotAboveLast) }
    }
}

struct Add<'a> {
    id: NewId,
    may_create: bool,
    trim: Trim,
    /// A producer and its own id for the entry, unless that comes from the fields.
    origin: Option<(&'a [u8], Option<&'a [u8]>)>,
}

impl<'a> Add<'a> {
    /// Reads up to the fields.
    #[inline]
    fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let mut add =
            Self { id: NewId::Any, may_create: true, trim: Trim::default(), origin: None };
        while let Some(word) = args.next().filter(|word| word != b"*") {
            match Keyword::new(word).upper() {
                b"NOMKSTREAM" => add.may_create = false,
                b"IDMPAUTO" if args.len() > 0 => add.parse_origin(args, false)?,
                b"IDMP" if args.len() > 1 => add.parse_origin(args, true)?,
                option if add.trim.parse_option(option, args)? => {}
                _ => {
                    add.id = NewId::parse(word)?;
                    if add.origin.is_some() {
                        let why = "IDMP/IDMPAUTO can be used only with auto-generated IDs";
                        return Err(StreamError::Syntax(why).into());
                    }
                    break;
                }
            }
        }
        add.trim.check(false)?;
        if args.len() == 0 || args.len() % 2 == 1 {
            return Err(args.wrong_arity());
        }
        if matches!(add.id, NewId::Exactly(Id::ZERO)) {
            return Err(StreamError::ZeroId.into());
        }
        Ok(add)
    }

    fn parse_origin(&mut self, args: &mut Args<'a>, has_tag: bool) -> Outcome {
        let origin = (args.bytes()?, if has_tag { args.next() } else { None });
        let why = match (self.origin.replace(origin), origin) {
            (Some(_), _) => "IDMP/IDMPAUTO specified multiple times",
            (_, (b"", None)) => "IDMPAUTO requires a non-empty producer ID",
            (_, (b"", _)) => "IDMP requires a non-empty producer ID",
            (_, (_, Some(b""))) => "IDMP requires a non-empty idempotent ID",
            _ => return Ok(()),
        };
        Err(StreamError::Syntax(why).into())
    }

    /// Gives the entry's id, unless there is no stream to add to.
    #[inline]
    fn run(
        &self,
        stream: &mut Editor<Stream>,
        words: Args,
        now: UnixMillis,
    ) -> Result<Option<Id>, CommandError> {
        if !self.may_create && !stream.get().exists() {
            return Ok(None);
        }
        let (head, digest) = (stream.get().head(), self.origin.filter(|it| it.1.is_none()));
        let digest = digest.map(|_| digest_of(words.clone())).unwrap_or_default();
        let origin = self.origin.map(|(producer, tag)| (producer, tag.unwrap_or(&digest)));
        if let Some(id) = origin.and_then(|(name, tag)| stream.get().open().recall(name, tag, now))
        {
            let tags_repeated = head.tags_repeated.saturating_add(1);
            stream.apply(Edit::Head(Head { tags_repeated, ..head }));
            return Ok(Some(id));
        }
        let id = self.id.after(head.last_id, now)?;
        let cut = match self.trim.is_asked() {
            true => {
                self.trim.plan(&stream.get().open(), Some(id), &mut Reader::new(words.budget()))?
            }
            false => Cut::default(),
        };
        let mut fields = Fields::with_capacity(words.request().byte_len());
        words.for_each(|word| fields.push(word));
        if fields.byte_len() > MAX_ENTRY_BYTES {
            return Err(StreamError::EntryTooLarge.into());
        }

        cut.apply(stream);
        if cut.takes_new {
            let entries_added = head.entries_added.wrapping_add(1);
            stream.apply(Edit::Head(Head { last_id: id, entries_added, ..head }));
        } else {
            stream.add(id, &fields);
        }
        if let Some((producer, tag)) = origin {
            remember(stream, producer, tag, id);
        }
        stream.announce("xadd", []);
        if cut.len() > 0 {
            stream.announce("xtrim", []);
        }
        Ok(Some(id))
    }
}

fn xadd(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, add, now) = (args.bytes()?, Add::parse(&mut args)?, view.now());
    match view.edit(key, NO_EVENT, |stream| add.run(stream, args, now))?? {
        Some(id) => reply_id(id, reply),
        None => reply.null(),
    }
    Ok(())
}

fn remember(stream: &mut Editor<Stream>, producer: &[u8], tag: &[u8], id: Id) {
    let head = stream.get().head();
    stream.apply(Edit::Head(Head { tags_added: head.tags_added.saturating_add(1), ..head }));
    stream.apply(Edit::Remember { producer, tag, id });
}

/// The id that `IDMPAUTO` gives to fields in any order. It is Redis's, so it holds across `DUMP`.
fn digest_of(mut words: Args) -> Vec<u8> {
    let (mut sums, mut parities) = ([0u64; 2], [0u64; 2]);
    while let Some((name, value)) = words.next().zip(words.next()) {
        let mut hasher = Xxh3Default::new();
        [name, &(name.len() as u64).to_le_bytes(), value].iter().for_each(|it| hasher.update(it));
        let hash = hasher.digest128();
        for (at, half) in [hash as u64, (hash >> 64) as u64].into_iter().enumerate() {
            sums[at] = sums[at].wrapping_add(half);
            parities[1 - at] ^= half.rotate_left(1);
        }
    }
    (0..2).flat_map(|at| (sums[at] ^ parities[at]).to_le_bytes()).collect()
}

fn xidmprecord(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, producer, tag, now) = (args.bytes()?, args.bytes()?, args.bytes()?, view.now());
    let id = ids::exact(args.bytes()?)?;
    if producer.is_empty() || tag.is_empty() {
        let name = if producer.is_empty() { "producer" } else { "idempotent" };
        return Err(StreamError::EmptyName(name).into());
    }
    let stream = existing(view, key)?.open();
    Reader::new(args.budget()).spot(&stream.entries, id)?.ok_or(StreamError::NoSuchEntry)?;
    let known = stream.recall(producer, tag, now);
    drop(stream);
    match known {
        Some(known) if known != id => return Err(StreamError::TagTaken.into()),
        Some(_) => {}
        None => view.edit(key, NO_EVENT, |stream| remember(stream, producer, tag, id))?,
    }
    reply.ok();
    Ok(())
}
