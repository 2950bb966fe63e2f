//! The ways in which arguments name entries.

use std::ops::RangeInclusive;

use quorate_resp::parse_integer;
use quorate_types::stream::Id;

use crate::error::StreamError;

const MAX_ID_BYTES: usize = 127;

/// `ms-seq`, or `ms` for its first id.
#[inline]
pub(super) fn exact(text: &[u8]) -> Result<Id, StreamError> {
    with_default(text, 0)
}

pub(super) fn all_exact<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Id>, StreamError> {
    texts.map(exact).collect()
}

/// The same, or `-` or `+` for the lowest or highest id.
pub(super) fn loose(text: &[u8], default_seq: u64) -> Result<Id, StreamError> {
    match text {
        b"-" => Ok(Id::ZERO),
        b"+" => Ok(Id::MAX),
        _ => with_default(text, default_seq),
    }
}

/// `(` leaves out the id that follows it.
pub(super) fn start(text: &[u8]) -> Result<Id, StreamError> {
    match text.strip_prefix(b"(") {
        Some(text) => exact(text)?.next().ok_or(StreamError::EmptyInterval("start")),
        None => loose(text, 0),
    }
}

pub(super) fn interval(first: &[u8], last: &[u8]) -> Result<RangeInclusive<Id>, StreamError> {
    let first = start(first)?;
    let last = match last.strip_prefix(b"(") {
        Some(text) => with_default(text, u64::MAX)?.previous(),
        None => Some(loose(last, u64::MAX)?),
    };
    Ok(first..=last.ok_or(StreamError::EmptyInterval("end"))?)
}

#[inline]
fn with_default(text: &[u8], default_seq: u64) -> Result<Id, StreamError> {
    let parse = || match text.iter().position(|&byte| byte == b'-') {
        _ if text.len() > MAX_ID_BYTES => None,
        Some(dash) => Some(Id { ms: number(&text[..dash])?, seq: number(&text[dash + 1..])? }),
        None => Some(Id { ms: number(text)?, seq: default_seq }),
    };
    parse().ok_or(StreamError::InvalidId)
}

/// As in Redis, what is not a plain integer is left to the rules of C's `strtoull`.
#[inline]
fn number(text: &[u8]) -> Option<u64> {
    if let Some(plain) = parse_integer(text) {
        return plain.try_into().ok();
    }
    let text = str::from_utf8(text.trim_ascii_start()).ok()?;
    match text.strip_prefix('-').filter(|digits| !digits.starts_with('+')) {
        Some(digits) => digits.parse().ok().map(u64::wrapping_neg),
        None => text.parse().ok(),
    }
}
