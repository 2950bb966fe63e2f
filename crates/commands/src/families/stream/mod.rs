//! Streams.
//!
//! Reading an entry can fail, since its block may have to come from the disk first. So a handler
//! reads all that it needs, writing its reply as it goes, and only then changes the stream.

mod add;
mod claim;
mod delete;
mod deliver;
mod group;
mod ids;
mod info;
mod pending;
mod range;
mod read;
mod ready;
mod settings;
mod trim;
mod want;

use std::ops::RangeInclusive;

use quorate_types::Ref;
use quorate_types::list::End;
use quorate_types::stream::{Access, Entries, Entry, Group as ConsumerGroup, Id, Spot, Stream};

pub(super) use self::ready::ready;
pub use self::want::Reading;
use super::prelude::*;
use super::weight;
use crate::Budget;
use crate::error::{StreamError, quote};

pub(super) const FILES: &[&[Command]] = &[
    add::COMMANDS,
    claim::COMMANDS,
    delete::COMMANDS,
    group::COMMANDS,
    info::COMMANDS,
    pending::COMMANDS,
    range::COMMANDS,
    read::COMMANDS,
    settings::COMMANDS,
    trim::COMMANDS,
];

/// For a change of which listeners hear nothing.
const NO_EVENT: &str = "";

/// Looking for one entry costs about as much as reading this many in a row.
const SEEK_UNITS: usize = 4;

/// Reads entries for one command, and pays for them.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    budget: Budget,
    access: Access,
}

impl Reader {
    #[inline]
    pub(super) fn new(budget: Budget) -> Self {
        let access = if budget == Budget::UNLIMITED { Access::Blocking } else { Access::Warm };
        Self { budget, access }
    }

    /// Visits the first `count` entries in `range`, and gives how many there were.
    #[inline]
    pub(super) fn scan(
        &mut self,
        entries: &Entries,
        (range, from): (RangeInclusive<Id>, End),
        count: usize,
        mut visit: impl FnMut(Entry) -> Outcome,
    ) -> Result<usize, CommandError> {
        let mut visited = 0;
        if count > 0 {
            entries.scan(range, from, self.access, |entry| {
                self.budget.spend(weight_of(&entry))?;
                visited += 1;
                visit(entry).map(|()| visited < count)
            })?;
        }
        Ok(visited)
    }

    /// Gives whether there is an entry with that id.
    fn visit(
        &mut self,
        entries: &Entries,
        id: Id,
        visit: impl FnMut(Entry) -> Outcome,
    ) -> Result<bool, CommandError> {
        self.budget.spend(SEEK_UNITS)?;
        Ok(self.scan(entries, (id..=id, End::Front), 1, visit)? > 0)
    }

    fn spot(&mut self, entries: &Entries, id: Id) -> Result<Option<Spot>, CommandError> {
        self.budget.spend(SEEK_UNITS)?;
        Ok(entries.spot(id, self.access)?)
    }

    /// Replies with an array of the first `count` entries in `range`, and gives its length.
    #[inline]
    fn reply_range(
        &mut self,
        entries: &Entries,
        range: (RangeInclusive<Id>, End),
        count: usize,
        reply: &mut Reply,
    ) -> Result<usize, CommandError> {
        let array = reply.begin_array();
        let len = self.scan(entries, range, count, |entry| reply_entry(entry, reply))?;
        reply.end_array(array, len);
        Ok(len)
    }
}

#[inline]
fn weight_of(entry: &Entry) -> usize {
    weight::of_element(entry.byte_len()) + entry.pair_count() / 4
}

pub(super) fn is_id(text: &[u8]) -> bool {
    ids::exact(text).is_ok()
}

/// The ids above `id`.
#[inline]
fn after(id: Id) -> (RangeInclusive<Id>, End) {
    (id.next().map_or(Id::MAX..=Id::ZERO, |next| next..=Id::MAX), End::Front)
}

/// A missing key reads as an empty stream that does not [exist](Ref::exists).
#[inline]
fn stream<'v>(view: &'v mut View, key: &[u8]) -> Result<Ref<'v, Stream>, CommandError> {
    Ok(view.read::<Stream>(key)?.unwrap_or_default())
}

fn existing<'v>(view: &'v mut View, key: &[u8]) -> Result<Ref<'v, Stream>, CommandError> {
    view.read::<Stream>(key)?.ok_or(CommandError::NoSuchKey)
}

#[inline]
fn with_group<'v>(
    view: &'v mut View,
    key: &[u8],
    group: &[u8],
) -> Result<(&'v Stream, &'v ConsumerGroup), CommandError> {
    stream(view, key)?.with_group(group).ok_or_else(|| no_key_or_group(key, group, &""))
}

#[cold]
fn no_key_or_group(key: &[u8], group: &[u8], context: &'static &'static str) -> CommandError {
    StreamError::NoKeyOrGroup { key: quote(key), group: quote(group), context }.into()
}

#[cold]
fn no_group(key: &[u8], group: &[u8]) -> CommandError {
    StreamError::NoGroup { key: quote(key), group: quote(group) }.into()
}

#[cold]
fn subcommand_syntax(command: &'static str, args: &Args) -> CommandError {
    StreamError::SubcommandSyntax(command, quote(args.request().get(1))).into()
}

#[inline]
fn reply_id(id: Id, reply: &mut Reply) {
    id.with_text(|pieces| reply.bulk_pieces(pieces.iter().map(|it| it.len()).sum(), pieces));
}

#[inline]
fn reply_entry(entry: Entry, reply: &mut Reply) -> Outcome {
    reply.array(2);
    reply_id_and_fields(entry, reply)
}

#[inline]
fn reply_id_and_fields(entry: Entry, reply: &mut Reply) -> Outcome {
    reply_id(entry.id(), reply);
    reply.array(2 * entry.pair_count());
    entry.words().for_each(|word| reply.bulk(&*word.text()));
    Ok(reply.check_bound()?)
}
