//! A slotted page: a short list of tagged byte strings in one copy-on-write allocation.
//!
//! ```text
//! | tag 0 .. tag n-1 | end 0 .. end n-1 |   free   | entry n-1 .. entry 0 |
//! ```
//!
//! A tag is one byte. An end is two bytes: the size of its entry and of all before it. Entries are
//! packed against the back without gaps, so ends stay true when the allocation changes size.
//! A clone shares the allocation, and whichever side changes first takes a copy.

use std::ops::Range;
use std::sync::Arc;

use crate::format::{FormatError, ensure};

/// What each entry takes at the front: its tag and its end.
const INDEX_BYTES: usize = 3;

const GROWTH_BYTES: usize = 128;

#[derive(Clone, Default)]
pub(crate) struct Page {
    bytes: Arc<[u8]>,
    len: u16,
    entry_bytes: u16,
}

impl Page {
    /// Builds a page in one allocation.
    pub fn from_entries<'a>(entries: impl Iterator<Item = (u8, &'a [u8])> + Clone) -> Self {
        let (len, entry_bytes) =
            entries.clone().fold((0, 0), |(len, bytes), (_, entry)| (len + 1, bytes + entry.len()));
        let mut page = Self {
            bytes: allocate(len * INDEX_BYTES + entry_bytes),
            len: narrow(len),
            entry_bytes: narrow(entry_bytes),
        };
        let bytes = page.unshared();
        let mut end = 0;
        for (index, (tag, entry)) in entries.enumerate() {
            end += entry.len();
            let start = bytes.len() - end;
            bytes[index] = tag;
            bytes[len + 2 * index..][..2].copy_from_slice(&narrow(end).to_le_bytes());
            bytes[start..][..entry.len()].copy_from_slice(entry);
        }
        page
    }

    /// Puts back together what [`Page::parts`] gave.
    pub fn from_parts(index: &[u8], entries: &[u8]) -> Result<Self, FormatError> {
        ensure(index.len().is_multiple_of(INDEX_BYTES), "a page has a ragged index")?;
        let len = index.len() / INDEX_BYTES;
        let mut entry_bytes = 0;
        for &end in index[len..].as_chunks().0 {
            let end = u16::from_le_bytes(end);
            ensure(end > entry_bytes, "the entries of a page are out of order")?;
            entry_bytes = end;
        }
        ensure(entries.len() == entry_bytes.into(), "a page and its index disagree")?;
        Ok(Self { bytes: assemble(index, entries, 0), len: narrow(len), entry_bytes })
    }

    /// The index and the entries: everything but the free space.
    pub fn parts(&self) -> (&[u8], &[u8]) {
        let entries_start = self.bytes.len() - usize::from(self.entry_bytes);
        (&self.bytes[..self.len() * INDEX_BYTES], &self.bytes[entries_start..])
    }

    pub fn len(&self) -> usize {
        self.len.into()
    }

    /// The indexes that have `tag`, in order, and rarely one that does not. A call to `memchr` costs
    /// more than searching so few tags.
    #[inline(always)]
    pub fn candidates(&self, tag: u8) -> impl Iterator<Item = usize> {
        const ONES: u128 = u128::MAX / 0xff;
        let blocks = self.bytes.as_chunks::<16>().0;
        let (mut next_block, mut matches) = (0, 0u128);
        std::iter::from_fn(move || {
            while matches == 0 {
                let block = blocks.get(next_block).filter(|_| 16 * next_block < self.len())?;
                let differences = u128::from_le_bytes(*block) ^ (ONES * u128::from(tag));
                matches = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
                next_block += 1;
            }
            let index = 16 * (next_block - 1) + matches.trailing_zeros() as usize / 8;
            matches &= matches - 1;
            (index < self.len()).then_some(index)
        })
    }

    pub fn used_bytes(&self) -> usize {
        self.len() * INDEX_BYTES + usize::from(self.entry_bytes)
    }

    pub fn tags(&self) -> &[u8] {
        &self.bytes[..self.len()]
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.span(index)]
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> &mut [u8] {
        let end = self.end(index);
        let entry_len = self.span(index).len();
        let bytes = self.unshared();
        let start = bytes.len() - end;
        &mut bytes[start..][..entry_len]
    }

    /// Adds an entry after all others, and returns it for the caller to fill.
    #[inline]
    pub fn push(&mut self, tag: u8, entry_len: usize) -> &mut [u8] {
        let len = self.len();
        let end = narrow(usize::from(self.entry_bytes) + entry_len);
        self.reserve(INDEX_BYTES + entry_len);
        self.len += 1;
        self.entry_bytes = end;

        let bytes = Arc::get_mut(&mut self.bytes).expect("reserving unshares the page");
        bytes.copy_within(len..len * INDEX_BYTES, len + 1);
        bytes[len] = tag;
        bytes[len * INDEX_BYTES + 1..][..2].copy_from_slice(&end.to_le_bytes());
        let start = bytes.len() - usize::from(end);
        &mut bytes[start..][..entry_len]
    }

    /// Removes an entry. Those after it move down by one.
    pub fn remove(&mut self, index: usize) {
        let (len, entry_bytes) = (self.len(), usize::from(self.entry_bytes));
        let (end, removed) = (self.end(index), self.span(index).len());
        let bytes = self.unshared();

        let later = bytes.len() - entry_bytes..bytes.len() - end;
        bytes.copy_within(later.clone(), later.start + removed);

        let later_ends = len + 2 * (index + 1)..len * INDEX_BYTES;
        for end in bytes[later_ends.clone()].as_chunks_mut().0 {
            *end = (u16::from_le_bytes(*end) - removed as u16).to_le_bytes();
        }
        bytes.copy_within(index + 1..len + 2 * index, index);
        bytes.copy_within(later_ends.clone(), later_ends.start - INDEX_BYTES);

        self.len -= 1;
        self.entry_bytes -= removed as u16;
    }

    /// Gives memory back once enough is free that the next few pushes will not want it again.
    pub fn trim(&mut self) {
        if self.bytes.len() > capacity_for(self.used_bytes() * 9 / 8) + GROWTH_BYTES {
            self.reallocate(0);
        }
    }

    #[inline]
    fn end(&self, index: usize) -> usize {
        let at = self.len() + 2 * index;
        u16::from_le_bytes([self.bytes[at], self.bytes[at + 1]]).into()
    }

    #[inline]
    fn span(&self, index: usize) -> Range<usize> {
        let before = index.checked_sub(1).map_or(0, |previous| self.end(previous));
        self.bytes.len() - self.end(index)..self.bytes.len() - before
    }

    /// Makes the allocation unshared, with at least `free_bytes` free.
    #[inline]
    fn reserve(&mut self, free_bytes: usize) {
        if self.used_bytes() + free_bytes > self.bytes.len() || Arc::strong_count(&self.bytes) > 1 {
            self.reallocate(free_bytes);
        }
    }

    #[inline]
    fn unshared(&mut self) -> &mut [u8] {
        self.reserve(0);
        Arc::get_mut(&mut self.bytes).expect("reserving unshares the page")
    }

    #[cold]
    fn reallocate(&mut self, free_bytes: usize) {
        let (index, entries) = self.parts();
        self.bytes = assemble(index, entries, free_bytes);
    }
}

fn assemble(index: &[u8], entries: &[u8], free_bytes: usize) -> Arc<[u8]> {
    let mut page = allocate(index.len() + entries.len() + free_bytes);
    let bytes = Arc::get_mut(&mut page).expect("a new allocation is unshared");
    let entries_start = bytes.len() - entries.len();
    bytes[..index.len()].copy_from_slice(index);
    bytes[entries_start..].copy_from_slice(entries);
    page
}

fn allocate(needed: usize) -> Arc<[u8]> {
    std::iter::repeat_n(0, capacity_for(needed)).collect()
}

/// Rounds up a little, so that growth copies a page once in a few pushes. Free space in pages is
/// most of what a small key costs beyond its bytes.
fn capacity_for(needed: usize) -> usize {
    needed.next_multiple_of(GROWTH_BYTES)
}

fn narrow(size: usize) -> u16 {
    size.try_into().expect("chunks split or spill long before a page holds 64 KiB")
}
