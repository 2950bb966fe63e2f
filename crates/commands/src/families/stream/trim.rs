//! Removing the oldest entries, in `XTRIM` and in `XADD`.

use quorate_types::Editor;
use quorate_types::list::End;
use quorate_types::stream::{Edit, Id, Spot, Stream};

use super::delete::{References, is_wanted};
use super::{Reader, ids, stream};
use crate::error::StreamError;
use crate::families::prelude::*;

/// With `~`, entries go in steps of what Redis keeps in one node, and by default this many at most.
const STEP_ENTRIES: u64 = 100;
const STEP_BYTES: u64 = 4096;
const DEFAULT_LIMIT: u64 = 100 * STEP_ENTRIES;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Stream.of([
    Command::write("xtrim", AtLeast(4), &[CheckAndDelete.at(1)], xtrim).tips(&[Unstable])
        .doc("key <MAXLEN|MINID> [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]",
             "Removes the oldest entries of a stream."),
]);

#[derive(Clone, Copy)]
enum Bound {
    Length(u64),
    Oldest(Id),
}

#[derive(Default)]
pub(super) struct Trim {
    bound: Option<Bound>,
    is_approximate: bool,
    limit: Option<u64>,
    references: Option<References>,
}

/// What a trim removes.
#[derive(Default)]
pub(super) struct Cut {
    /// How many of the first entries.
    first: u64,
    /// Those of them that groups must let go of.
    pending: Vec<Id>,
    /// Others, past an entry that stays.
    others: Vec<Spot>,
    /// Whether the entry that is being added goes too.
    pub takes_new: bool,
}

impl Trim {
    /// Reads an option of trimming, if `word` begins one.
    #[inline]
    pub fn parse_option(&mut self, word: &[u8], args: &mut Args) -> Result<bool, CommandError> {
        match word {
            b"MAXLEN" | b"MINID" if args.len() > 0 => {
                if self.bound.is_some() {
                    let why = "MAXLEN and MINID options at the same time are not compatible";
                    return Err(StreamError::Syntax(why).into());
                }
                let mut text = args.bytes()?;
                if matches!(text, b"~" | b"=") && args.len() > 0 {
                    (self.is_approximate, text) = (text == b"~", args.bytes()?);
                }
                self.bound = Some(match word {
                    b"MINID" => Bound::Oldest(ids::exact(text)?),
                    _ => Bound::Length(not_negative(text, "MAXLEN")?),
                });
            }
            b"LIMIT" if args.len() > 0 => self.limit = Some(not_negative(args.bytes()?, "LIMIT")?),
            _ => return Ok(References::parse_once(word, &mut self.references)),
        }
        Ok(true)
    }

    #[inline]
    pub fn check(&self, needs_bound: bool) -> Result<(), StreamError> {
        Err(StreamError::Syntax(match (self.bound, self.limit) {
            (None, Some(1..)) => "LIMIT cannot be used without specifying a trimming strategy",
            (None, _) if needs_bound => "XTRIM must be called with a trimming strategy",
            (_, Some(_)) if !self.is_approximate => {
                "LIMIT cannot be used without the special ~ option"
            }
            _ => return Ok(()),
        }))
    }

    #[inline]
    pub fn is_asked(&self) -> bool {
        self.bound.is_some()
    }

    /// What goes from `stream`, once the entry `new` has been added to it.
    pub fn plan(
        &self,
        stream: &Stream,
        new: Option<Id>,
        reader: &mut Reader,
    ) -> Result<Cut, CommandError> {
        let (entries, mut cut) = (&stream.entries, Cut::default());
        let len = entries.len() + u64::from(new.is_some());
        let limit = match self.limit {
            None if self.is_approximate => DEFAULT_LIMIT,
            None | Some(0) => u64::MAX,
            Some(limit) => limit,
        };
        let (mut count, below) = match self.bound {
            None => return Ok(cut),
            Some(Bound::Length(kept)) => (len.saturating_sub(kept).min(limit), None),
            Some(Bound::Oldest(id)) if new.is_some_and(|new| new < id) => {
                (len.min(limit), Some(id))
            }
            Some(Bound::Oldest(id)) => (entries.count_below(id, limit, reader.access)?, Some(id)),
        };
        if self.is_approximate && count < len {
            let step = STEP_BYTES * entries.len() / entries.stored_bytes().max(1) as u64;
            count -= count % step.clamp(1, STEP_ENTRIES);
        }
        let blocks = count.saturating_mul(entries.block_count() as u64) / len.max(1);
        reader.budget.spend(blocks as usize)?;

        if self.references == Some(References::Acked) && stream.groups().len() > 0 {
            return Self::plan_acked(stream, new, (count, below), reader);
        }
        (cut.first, cut.takes_new) = (count.min(entries.len()), count > entries.len());
        if self.references == Some(References::Delete) && stream.groups().len() > 0 {
            let (all, mut budget) = ((Id::ZERO..=Id::MAX, End::Front), reader.budget);
            reader.scan(entries, all, cut.first as usize, |entry| {
                if stream.groups().any(|(_, group)| group.pending(entry.id()).is_some()) {
                    cut.pending.push(entry.id());
                }
                budget.spend(stream.groups().len())
            })?;
        }
        Ok(cut)
    }

    /// Takes up to `count` entries that every group is done with.
    fn plan_acked(
        stream: &Stream,
        new: Option<Id>,
        (mut count, below): (u64, Option<Id>),
        reader: &mut Reader,
    ) -> Result<Cut, CommandError> {
        let read = stream.groups().map(|(_, group)| group.progress.last_id);
        let last = read.chain(below.map(|id| id.previous().unwrap_or(id))).min();
        let (range, mut cut, mut has_kept) =
            (Id::ZERO..=last.unwrap_or(Id::MAX), Cut::default(), false);
        if count > 0 {
            stream.entries.scan(range.clone(), End::Front, reader.access, |entry| {
                reader.budget.spend(stream.groups().len())?;
                match is_wanted(stream, entry.id()) {
                    true => has_kept = true,
                    false if has_kept => cut.others.push(entry.spot),
                    false => cut.first += 1,
                }
                Ok::<_, CommandError>(cut.len() < count)
            })?;
        }
        count -= cut.len();
        cut.takes_new = count > 0 && new.is_some_and(|new| range.contains(&new));
        Ok(cut)
    }
}

impl Cut {
    #[inline]
    pub fn len(&self) -> u64 {
        self.first + self.others.len() as u64 + u64::from(self.takes_new)
    }

    /// Comes before the new entry is added.
    #[inline]
    pub fn apply(&self, stream: &mut Editor<Stream>) {
        self.pending.iter().for_each(|&id| stream.acknowledge_everywhere(id));
        self.others.iter().for_each(|&spot| _ = stream.delete(spot));
        if self.first > 0 {
            stream.apply(Edit::Trim(self.first));
        }
    }
}

fn not_negative(text: &[u8], name: &'static str) -> Result<u64, CommandError> {
    Ok(crate::args::integer(text, "value")?.try_into().or(Err(StreamError::Negative(name)))?)
}

fn xtrim(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut trim) = (args.bytes()?, Trim::default());
    while let Some(option) = args.keyword() {
        if !trim.parse_option(option.upper(), &mut args)? {
            return Err(CommandError::Syntax);
        }
    }
    trim.check(true)?;
    let cut = trim.plan(&stream(view, key)?.open(), None, &mut Reader::new(args.budget()))?;
    view.edit(key, "xtrim", |stream| cut.apply(stream))?;
    reply.unsigned(cut.len());
    Ok(())
}
