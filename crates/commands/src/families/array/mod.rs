//! Arrays: values at any indexes, with gaps between them.

mod aggregate;
mod grep;
mod info;
mod posix_regex;
mod read;
mod ring;
mod write;

use std::ops::Range;

use quorate_resp::parse_integer;
use quorate_types::Ref;
use quorate_types::array::{Array, INDEXES};
use quorate_types::list::{End, Item};

use super::prelude::*;
use crate::error::ArrayError;

pub(super) const FILES: &[&[Command]] = &[
    write::COMMANDS,
    read::COMMANDS,
    ring::COMMANDS,
    aggregate::COMMANDS,
    grep::COMMANDS,
    info::COMMANDS,
];

const INVALID_INDEX: ArrayError = ArrayError::Invalid("array index");

/// The array at `key`, which is empty if the key is missing.
#[inline]
fn array<'a>(view: &'a mut View, key: &[u8]) -> Result<Ref<'a, Array>, CommandError> {
    Ok(view.read(key)?.unwrap_or_default())
}

/// Reads what C's `strtoull` reads, except for a negative number in its plain form.
#[inline]
fn parse_cursor(text: &[u8]) -> Result<u64, ArrayError> {
    let loosely = || {
        let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        let text =
            str::from_utf8(text).ok()?.trim_start_matches(|c| matches!(c, ' ' | '\t'..='\r'));
        match text.strip_prefix('-') {
            Some(digits) if !digits.starts_with('+') => digits.parse().map(u64::wrapping_neg).ok(),
            _ => text.parse().ok(),
        }
    };
    parse_integer(text).map_or_else(loosely, |plain| plain.try_into().ok()).ok_or(INVALID_INDEX)
}

#[inline]
fn parse_index(text: &[u8]) -> Result<u64, ArrayError> {
    parse_cursor(text)
        .and_then(|it| if INDEXES.contains(&it) { Ok(it) } else { Err(INVALID_INDEX) })
}

fn parse_limit(args: &mut Args) -> Result<usize, CommandError> {
    match args.integer()? {
        limit @ 1.. => Ok(limit as usize),
        _ => Err(ArrayError::NotPositive("LIMIT").into()),
    }
}

/// Consecutive indexes, in rising or falling order.
#[derive(Clone)]
struct Span {
    range: Range<u64>,
    from: End,
}

impl Span {
    /// Both are included.
    fn new(first: u64, last: u64) -> Self {
        let from = if first <= last { End::Front } else { End::Back };
        Self { range: first.min(last)..first.max(last) + 1, from }
    }

    fn parse(args: &mut Args) -> Result<Self, CommandError> {
        Ok(Self::new(parse_index(args.bytes()?)?, parse_index(args.bytes()?)?))
    }

    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn entries<'a>(self, array: Ref<'a, Array>) -> impl Iterator<Item = (u64, Item<'a>)> {
        array.scan(self.range, self.from)
    }

    /// What each index holds.
    fn slots<'a>(self, array: Ref<'a, Array>) -> impl Iterator<Item = Option<Item<'a>>> {
        let mut entries = self.clone().entries(array).peekable();
        let Self { mut range, from } = self;
        std::iter::from_fn(move || {
            let index = if from == End::Front { range.next() } else { range.next_back() }?;
            Some(entries.next_if(|entry| entry.0 == index).map(|(_, item)| item))
        })
    }
}
