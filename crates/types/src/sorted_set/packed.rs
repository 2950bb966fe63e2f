//! A small sorted set: for each entry in order, its member as an element, then its score.
//!
//! A whole score is an integer element. Any other is the byte `fc` and a little-endian double.

use std::ops::Range;

use super::{Boundary, Entry};
use crate::element::{Element, FIRST_FREE_BYTE, resize_range};
use crate::format::{FormatError, ensure};

const MAX_LEN: usize = 128;
const MAX_MEMBER_BYTES: usize = 64;
const DOUBLE: u8 = FIRST_FREE_BYTE;

/// Whether a set of `len` members may be packed with `member` among them.
#[inline]
pub fn fits_packed(len: usize, member: Element) -> bool {
    len <= MAX_LEN && !matches!(member, Element::Bytes(bytes) if bytes.len() > MAX_MEMBER_BYTES)
}

/// The entries of a run. It holds the bytes that are still unread.
#[derive(Clone)]
pub(super) struct Run<'a>(pub &'a [u8]);

impl<'a> Iterator for Run<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        (!self.0.is_empty()).then(|| {
            let member = Element::read(&mut self.0);
            let score = read_score(&mut self.0, |bytes| Some(Element::read(bytes)));
            Entry { member, score: score.expect("stored scores are well formed") }
        })
    }
}

#[inline(always)]
fn read_score<'a>(
    bytes: &mut &'a [u8],
    read_element: impl FnOnce(&mut &'a [u8]) -> Option<Element<'a>>,
) -> Option<f64> {
    if let [DOUBLE, rest @ ..] = *bytes {
        let (double, rest) = rest.split_first_chunk()?;
        *bytes = rest;
        return Some(f64::from_le_bytes(*double));
    }
    match read_element(bytes)? {
        Element::Integer(whole) => Some(whole as f64),
        Element::Bytes(_) => None,
    }
}

/// The score of `member` and the bytes of its entry, or else the number of entries.
#[inline]
pub(super) fn find(packed: &[u8], member: Element) -> Result<(f64, Range<usize>), usize> {
    let (mut run, mut start, mut len) = (Run(packed), 0, 0);
    while let Some(entry) = run.next() {
        let end = packed.len() - run.0.len();
        if entry.member == member {
            return Ok((entry.score, start..end));
        }
        (start, len) = (end, len + 1);
    }
    Err(len)
}

/// The entry's member must not be there yet.
#[inline]
pub(super) fn insert(packed: &mut Vec<u8>, new: Entry) {
    let (mut run, mut at) = (Run(packed), 0);
    while run.next().is_some_and(|entry| new.follows(entry.score, || entry.member)) {
        at = packed.len() - run.0.len();
    }
    let whole = new.score as i64;
    if (whole as f64).to_bits() == new.score.to_bits() {
        Element::Integer(whole).splice(packed, at..at);
    } else {
        let gap = resize_range(packed, at..at, 1 + size_of::<f64>());
        gap[0] = DOUBLE;
        gap[1..].copy_from_slice(&new.score.to_le_bytes());
    }
    new.member.splice(packed, at..at);
}

pub(super) fn remove_ranks(packed: &mut Vec<u8>, ranks: Range<usize>) {
    let mut run = Run(packed);
    let [start, end] = [ranks.start, ranks.len()].map(|count| {
        run.by_ref().take(count).for_each(drop);
        packed.len() - run.0.len()
    });
    packed.drain(start..end);
}

pub(super) fn check(mut packed: &[u8]) -> Result<(), FormatError> {
    let mut entries: Vec<Entry> = Vec::new();
    while !packed.is_empty() {
        let member = Element::read_checked(&mut packed)?;
        let score = read_score(&mut packed, |bytes| Element::read_checked(bytes).ok());
        let score = score.filter(|score| !score.is_nan());
        let entry = Entry { member, score: score.ok_or(FormatError::Invalid("a score is bad"))? };
        ensure(fits_packed(entries.len() + 1, member), "a sorted set is too big to be packed")?;
        let is_next = entries.last().is_none_or(|last| last.order(&entry).is_lt());
        ensure(is_next, "a sorted set is out of order")?;
        ensure(entries.iter().all(|other| other.member != member), "a member appears twice")?;
        entries.push(entry);
    }
    Ok(())
}
