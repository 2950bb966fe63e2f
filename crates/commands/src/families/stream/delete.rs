//! Deleting entries by id.

use std::iter::Take;

use quorate_resp::parse_integer;
use quorate_types::Editor;
use quorate_types::stream::{Edit, Head, Id, Spot, Stream};

use super::{NO_EVENT, Reader, ids, stream};
use crate::error::StreamError;
use crate::families::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Stream.of([
    Command::write("xdel", AtLeast(3), &[CheckAndDelete.at(1)], xdel).flags(&[Fast])
        .doc("key id...", "Deletes entries."),
    Command::write("xdelex", AtLeast(5), &[CheckAndDelete.at(1)], xdelex).flags(&[Fast])
        .doc("key [KEEPREF|DELREF|ACKED] IDS numids id...",
             "Deletes entries, with a rule for those that groups are not done with."),
    Command::write("xackdel", AtLeast(6), &[UpdateAndDelete.at(1)], xackdel).flags(&[Fast])
        .doc("key group [KEEPREF|DELREF|ACKED] IDS numids id...",
             "Acknowledges entries and deletes them."),
]);

/// The answers for one id.
const MISSING: i64 = -1;
const DELETED: i64 = 1;
const STILL_WANTED: i64 = 2;

/// What becomes of an entry that groups are not done with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum References {
    /// It goes, and stays pending.
    Keep,
    /// It goes, and is no longer pending.
    Delete,
    /// It stays.
    Acked,
}

impl References {
    /// Gives whether `word` is the first to name a rule.
    #[inline]
    pub fn parse_once(word: &[u8], rule: &mut Option<Self>) -> bool {
        *rule = Some(match word {
            _ if rule.is_some() => return false,
            b"KEEPREF" => Self::Keep,
            b"DELREF" => Self::Delete,
            b"ACKED" => Self::Acked,
            _ => return false,
        });
        true
    }
}

/// Whether some group has yet to read or acknowledge `id`.
pub(super) fn is_wanted(stream: &Stream, id: Id) -> bool {
    stream.groups().any(|(_, group)| group.progress.last_id < id || group.pending(id).is_some())
}

/// Gives an answer for each id. With a `group`, it deletes only what it can acknowledge there.
fn delete<'a>(
    view: &mut View,
    (key, group): (&[u8], Option<&[u8]>),
    (references, texts): (References, impl ExactSizeIterator<Item = &'a [u8]>),
    mut reader: Reader,
) -> Result<Vec<i64>, CommandError> {
    let found = stream(view, key)?;
    if !found.exists() || group.is_some_and(|name| found.with_group(name).is_none()) {
        return Ok(vec![MISSING; texts.len()]);
    }
    let (found, ids) = (found.open(), ids::all_exact(texts)?);
    if references != References::Keep {
        reader.budget.spend(ids.len().saturating_mul(found.groups().len()))?;
    }
    let spots = ids.iter().map(|&id| reader.spot(&found.entries, id));
    let spots: Vec<Option<Spot>> = spots.collect::<Result<_, _>>()?;
    drop(found);

    let edit = |stream: &mut Editor<Stream>| {
        let mut highest = None;
        let answers = ids.into_iter().zip(spots).map(|(id, spot)| {
            if group.is_some_and(|group| stream.acknowledge(group, [id]) == 0) {
                return MISSING;
            }
            match references {
                References::Acked if is_wanted(&stream.get().open(), id) => return STILL_WANTED,
                References::Delete => stream.acknowledge_everywhere(id),
                _ => {}
            }
            let is_deleted = spot.is_some_and(|spot| stream.delete(spot));
            highest = highest.max(is_deleted.then_some(id));
            if is_deleted || group.is_some() { DELETED } else { MISSING }
        });
        let (answers, head) = (answers.collect(), stream.get().head());
        if let Some(id) = highest {
            stream.apply(Edit::Head(Head { max_deleted_id: id.max(head.max_deleted_id), ..head }));
            stream.announce("xdel", []);
        }
        answers
    };
    Ok(view.edit(key, NO_EVENT, edit)?)
}

fn xdel(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, reader) = (args.bytes()?, Reader::new(args.budget()));
    let answers = delete(view, (key, None), (References::Keep, args), reader)?;
    reply.count(answers.iter().filter(|&&answer| answer == DELETED).count());
    Ok(())
}

fn xdelex(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    delete_by_rule(view, (args.bytes()?, None), args, reply)
}

fn xackdel(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    delete_by_rule(view, (args.bytes()?, args.next()), args, reply)
}

fn delete_by_rule(
    view: &mut View,
    target: (&[u8], Option<&[u8]>),
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    stream(view, target.0)?;
    let reader = Reader::new(args.budget());
    let answers = delete(view, target, parse_rule_and_ids(args)?, reader)?;
    reply.array(answers.len());
    answers.into_iter().for_each(|answer| reply.integer(answer));
    Ok(())
}

fn parse_rule_and_ids(mut args: Args) -> Result<(References, Take<Args>), CommandError> {
    let (mut references, mut texts) = (None, None);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"IDS" => {
                let count = parse_integer(args.bytes()?).filter(|&count| count > 0);
                let count = count.ok_or(StreamError::NotPositive("Number of IDs"))?;
                texts = Some(args.split_off(count as usize).ok_or(StreamError::TooFewIds)?);
            }
            word if References::parse_once(word, &mut references) => {}
            _ => return Err(CommandError::Syntax),
        }
    }
    Ok((references.unwrap_or(References::Keep), texts.ok_or(StreamError::MissingIds)?))
}
