//! A stream's entries: a queue of blocks in the order of their ids, of which none is empty and only
//! the last may be open. No change needs the bytes of a sealed block.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::block::Block;
use super::{Access, Entry, Id, Spot, Unreadable};
use crate::format::{FormatError, ensure};
use crate::list::End;

/// How many more blocks a read of a range offers for reading ahead, when it meets a cold one.
const READ_AHEAD_BLOCKS: usize = 512;

#[derive(Clone, Default)]
pub struct Entries {
    pub(super) blocks: VecDeque<Block>,
    len: u64,
    sealed_bytes: usize,
    mark_bytes: usize,
}

impl Entries {
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The size of its blocks, in memory or not.
    pub fn stored_bytes(&self) -> usize {
        self.sealed_bytes + self.open_bytes()
    }

    pub fn sealed_bytes(&self) -> usize {
        self.sealed_bytes
    }

    /// No entry has a higher id, and none can be added at or below it.
    #[inline]
    pub fn ceiling(&self) -> Id {
        self.blocks.back().map_or(Id::ZERO, |block| block.span.last)
    }

    /// Visits the entries in `range`, from one end, while `visit` gives true.
    #[inline]
    pub fn scan<E: From<Unreadable>>(
        &self,
        range: RangeInclusive<Id>,
        from: End,
        access: Access,
        mut visit: impl FnMut(Entry) -> Result<bool, E>,
    ) -> Result<(), E> {
        let start = self.locate(*range.start());
        let end = self.blocks.partition_point(|block| block.span.first <= *range.end());
        let mut blocks = self.blocks.range(start..if range.is_empty() { start } else { end });
        while let Some(block) = take(&mut blocks, from) {
            let mut rest = blocks.clone();
            let ahead = std::iter::from_fn(|| take(&mut rest, from)).take(READ_AHEAD_BLOCKS);
            if !block.scan(&range, from, (access, ahead), &mut visit)? {
                break;
            }
        }
        Ok(())
    }

    /// What `read` makes of the entry with that id.
    pub fn find<T, E: From<Unreadable>>(
        &self,
        id: Id,
        access: Access,
        read: impl FnOnce(Entry) -> Result<T, E>,
    ) -> Result<Option<T>, E> {
        let (mut read, mut found) = (Some(read), None);
        self.scan(id..=id, End::Front, access, |entry| {
            found = read.take().map(|read| read(entry)).transpose()?;
            Ok::<_, E>(false)
        })?;
        Ok(found)
    }

    pub fn spot(&self, id: Id, access: Access) -> Result<Option<Spot>, Unreadable> {
        self.find(id, access, |entry| Ok(entry.spot))
    }

    /// The id of the entry at one end.
    pub fn outermost(&self, end: End, access: Access) -> Result<Option<Id>, Unreadable> {
        match take(&mut self.blocks.iter(), end) {
            Some(block) if end == End::Front && !block.is_trimmed() => Ok(Some(block.span.first)),
            Some(block) => Ok(first_in(block, Id::ZERO..=Id::MAX, end, access)?.map(|it| it.id)),
            None => Ok(None),
        }
    }

    /// An id that `from` and all above it compare with as they do with the first entry's. It spares
    /// a reader who is further on the first block.
    pub fn first_seen_from(&self, from: Id, access: Access) -> Result<Id, Unreadable> {
        match self.blocks.front() {
            Some(block) if block.span.last < from => Ok(block.span.last),
            _ => Ok(self.outermost(End::Front, access)?.unwrap_or(Id::ZERO)),
        }
    }

    /// How many entries have an id below `id`, up to `most`.
    pub fn count_below(&self, id: Id, most: u64, access: Access) -> Result<u64, Unreadable> {
        let mut count = 0;
        for block in self.blocks.iter().take_while(|block| block.span.first < id) {
            count += u64::from(live_below(block, id, access)?);
            if count >= most {
                return Ok(most);
            }
        }
        Ok(count)
    }

    /// How many entries have an id above `id`, up to `most`.
    pub fn count_above(&self, id: Id, most: u64, access: Access) -> Result<u64, Unreadable> {
        let (Some(next), mut count) = (id.next(), 0) else { return Ok(0) };
        for block in self.blocks.iter().rev().take_while(|block| block.span.last > id) {
            count += u64::from(block.span.live - live_below(block, next, access)?);
            if count >= most {
                return Ok(most);
            }
        }
        Ok(count)
    }

