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

/// Refuses, before any change, to change fields whose values could not then be shown.
fn check_values_fit<'n>(
    hash: Ref<Hash>,
    names: impl ExactSizeIterator<Item = &'n [u8]>,
) -> Outcome {
    const FRAMING_BYTES: usize = 16;
    let shown_bytes = |name| FRAMING_BYTES + hash.get(name).map_or(0, |field| field.value().len());
    if names.len() > 1 && names.map(shown_bytes).sum::<usize>() > MAX_REPLY_BYTES {
        return Err(CommandError::ReplyTooLarge);
    }
    Ok(())
}

/// Arguments two at a time.
#[inline]
fn pairs<'a>(
    mut args: impl Iterator<Item = &'a [u8]>,
) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    std::iter::from_fn(move || args.next().zip(args.next()))
}
