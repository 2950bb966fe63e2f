//! Sorted sets. Geo commands keep their positions in them too.

mod add;
mod bounds;
mod combine;
mod listing;
mod member;
mod pop;
mod range;

use quorate_types::Ref;
use quorate_types::sorted_set::SortedSet;

pub(super) use self::add::{AddOptions, score};
pub(super) use self::listing::Copied;
use super::prelude::*;

pub(super) const FILES: &[&[Command]] =
    &[add::COMMANDS, member::COMMANDS, range::COMMANDS, pop::COMMANDS, combine::COMMANDS];

pub(super) type Members<'a> = Ref<'a, SortedSet>;

/// The sorted set at `key`. A missing one is empty.
#[inline]
pub(super) fn members<'a>(view: &'a mut View, key: &[u8]) -> Result<Members<'a>, CommandError> {
    Ok(view.read(key)?.unwrap_or_default())
}
