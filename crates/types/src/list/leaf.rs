//! A short run of elements that can be read and changed from either end.
//!
//! ```text
//! | count: 2 bytes | stem length: 1 byte | stem | body 0 .. body n-1 | tag 0 .. tag n-1 |
//! ```
//!
//! The stem is the start of the first element that the leaf was given. Each [`Item`] leaves out
//! what it shares with it. A leaf without elements has no bytes.

use std::ops::Range;

use super::item::{Encoded, Item, MAX_OVERHEAD_BYTES, body_len};
use crate::MAX_STRING_BYTES;
use crate::format::{FormatError, ensure};

/// Only a leaf with one element grows past this.
const MAX_BYTES: usize = 8 << 10;
const MAX_ELEMENTS: usize = 1024;
const MAX_STEM_BYTES: usize = 64;
const HEADER_BYTES: usize = 3;

/// The elements of a leaf that are still unread.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leaf<'a> {
    stem: &'a [u8],
    bodies: &'a [u8],
    tags: &'a [u8],
}

impl<'a> Leaf<'a> {
    /// `bytes` were written here, or have been checked.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::split(bytes).unwrap_or_default()
    }

    /// Accepts only bytes that hold some elements, and that read alike from both ends.
    pub fn checked(bytes: &'a [u8]) -> Result<Self, FormatError> {
        const MALFORMED: FormatError = FormatError::Invalid("a leaf is malformed");
        let leaf = Self::split(bytes).ok_or(MALFORMED)?;
        let mut bodies = leaf.bodies;
        for &tag in leaf.tags {
            let len = body_len(tag, |width| bodies.get(..width)).ok_or(MALFORMED)?;
            let body = bodies.split_off(..len).ok_or(MALFORMED)?;
            let item = Item::decode(tag, body, leaf.stem).ok_or(MALFORMED)?;
            ensure(item.byte_len() <= MAX_STRING_BYTES, "an element is too long")?;
            let from_back = body_len(tag, |width| body.get(len - width..));
            ensure(from_back == Some(len), "an element has two lengths")?;
        }
        ensure(bodies.is_empty(), "bytes follow the last element")?;
        ensure((1..=MAX_ELEMENTS).contains(&leaf.len()), "a leaf is empty or too full")?;
        Ok(leaf)
    }

    #[inline]
    fn split(bytes: &'a [u8]) -> Option<Self> {
        let (&[low, high, stem_len], rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        let (stem, rest) = rest.split_at_checked(stem_len.into())?;
        let bodies_len = rest.len().checked_sub(u16::from_le_bytes([low, high]).into())?;
        let (bodies, tags) = rest.split_at(bodies_len);
        Some(Self { stem, bodies, tags })
    }

    /// The elements at `range`.
    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { bodies: &self.bodies[self.offsets(range.clone())], tags: &self.tags[range], ..self }
    }

    #[inline]
    pub fn get(self, index: usize) -> Item<'a> {
        self.slice(index..index + 1).next().expect("the range has one element")
    }

    /// Where the bodies of `range` are.
    #[inline]
    fn offsets(self, range: Range<usize>) -> Range<usize> {
        let start = self.offset(range.start);
        let rest = Self { bodies: &self.bodies[start..], tags: &self.tags[range.start..], ..self };
        start..start + rest.offset(range.len())
    }

    /// Where the body at `index` starts, counted from the nearer end.
    #[inline]
    fn offset(self, index: usize) -> usize {
        let (before, after) = self.tags.split_at(index);
        if before.len() <= after.len() {
            before.iter().fold(0, |start, &tag| start + self.len_from(tag, start))
        } else {
            after.iter().rfold(self.bodies.len(), |end, &tag| end - self.len_until(tag, end))
        }
    }

    #[inline(always)]
    fn len_from(self, tag: u8, start: usize) -> usize {
        body_len(tag, |width| self.bodies.get(start..start + width)).expect(WELL_FORMED)
    }

    #[inline(always)]
    fn len_until(self, tag: u8, end: usize) -> usize {
        body_len(tag, |width| self.bodies.get(end - width..end)).expect(WELL_FORMED)
    }
}

const WELL_FORMED: &str = "stored elements are well formed";

impl<'a> Iterator for Leaf<'a> {
    type Item = Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Item<'a>> {
        let tag = *self.tags.split_off_first()?;
        let body = self.bodies.split_off(..self.len_from(tag, 0));
        Some(body.and_then(|body| Item::decode(tag, body, self.stem)).expect(WELL_FORMED))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.tags.len(), Some(self.tags.len()))
    }
}

impl DoubleEndedIterator for Leaf<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        let (tag, end) = (*self.tags.split_off_last()?, self.bodies.len());
        let body = self.bodies.split_off(end - self.len_until(tag, end)..);
        Some(body.and_then(|body| Item::decode(tag, body, self.stem)).expect(WELL_FORMED))
    }
}

