//! Strings, and the counters that are kept in them.

mod condition;
pub(super) mod counter;
mod expiry;
pub(super) mod get;
pub(super) mod increx;
pub(super) mod lcs;
pub(super) mod range;
pub(super) mod set;

use quorate_keyspace::{Item, StringRef, ValueRef};

use super::prelude::*;

/// The string at `key`. Every handler here reads through it, so it alone checks the type.
#[inline]
fn string<'a>(view: &'a mut View, key: &[u8]) -> Result<Option<StringRef<'a>>, CommandError> {
    Ok(view.get(key).map(|Item { value: ValueRef::String(string), .. }| string))
}

#[inline]
fn reply_string(value: Option<StringRef>, reply: &mut Reply) {
    match value {
        Some(value) => reply.bulk_pieces(value.len(), value.pieces()),
        None => reply.null(),
    }
}
