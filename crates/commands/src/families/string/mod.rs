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

#[inline]
pub(super) fn reply_string(value: Option<StringRef>, reply: &mut Reply) {
    match value {
        Some(value) => reply.bulk_pieces(value.len(), value.pieces()),
        None => reply.null(),
    }
}