impl ExactSizeIterator for Leaf<'_> {}

/// Whether `text` can be added without passing the bounds of a leaf.
#[inline]
pub(crate) fn has_room(bytes: &[u8], text: &[u8]) -> bool {
    Leaf::new(bytes).len() < MAX_ELEMENTS
        && bytes.len() + text.len() + MAX_OVERHEAD_BYTES <= MAX_BYTES
}

/// Whether two leaves together would fill at most half of one.
pub(super) fn are_sparse(first: &[u8], second: &[u8]) -> bool {
    first.len() + second.len() <= MAX_BYTES / 2
        && Leaf::new(first).len() + Leaf::new(second).len() <= MAX_ELEMENTS / 2
}

#[inline]
pub(super) fn insert(bytes: &mut Vec<u8>, index: usize, text: &[u8]) {
    insert_behind(0, bytes, index, text);
}

#[inline]
pub(super) fn push(bytes: &mut Vec<u8>, text: &[u8]) {
    insert(bytes, Leaf::new(bytes).len(), text);
}

#[inline]
pub(super) fn remove(bytes: &mut Vec<u8>, range: Range<usize>) {
    remove_behind(0, bytes, range);
}

/// Adds an element to a leaf that follows `start` other bytes.
#[inline]
pub(crate) fn insert_behind(start: usize, bytes: &mut Vec<u8>, index: usize, text: &[u8]) {
    if bytes.len() == start {
        let stem = &text[..text.len().min(MAX_STEM_BYTES)];
        bytes.extend([0, 0, stem.len() as u8]);
        bytes.extend_from_slice(stem);
    }
    let leaf = Leaf::new(&bytes[start..]);
    let (encoded, count) = (Encoded::new(text, leaf.stem), leaf.len());
    let offset = start + HEADER_BYTES + leaf.stem.len() + leaf.offset(index);
    make_room(bytes, encoded.body_len() + 1);
    encoded.insert_body(bytes, offset);
    bytes.insert(bytes.len() - (count - index), encoded.tag);
    set_count(&mut bytes[start..], count + 1);
}

/// Removes elements from a leaf that follows `start` other bytes.
#[inline]
pub(crate) fn remove_behind(start: usize, bytes: &mut Vec<u8>, range: Range<usize>) {
    let leaf = Leaf::new(&bytes[start..]);
    let (count, bodies) = (leaf.len(), leaf.offsets(range.clone()));
    if range.len() == count {
        return bytes.truncate(start);
    }
    let (bodies_start, tags_start) = (start + HEADER_BYTES + leaf.stem.len(), bytes.len() - count);
    bytes.drain(tags_start + range.start..tags_start + range.end);
    bytes.drain(bodies_start + bodies.start..bodies_start + bodies.end);
    set_count(&mut bytes[start..], count - range.len());
}

/// Removes the elements at `indexes`, which ascend, in one pass.
pub(super) fn remove_each(bytes: &mut Vec<u8>, indexes: impl Iterator<Item = usize>) {
    let mut rest = Leaf::new(bytes);
    let (count, mut tags) = (rest.len(), Vec::with_capacity(rest.len()));
    let mut kept = Vec::with_capacity(bytes.len());
    kept.extend_from_slice(&bytes[..HEADER_BYTES + rest.stem.len()]);
    for index in indexes.chain([count]) {
        let run_len = index - (count - rest.len());
        kept.extend_from_slice(rest.bodies.split_off(..rest.offset(run_len)).expect(WELL_FORMED));
        tags.extend_from_slice(rest.tags.split_off(..run_len).expect(WELL_FORMED));
        rest.next();
    }
    bytes.clear();
    if !tags.is_empty() {
        bytes.extend_from_slice(&kept);
        bytes.extend_from_slice(&tags);
        set_count(bytes, tags.len());
    }
}

/// Moves the elements from `index` on to a new leaf.
pub(super) fn split_off(bytes: &mut Vec<u8>, index: usize) -> Vec<u8> {
    let count = Leaf::new(bytes).len();
    match index {
        0 => std::mem::take(bytes),
        _ if index == count => Vec::new(),
        _ => {
            let mut later = bytes.clone();
            remove(&mut later, 0..index);
            remove(bytes, index..count);
            later
        }
    }
}

/// Grows by a quarter where a vector would double, and not past a full leaf.
#[inline]
pub(crate) fn make_room(bytes: &mut Vec<u8>, len: usize) {
    if bytes.capacity() - bytes.len() < len {
        let spare = (bytes.len() / 4 + 64).min(MAX_BYTES.saturating_sub(bytes.len() + len));
        bytes.reserve_exact(len + spare);
    }
}

#[inline]
fn set_count(bytes: &mut [u8], count: usize) {
    bytes[..2].copy_from_slice(&(count as u16).to_le_bytes());
}
