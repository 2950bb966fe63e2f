//! Strings, and the counters that are kept in them.

mod condition;
mod counter;
mod expiry;
mod get;
mod increx;
mod lcs;
mod range;
mod set;

use quorate_keyspace::StringRef;

pub(super) use self::range::{clamped_range, is_backwards};
use super::prelude::*;

pub(super) const FILES: &[&[Command]] = &[
    set::COMMANDS,
    get::COMMANDS,
    range::COMMANDS,
    counter::COMMANDS,
    increx::COMMANDS,
    lcs::COMMANDS,
];

/// The string at `key`, for a write that shows it. The lookup counts as a hit or a miss.
fn shown<'a>(view: &'a mut View, key: &[u8]) -> Result<Option<StringRef<'a>>, CommandError> {
    view.count_lookups(true);
    view.get(key);
    view.count_lookups(false);
    Ok(view.string(key)?)
}

#[inline]
pub(super) fn reply_string(value: Option<StringRef>, reply: &mut Reply) {
    match value {
        Some(value) => reply.bulk_pieces(value.len(), value.pieces()),
        None => reply.null(),
    }
}