    pub(super) fn memory_bytes(&self) -> usize {
        const SHARED_PART_BYTES: usize = 64;
        let index_bytes = self.blocks.len() * (size_of::<Block>() + SHARED_PART_BYTES);
        index_bytes + self.mark_bytes + self.open_bytes()
    }

    #[inline]
    pub(super) fn open_bytes(&self) -> usize {
        self.blocks.back().map_or(0, Block::open_bytes)
    }

    pub(super) fn holds(&self, spot: Spot) -> bool {
        let block = self.blocks.get(self.locate(spot.id));
        block.is_some_and(|block| block.span.first <= spot.id && block.is_live(spot.position))
    }

    /// `id` is above the ceiling.
    #[inline]
    pub(super) fn push(&mut self, id: Id, pairs: (usize, &[u8])) {
        if self.blocks.is_empty() || !self.change(self.blocks.len() - 1, |it| it.make_room(pairs.1))
        {
            self.push_back(Block::empty());
        }
        self.change(self.blocks.len() - 1, |block| block.push(id, pairs));
    }

    /// Adds a block whose span and marks have been checked, or are known to be sound.
    pub(super) fn push_block(&mut self, block: Block) -> Result<(), FormatError> {
        let fits = self.open_bytes() == 0 && self.ceiling() < block.span.first;
        ensure(fits, "blocks are out of order").map(|()| self.push_back(block))
    }

    /// It [holds](Self::holds) `spot`.
    pub(super) fn delete(&mut self, spot: Spot) {
        self.change(self.locate(spot.id), |block| block.delete(spot.position));
    }

    /// Removes the first `count` entries, which is at most all.
    #[inline]
    pub(super) fn trim(&mut self, mut count: u64) {
        while count > 0 {
            let part = count.min(self.blocks[0].span.live.into());
            self.change(0, |block| block.trim(part as u32));
            count -= part;
        }
    }

    fn push_back(&mut self, block: Block) {
        self.len += u64::from(block.span.live);
        self.sealed_bytes += block.sealed_bytes();
        self.mark_bytes += block.marks.len();
        if self.blocks.is_empty() {
            self.blocks.reserve_exact(1);
        }
        self.blocks.push_back(block);
    }

    /// Keeps the totals true, and drops the block if it is left empty.
    #[inline]
    fn change<T>(&mut self, index: usize, change: impl FnOnce(&mut Block) -> T) -> T {
        let block = &mut self.blocks[index];
        self.len -= u64::from(block.span.live);
        self.sealed_bytes -= block.sealed_bytes();
        self.mark_bytes -= block.marks.len();
        let result = change(block);
        if block.span.live == 0 {
            self.blocks.remove(index);
            if self.blocks.len() < self.blocks.capacity() / 4 {
                self.blocks.shrink_to(2 * self.blocks.len());
            }
        } else {
            self.len += u64::from(block.span.live);
            self.sealed_bytes += block.sealed_bytes();
            self.mark_bytes += block.marks.len();
        }
        result
    }

    /// The index of the first block that reaches `id`.
    #[inline]
    fn locate(&self, id: Id) -> usize {
        self.blocks.partition_point(|block| block.span.last < id)
    }
}

#[inline]
fn take<I: DoubleEndedIterator>(items: &mut I, from: End) -> Option<I::Item> {
    if from == End::Front { items.next() } else { items.next_back() }
}

fn first_in(
    block: &Block,
    range: RangeInclusive<Id>,
    from: End,
    access: Access,
) -> Result<Option<Spot>, Unreadable> {
    let mut found = None;
    block.scan(&range, from, (access, [].iter()), |entry| {
        found = Some(entry.spot);
        Ok::<_, Unreadable>(false)
    })?;
    Ok(found)
}

/// It needs the block's bytes only if `id` falls inside it.
fn live_below(block: &Block, id: Id, access: Access) -> Result<u32, Unreadable> {
    if id <= block.span.first {
        return Ok(0);
    }
    let inside = (id <= block.span.last).then(|| first_in(block, id..=Id::MAX, End::Front, access));
    Ok(inside.transpose()?.flatten().map_or(block.span.live, |it| block.live_below(it.position)))
}
