//! A list of many leaves.
//!
//! Each leaf knows the place of its first element on a line that has no fixed origin. So a push or
//! a pop renumbers only its own leaf, and finding an index is a binary search.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::leaf::{self, Leaf};
use super::{End, Totals};
use crate::format::{self, Reader};
use crate::{Loader, Piece, Saver};

/// The large form of a list. No leaf is empty.
#[derive(Clone, Default)]
pub struct List {
    links: VecDeque<Link>,
    pub(super) totals: Totals,
}

#[derive(Clone)]
struct Link {
    place: isize,
    piece: Arc<Piece>,
}

#[inline]
fn count(piece: &Piece) -> usize {
    Leaf::new(piece.bytes()).len()
}

/// Reading and storing.
impl List {
    pub(super) fn from_packed(packed: &[u8]) -> Self {
        let mut list = Self::default();
        if !packed.is_empty() {
            list.attach(End::Back, Piece::new(packed.to_vec()));
        }
        list
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.totals.elements
    }

    pub(super) fn leaf_count(&self) -> usize {
        self.links.len()
    }

    /// The index of a leaf's first element, and the leaf.
    #[inline]
    pub(super) fn leaf(&self, at: usize) -> (usize, Leaf<'_>) {
        let link = &self.links[at];
        (link.place.abs_diff(self.links[0].place), Leaf::new(link.piece.bytes()))
    }

    /// Which leaf holds the element at `index`.
    #[inline]
    pub(super) fn locate(&self, index: usize) -> usize {
        let (place, last) = (self.links[0].place + index as isize, self.links.len() - 1);
        if self.links[last].place <= place {
            last
        } else if place < self.links[1].place {
            0
        } else {
            self.links.partition_point(|link| link.place <= place) - 1
        }
    }

    pub(super) fn save_leaves(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        format::write(head, self.links.len());
        self.links.iter().for_each(|link| saver.piece(&link.piece, head));
    }

    pub(super) fn load_leaves(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        let mut list = Self::default();
        for _ in 0..head.read::<usize>()? {
            let piece = loader.piece(head)?;
            Leaf::checked(piece.bytes())?;
            list.attach(End::Back, piece);
        }
        Ok(list)
    }
}

/// Changes at the ends.
impl List {
    #[inline]
    pub(super) fn push(&mut self, end: End, text: &[u8]) {
        let at = self.outermost(end);
        match self.links.get_mut(at) {
            Some(link) if leaf::has_room(link.piece.bytes(), text) => match end {
                End::Front => {
                    link.place -= 1;
                    self.edit(at, |bytes| leaf::insert(bytes, 0, text));
                }
                End::Back => self.edit(at, |bytes| leaf::push(bytes, text)),
            },
            full => {
                if let Some(link) = full {
                    Piece::shrink(&mut link.piece);
                }
                self.attach(end, leaf_of(text));
            }
        }
    }

    /// `left` is at most the length.
    #[inline]
    pub(super) fn trim(&mut self, end: End, mut left: usize) {
        while left > 0 {
            let at = self.outermost(end);
            let len = count(&self.links[at].piece);
            if left < len {
                self.links[at].place += if end == End::Front { left as isize } else { 0 };
                return self.edit(at, |bytes| leaf::remove(bytes, end.range(left, len)));
            }
            self.detach(at);
            left -= len;
        }
    }

    #[inline]
    fn outermost(&self, end: End) -> usize {
        if end == End::Front { 0 } else { self.links.len().saturating_sub(1) }
    }

    #[inline]
    fn edit(&mut self, at: usize, edit: impl FnOnce(&mut Vec<u8>)) {
        let bytes = Piece::edit(&mut self.links[at].piece);
        self.totals.subtract(bytes, Leaf::new(bytes).len());
        edit(bytes);
        self.totals.add(bytes, Leaf::new(bytes).len());
    }

    fn attach(&mut self, end: End, piece: Arc<Piece>) {
        let origin = self.links.front().map_or(0, |link| link.place);
        let (front, back) = (origin - count(&piece) as isize, origin + self.len() as isize);
        self.totals.add(piece.bytes(), Leaf::new(piece.bytes()).len());
        match end {
            End::Front => self.links.push_front(Link { place: front, piece }),
            End::Back => self.links.push_back(Link { place: back, piece }),
        }
    }

    fn detach(&mut self, at: usize) -> Arc<Piece> {
        let piece = self.links.remove(at).expect("the leaf exists").piece;
        self.totals.subtract(piece.bytes(), Leaf::new(piece.bytes()).len());
        if self.links.len() + 4 < self.links.capacity() / 4 {
            self.links.shrink_to(2 * self.links.len());
        }
        piece
    }
}

