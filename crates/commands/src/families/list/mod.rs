//! Lists.

mod index;
mod pop;
mod push;
mod search;

use quorate_types::Ref;
use quorate_types::list::{End, Item, List};

use super::prelude::*;
use crate::Budget;
use crate::args::Keyword;

pub(super) const FILES: &[&[Command]] =
    &[push::COMMANDS, pop::COMMANDS, index::COMMANDS, search::COMMANDS];

/// What the length of an element adds to the cost of handling it, in units of a [`Budget`].
#[inline]
pub(super) fn cost_of(item: Item) -> usize {
    item.byte_len() / 512
}

/// The list at `key`, which is empty if the key is missing.
#[inline]
fn list<'a>(view: &'a mut View, key: &[u8]) -> Result<Ref<'a, List>, CommandError> {
    Ok(view.read(key)?.unwrap_or_default())
}

fn end_named(word: &[u8]) -> Option<End> {
    match word {
        b"LEFT" => Some(End::Front),
        b"RIGHT" => Some(End::Back),
        _ => None,
    }
}

fn parse_end(word: &[u8]) -> Result<End, CommandError> {
    end_named(Keyword::new(word).upper()).ok_or(CommandError::Syntax)
}

#[inline]
pub(super) fn reply_item(item: Option<Item>, reply: &mut Reply) {
    match item {
        Some(item) => item.with_runs(|runs| reply.bulk_pieces(item.byte_len(), runs)),
        None => reply.null(),
    }
}

/// Replies with an array of `count` items, and fails if the reply is too large to be sent.
#[inline]
pub(super) fn reply_items<'a>(
    count: usize,
    mut items: impl Iterator<Item = Option<Item<'a>>>,
    mut budget: Budget,
    reply: &mut Reply,
) -> Outcome {
    budget.spend(count / 4)?;
    reply.array(count);
    items.try_for_each(|item| {
        budget.spend(item.map_or(0, cost_of))?;
        reply_item(item, reply);
        Ok(reply.check_bound()?)
    })
}
