//! Ascending integers, each stored as its distance from the one before.
//!
//! Distances are LEB128. The first integer has its sign in the lowest bit instead (zigzag).
//! A change rewrites one integer's neighbour and no other.

use std::ops::Range;

use crate::element::resize_range;

const MORE: u8 = 0x80;
const MAX_VARINT_BYTES: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Integers<'a> {
    unread: &'a [u8],
    previous: Option<i64>,
}

impl<'a> Integers<'a> {
    #[inline]
    pub fn new(run: &'a [u8]) -> Self {
        Self { unread: run, previous: None }
    }

    /// Skips those below `value`.
    #[inline]
    fn starting_at(mut self, value: i64) -> Self {
        let mut ahead = self;
        while ahead.next().is_some_and(|next| next < value) {
            self = ahead;
        }
        self
    }
}

impl Iterator for Integers<'_> {
    type Item = i64;

    /// Stops before a malformed number.
    #[inline(always)]
    fn next(&mut self) -> Option<i64> {
        let mut stored = 0;
        for (index, &byte) in self.unread.iter().take(MAX_VARINT_BYTES).enumerate() {
            stored |= u64::from(byte & !MORE) << (7 * index);
            if byte < MORE {
                self.unread = &self.unread[index + 1..];
                self.previous = Some(match self.previous {
                    Some(previous) => previous.wrapping_add_unsigned(stored),
                    None => (stored >> 1) as i64 ^ -((stored & 1) as i64),
                });
                return self.previous;
            }
        }
        None
    }
}

#[inline]
pub(super) fn contains(run: &[u8], value: i64) -> bool {
    Integers::new(run).find(|&next| next >= value) == Some(value)
}

/// Adds `value` to the run that is `bytes` from `start` on. Returns whether it is new.
#[inline]
pub(super) fn insert(bytes: &mut Vec<u8>, start: usize, value: i64) -> bool {
    let before = Integers::new(&bytes[start..]).starting_at(value);
    let mut after = before;
    let next = after.next();
    if next != Some(value) {
        let (range, previous) = (span(bytes, before, after), before.previous);
        rewrite(bytes, range, previous, [Some(value), next]);
    }
    next != Some(value)
}

/// Takes `value` from the run that is `bytes` from `start` on. Returns whether it was there.
pub(super) fn remove(bytes: &mut Vec<u8>, start: usize, value: i64) -> bool {
    let before = Integers::new(&bytes[start..]).starting_at(value);
    let mut after = before;
    let was_there = after.next() == Some(value);
    if was_there {
        let next = after.next();
        let (range, previous) = (span(bytes, before, after), before.previous);
        rewrite(bytes, range, previous, [next, None]);
    }
    was_there
}

/// How many integers any bytes hold, if they are a valid run.
pub(super) fn checked_len(run: &[u8]) -> Option<usize> {
    let (mut integers, mut len) = (Integers::new(run), 0);
    let ascends = integers.by_ref().inspect(|_| len += 1).is_sorted_by(|left, right| left < right);
    (ascends && integers.unread.is_empty()).then_some(len)
}

fn span(bytes: &[u8], before: Integers, after: Integers) -> Range<usize> {
    bytes.len() - before.unread.len()..bytes.len() - after.unread.len()
}

fn rewrite(
    bytes: &mut Vec<u8>,
    range: Range<usize>,
    mut previous: Option<i64>,
    values: [Option<i64>; 2],
) {
    let (mut encoded, mut len) = ([0; 2 * MAX_VARINT_BYTES], 0);
    for value in values.into_iter().flatten() {
        let mut stored = match previous.replace(value) {
            Some(previous) => value.abs_diff(previous),
            None => ((value << 1) ^ (value >> 63)) as u64,
        };
        while stored >= MORE.into() {
            encoded[len] = stored as u8 | MORE;
            (stored, len) = (stored >> 7, len + 1);
        }
        encoded[len] = stored as u8;
        len += 1;
    }
    resize_range(bytes, range, len).copy_from_slice(&encoded[..len]);
}
