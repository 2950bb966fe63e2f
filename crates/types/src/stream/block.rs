//! A block of entries, with what is known of it without its bytes. Removing an entry only marks it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bincode::{Decode, Encode};

use super::run::{self, Runs};
use super::{Access, Entry, Id, Spot, Unreadable};
use crate::format::{FormatError, ensure};
use crate::list::End;
use crate::{PIECE_BYTES, Piece, Sealed};

/// A block of this size is sealed.
const FULL_BYTES: usize = 56 << 10;
/// An open block is written anew once this many entries are gone, if that is half of them.
const LEAST_COMPACTED: u32 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Span {
    /// The ids of its outermost entries, deleted or not.
    pub(super) first: Id,
    pub(super) last: Id,
    /// How many entries were written.
    count: u32,
    pub(super) live: u32,
    /// The position of the first live entry.
    start: u32,
}

#[derive(Clone)]
pub(super) struct Block {
    pub span: Span,
    /// A bit for each position past the start whose entry is deleted. Missing bits are clear.
    pub marks: Vec<u8>,
    pub content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    Open { directory: Vec<u8>, body: Arc<Piece> },
    Sealed(Arc<Sealed>),
}

impl Block {
    pub fn empty() -> Self {
        let content = Content::Open { directory: Vec::new(), body: Arc::default() };
        Self { span: Span::default(), marks: Vec::new(), content }
    }

    pub fn sealed(&self) -> Option<&Arc<Sealed>> {
        if let Content::Sealed(sealed) = &self.content { Some(sealed) } else { None }
    }

    pub fn sealed_bytes(&self) -> usize {
        self.sealed().map_or(0, |sealed| sealed.len())
    }

    #[inline]
    pub fn open_bytes(&self) -> usize {
        match &self.content {
            Content::Open { directory, body } => directory.len() + body.bytes().len(),
            Content::Sealed(_) => 0,
        }
    }

    /// Whether the entries before the first live one hide its id.
    pub fn is_trimmed(&self) -> bool {
        self.span.start > 0
    }

    /// Accepts only a block that no change can panic on. It reads no sealed bytes.
    pub fn check(&self) -> Result<(), FormatError> {
        let Span { first, last, count, live, start } = self.span;
        let is_sound = (Id::ZERO < first && first <= last && count as usize <= PIECE_BYTES)
            && (self.marks.len() <= PIECE_BYTES && self.open_bytes() < FULL_BYTES)
            && (self.is_live(start) && self.marked_below(start) == 0)
            && self.marked_below(count) == self.marked_below(u32::MAX)
            && self.live_below(count) == live;
        ensure(is_sound, "a block's counts disagree")?;
        let Content::Open { directory, body } = &self.content else { return Ok(()) };
        let runs = run::check(directory, body.bytes());
        let expected = (Spot { id: first, position: 0 }, Spot { id: last, position: count - 1 });
        ensure(runs == Some(expected), "a block is malformed")
    }

    #[inline]
    pub fn is_live(&self, position: u32) -> bool {
        (self.span.start..self.span.count).contains(&position)
            && self.marks.get(position as usize / 8).is_none_or(|bits| bits & bit(position) == 0)
    }

    pub fn live_below(&self, position: u32) -> u32 {
        position.saturating_sub(self.span.start) - self.marked_below(position)
    }

    fn marked_below(&self, position: u32) -> u32 {
        let (whole, rest) = self.marks.split_at(self.marks.len().min(position as usize / 8));
        let part = rest.first().map(|bits| bits & (bit(position) - 1));
        whole.iter().chain(&part).map(|bits| bits.count_ones()).sum()
    }

    /// `position` is live.
    pub fn delete(&mut self, position: u32) {
        if position == self.span.start {
            return self.trim(1);
        }
        let at = position as usize / 8;
        self.marks.resize(self.marks.len().max(at + 1), 0);
        self.marks[at] |= bit(position);
        self.span.live -= 1;
    }

    /// Removes the first `count` live entries.
    #[inline]
    pub fn trim(&mut self, mut count: u32) {
        self.span.live -= count;
        while let Some(bits) = self.marks.get_mut(self.span.start as usize / 8) {
            let mark = *bits & bit(self.span.start);
            if mark == 0 && count == 0 {
                break;
            }
            *bits ^= mark;
            count -= u32::from(mark == 0);
            self.span.start += 1;
        }
        self.span.start += count;
    }