/// Changes in the middle, of elements that exist.
impl List {
    pub(super) fn set(&mut self, index: usize, text: &[u8]) {
        let at = self.locate(index);
        let offset = index - self.leaf(at).0;
        if leaf::has_room(self.links[at].piece.bytes(), text) {
            return self.edit(at, |bytes| {
                leaf::remove(bytes, offset..offset + 1);
                leaf::insert(bytes, offset, text);
            });
        }
        self.splice(index..index + 1, text);
    }

    /// Puts `text` in place of `range`, which starts at an element and spans one at most.
    pub(super) fn splice(&mut self, range: Range<usize>, text: &[u8]) {
        self.rework(range.start, range.start, |held, mut piece, out| {
            if !held.contains(&range.start) {
                return out.add(piece);
            }
            let offset = range.start - held.start;
            if range.len() == held.len() {
                return out.add(leaf_of(text));
            } else if held.len() == 1 && !leaf::has_room(piece.bytes(), text) {
                // A long element is not copied.
                out.add(leaf_of(text));
                return out.add(piece);
            }
            let bytes = Piece::edit(&mut piece);
            leaf::remove(bytes, offset..offset + range.len());
            if leaf::has_room(bytes, text) {
                leaf::insert(bytes, offset, text);
                return out.add(piece);
            }
            let later = Piece::new(leaf::split_off(bytes, offset));
            out.add(piece);
            out.push(text);
            out.add(later);
        });
    }

    /// `indexes` ascend.
    pub(super) fn remove_each(&mut self, mut indexes: &[usize]) {
        let Some((&first, &last)) = indexes.first().zip(indexes.last()) else { return };
        self.rework(first, last, |held, mut piece, out| {
            let inside;
            (inside, indexes) = indexes.split_at(indexes.partition_point(|&it| it < held.end));
            if inside.len() == held.len() {
                return;
            } else if !inside.is_empty() {
                let offsets = inside.iter().map(|index| index - held.start);
                leaf::remove_each(Piece::edit(&mut piece), offsets);
            }
            out.add(piece);
        });
    }

    /// Replaces the leaves from the element `first` to `last`, and their two neighbours, with what
    /// `rework` makes of each. It is told which indexes the leaf holds.
    fn rework(
        &mut self,
        first: usize,
        last: usize,
        mut rework: impl FnMut(Range<usize>, Arc<Piece>, &mut Leaves),
    ) {
        let from = self.locate(first).saturating_sub(1);
        let to = (self.locate(last) + 2).min(self.links.len());
        let (mut index, after) = (self.leaf(from).0, self.links.len() - to);
        let (mut place, old_len) = (self.links[from].place, self.len());

        let mut out = Leaves::default();
        self.links.rotate_left(from);
        for _ in from..to {
            let piece = self.detach(0);
            let held = index..index + count(&piece);
            index = held.end;
            rework(held, piece, &mut out);
        }
        for mut piece in out.0 {
            Piece::shrink(&mut piece);
            self.totals.add(piece.bytes(), Leaf::new(piece.bytes()).len());
            let next = place + count(&piece) as isize;
            self.links.push_back(Link { place, piece });
            place = next;
        }
        self.links.rotate_left(after);

        // Only the shorter side is renumbered.
        let (growth, seam) = (self.len() as isize - old_len as isize, self.links.len() - after);
        let (side, shift) =
            if after < seam { (seam..seam + after, growth) } else { (0..seam, -growth) };
        self.links.range_mut(side).for_each(|link| link.place += shift);
    }
}

fn leaf_of(text: &[u8]) -> Arc<Piece> {
    let mut bytes = Vec::new();
    leaf::push(&mut bytes, text);
    Piece::new(bytes)
}

/// New leaves, in order. Sparse neighbours are joined as they arrive.
#[derive(Default)]
struct Leaves(Vec<Arc<Piece>>);

impl Leaves {
    fn add(&mut self, piece: Arc<Piece>) {
        if self.0.last().is_some_and(|last| leaf::are_sparse(last.bytes(), piece.bytes())) {
            Leaf::new(piece.bytes()).for_each(|item| self.push(&item.to_vec()));
        } else if !piece.bytes().is_empty() {
            self.0.push(piece);
        }
    }

    fn push(&mut self, text: &[u8]) {
        match self.0.last_mut().filter(|last| leaf::has_room(last.bytes(), text)) {
            Some(last) => leaf::push(Piece::edit(last), text),
            None => self.0.push(leaf_of(text)),
        }
    }
}
