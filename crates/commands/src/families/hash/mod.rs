//! Hashes.
//!
//! An expired field is never shown. A command first removes the expired ones among those that it
//! looks at, so that no later leader with a slower clock can bring them back.

mod deadline;
mod options;
mod read;
mod write;

use quorate_resp::MAX_REPLY_BYTES;
use quorate_types::hash::{Field, Hash};
use quorate_types::{Editor, Ref};

use super::prelude::*;
use super::weight;
use crate::Budget;

pub(super) const FILES: &[&[Command]] = &[read::COMMANDS, write::COMMANDS, deadline::COMMANDS];

/// Shows the hash at `key`, once none of the fields in `names` has expired. A missing key is empty.
#[inline]
pub(super) fn with_fields<'n, T>(
    view: &mut View,
    key: &[u8],
    names: impl IntoIterator<Item = &'n [u8]>,
    show: impl FnOnce(Ref<Hash>) -> T,
) -> Result<T, CommandError> {
    let now = view.now();
    let expire = |hash: &mut Editor<Hash>| {
        hash.expire_among(names, now);
        Ok(())
    };
    with_hash(view, key, expire, show)
}

/// Shows the hash at `key`, after `expire` if any of its fields is due. A missing key is empty.
#[inline]
fn with_hash<T>(
    view: &mut View,
    key: &[u8],
    expire: impl FnOnce(&mut Editor<Hash>) -> Outcome,
    show: impl FnOnce(Ref<Hash>) -> T,
) -> Result<T, CommandError> {
    let now = view.now();
    let hash = view.read::<Hash>(key)?.unwrap_or_default();
    if !hash.is_due(now) {
        return Ok(show(hash));
    }
    view.edit(key, "hexpired", |hash| expire(hash).map(|()| show(hash.get())))?
}

#[inline]
fn reply_value(field: Option<Field>, reply: &mut Reply) {
    match field.as_ref().map(Field::value) {
        Some(value) => reply.bulk_pieces(value.len(), value.pieces()),
        None => reply.null(),
    }
}

fn value_len(field: Option<Field>) -> usize {
    field.map_or(0, |field| field.value().len())
}

/// Pays for showing the values of fields, and checks that they fit a reply, before any is changed.
fn afford_values<'n>(
    hash: Ref<Hash>,
    names: impl Iterator<Item = &'n [u8]>,
    mut budget: Budget,
) -> Outcome {
    const FRAMING_BYTES: usize = 16;
    let mut reply_bytes = 0;
    for len in names.map(|name| value_len(hash.get(name))) {
        budget.spend(weight::of_element(len))?;
        reply_bytes += FRAMING_BYTES + len;
    }
    if reply_bytes > MAX_REPLY_BYTES { Err(CommandError::ReplyTooLarge) } else { Ok(()) }
}

/// Arguments two at a time.
#[inline]
fn pairs<'a>(
    mut args: impl Iterator<Item = &'a [u8]>,
) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    std::iter::from_fn(move || args.next().zip(args.next()))
}
