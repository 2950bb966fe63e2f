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

use super::prelude::*;

pub(super) const FILES: &[&[Command]] = &[
    set::COMMANDS,
    get::COMMANDS,
    range::COMMANDS,
    counter::COMMANDS,
    increx::COMMANDS,
    lcs::COMMANDS,
];

/// The string at `key`. Every handler here reads through it, so it alone checks the type.
#[inline]
fn string<'a>(view: &'a mut View, key: &[u8]) -> Result<Option<StringRef<'a>>, CommandError> {
    Ok(view.string(key)?)
}

#[inline]
pub(super) fn reply_string(value: Option<StringRef>, reply: &mut Reply) {
    match value {
        Some(value) => reply.bulk_pieces(value.len(), value.pieces()),
        None => reply.null(),
    }
}