    /// Makes room for `fields`, and gives false if it is sealed instead.
    #[inline]
    pub fn make_room(&mut self, fields: &[u8]) -> bool {
        let gone = self.span.count - self.span.live;
        if gone >= LEAST_COMPACTED.max(self.span.live) && self.sealed().is_none() {
            self.compact();
        }
        if self.open_bytes() + fields.len() + run::MAX_OVERHEAD_BYTES > PIECE_BYTES {
            self.seal();
        }
        self.sealed().is_none()
    }

    /// The block is open, and `id` is above its last.
    #[inline]
    pub fn push(&mut self, id: Id, pairs: (usize, &[u8])) {
        self.append(id, pairs);
        if self.open_bytes() >= FULL_BYTES {
            self.seal();
        }
    }

    #[inline]
    fn append(&mut self, id: Id, pairs: (usize, &[u8])) {
        let Self { span, content: Content::Open { directory, body }, .. } = self else {
            unreachable!("a sealed block has no room")
        };
        let spot = Spot { id, position: span.count };
        run::append((directory, Piece::edit(body)), span.last, spot, pairs);
        let first = if span.count == 0 { id } else { span.first };
        *span = Span { first, last: id, count: span.count + 1, live: span.live + 1, ..*span };
    }

    #[cold]
    fn seal(&mut self) {
        if let Content::Open { directory, body } = &mut self.content {
            let bytes = run::seal(directory, std::mem::take(Piece::edit(body)));
            self.content = Content::Sealed(Sealed::new(bytes));
        }
    }

    /// Entries can grow, when they lose the one whose names they shared. It then stays as it is.
    #[cold]
    fn compact(&mut self) {
        let mut block = Self::empty();
        let copy = |entry: Entry| {
            block.append(entry.id(), (entry.pair_count(), &entry.to_fields().0));
            Ok::<_, Unreadable>(block.open_bytes() < self.open_bytes())
        };
        let all = Id::ZERO..=Id::MAX;
        match self.scan(&all, End::Front, (Access::Warm, [].iter()), copy) {
            Ok(true) => *self = block,
            _ => self.seal(),
        }
    }

    /// Visits the live entries in `range`, from one end, while `visit` gives true. Gives what it
    /// gave last.
    #[inline]
    pub fn scan<'a, E: From<Unreadable>>(
        &self,
        range: &RangeInclusive<Id>,
        from: End,
        (access, ahead): (Access, impl Iterator<Item = &'a Self>),
        mut visit: impl FnMut(Entry) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let held;
        let runs = match &self.content {
            Content::Open { directory, body } => Runs::new(directory, body.bytes()),
            Content::Sealed(sealed) => {
                held = access.bytes(sealed, ahead.filter_map(Self::sealed))?;
                Runs::of_sealed(&held).ok_or(Unreadable::Damaged)?
            }
        };
        let first = runs.seek(|it| it.id <= *range.start() || it.position <= self.span.start);
        let last = runs.seek(|it| it.id <= *range.end());
        let mut stacked = Vec::new();
        for index in first..=last {
            let index = if from == End::Front { index } else { first + last - index };
            let mut run = runs.get(index).ok_or(Unreadable::Damaged)?;
            while !run.is_empty() {
                let entry = run.read().filter(|it| self.may_hold(it.spot));
                let entry = entry.ok_or(Unreadable::Damaged)?;
                if entry.id() > *range.end() {
                    break;
                } else if entry.id() < *range.start() || !self.is_live(entry.spot.position) {
                    continue;
                } else if from == End::Back {
                    stacked.push(entry);
                } else if !visit(entry)? {
                    return Ok(false);
                }
            }
            while let Some(entry) = stacked.pop() {
                if !visit(entry)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    #[inline]
    fn may_hold(&self, spot: Spot) -> bool {
        (self.span.first..=self.span.last).contains(&spot.id) && spot.position < self.span.count
    }
}

#[inline]
fn bit(position: u32) -> u8 {
    1 << (position % 8)
}
