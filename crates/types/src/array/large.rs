//! An array of many slices.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::slice::{self, Slice};
use crate::format::{self, Reader, ensure};
use crate::list::Totals;
use crate::{Loader, Piece, Saver};

/// The large form of an array.
#[derive(Clone, Default)]
pub struct Array {
    /// Each takes the indexes from its key up to the next key. None is empty.
    slices: BTreeMap<u64, Arc<Piece>>,
    pub(super) totals: Totals,
    pub(super) cursor: u64,
}

#[inline]
fn read(piece: &Piece) -> Slice<'_> {
    Slice::new(piece.bytes())
}

impl Array {
    pub(super) fn from_packed(slice: &[u8], cursor: u64) -> Self {
        let mut array = Self { cursor, ..Self::default() };
        array.attach(0, Piece::new(slice.to_vec()));
        array
    }

    pub(super) fn slice_count(&self) -> usize {
        self.slices.len()
    }

    /// The slice that would hold `index`.
    #[inline]
    pub(super) fn slice(&self, index: u64) -> Slice<'_> {
        self.slices.range(..=index).next_back().map_or_else(Slice::default, |(_, it)| read(it))
    }

    pub(super) fn slices(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Slice<'_>> {
        self.slices.range(self.key_of(range.start)..range.end).map(|(_, piece)| read(piece))
    }

    fn key_of(&self, index: u64) -> u64 {
        self.slices.range(..=index).next_back().map_or(0, |(key, _)| *key)
    }

    #[inline]
    pub(super) fn set(&mut self, index: u64, text: &[u8]) {
        let key = loop {
            let Some((&key, piece)) = self.slices.range_mut(..=index).next_back() else { break 0 };
            let slice = read(piece);
            if slice.has_room(index, text) {
                self.totals.subtract(piece.bytes(), slice.count());
                slice::set(Piece::edit(piece), index, text);
                return self.totals.add(piece.bytes(), read(piece).count());
            }
            let (span, count) = (slice.span(), slice.count());
            Piece::shrink(piece);
            if index >= span.end {
                break span.end;
            }
            let full = self.detach(key);
            if index < span.start {
                self.attach(span.start, full);
                break key;
            } else if count == 1 {
                break key;
            }
            self.attach_halves(key, &full);
        };
        let mut bytes = Vec::new();
        slice::set(&mut bytes, index, text);
        self.attach(key, Piece::new(bytes));
    }

    fn attach_halves(&mut self, key: u64, full: &Piece) {
        let middle = read(full).indexes(0..u64::MAX).nth(read(full).count() / 2);
        let middle = middle.expect("a slice has an index for each value");
        for (key, other_half) in [(key, middle..u64::MAX), (middle, 0..middle)] {
            let mut bytes = full.bytes().to_vec();
            slice::remove(&mut bytes, other_half);
            bytes.shrink_to_fit();
            self.attach(key, Piece::new(bytes));
        }
    }

    pub(super) fn remove(&mut self, range: Range<u64>) {
        let (keys, mut emptied) = (self.key_of(range.start)..range.end, Vec::new());
        for (&key, piece) in self.slices.range_mut(keys) {
            let (count, removed) = (read(piece).count(), read(piece).count_in(range.clone()));
            if removed == count {
                emptied.push(key);
            } else if removed > 0 {
                let bytes = Piece::edit(piece);
                self.totals.subtract(bytes, count);
                slice::remove(bytes, range.clone());
                self.totals.add(bytes, count - removed);
                if bytes.len() < bytes.capacity() / 2 {
                    bytes.shrink_to_fit();
                }
            }
        }
        emptied.into_iter().for_each(|key| drop(self.detach(key)));
        if self.slices.is_empty() {
            self.cursor = 0;
        }
    }

    fn attach(&mut self, key: u64, piece: Arc<Piece>) {
        if !piece.bytes().is_empty() {
            self.totals.add(piece.bytes(), read(&piece).count());
            self.slices.insert(key, piece);
        }
    }

    fn detach(&mut self, key: u64) -> Arc<Piece> {
        let piece = self.slices.remove(&key).expect("the slice exists");
        self.totals.subtract(piece.bytes(), read(&piece).count());
        piece
    }

    pub(super) fn save_slices(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        format::write(head, (self.cursor, self.slices.len()));
        self.slices.values().for_each(|piece| saver.piece(piece, head));
    }

    pub(super) fn load_slices(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        let (cursor, count): (u64, usize) = head.read()?;
        let (mut array, mut key) = (Self { cursor, ..Self::default() }, 0);
        for _ in 0..count {
            let piece = loader.piece(head)?;
            let span = Slice::checked(piece.bytes())?.span();
            ensure(key <= span.start, "slices are out of order")?;
            array.attach(key, piece);
            key = span.end;
        }
        Ok(array)
    }
}
