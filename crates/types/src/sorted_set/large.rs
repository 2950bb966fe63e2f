//! A large sorted set, which keeps its tree and its index in step.

use std::io;
use std::ops::Range;

use super::Entry;
use super::index::{Index, Link, Position};
use super::leaf::{self, Leaf, SLOT_BYTES, STEP_BYTES};
use super::tree::{LeafId, Place, Side, Tree};
use crate::element::Element;
use crate::format::{self, Reader, ensure};
use crate::table::KeyHasher;
use crate::{Loader, PIECE_BYTES, Piece, Saver};

/// A clone shares every leaf, and every bucket of the index.
#[derive(Clone)]
pub struct SortedSet {
    tree: Tree,
    index: Index,
    totals: Totals,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    member_bytes: usize,
    long_members: usize,
}

impl Totals {
    #[inline]
    fn add(&mut self, member: Element) {
        self.member_bytes += member.encoded_len();
        self.long_members += usize::from(member.encoded_len() > PIECE_BYTES);
    }

    #[inline]
    fn remove(&mut self, member: Element) {
        self.member_bytes -= member.encoded_len();
        self.long_members -= usize::from(member.encoded_len() > PIECE_BYTES);
    }
}

/// Reading.
impl SortedSet {
    #[inline]
    pub(super) fn tree(&self) -> &Tree {
        &self.tree
    }

    pub(super) fn estimate_bytes(&self) -> usize {
        /// The piece, its spare room, and what the tree holds of it.
        const LEAF_BYTES: usize = 80 + STEP_BYTES / 2 + 64;
        let leaves = self.tree.len() * SLOT_BYTES + self.tree.leaf_count() * LEAF_BYTES;
        self.totals.member_bytes + leaves + self.index.memory_bytes()
    }

    pub(super) fn has_long_members(&self) -> bool {
        self.totals.long_members > 0
    }

    /// The position of `member`, and its place and score if it is there.
    #[inline]
    pub(super) fn find(&self, member: Element) -> (Position, Option<(Place, f64)>) {
        let position = self.index.position(member);
        let found = self.index.leaves(position).find_map(|id| {
            let leaf = self.tree.leaf(id);
            let at = leaf.with_tag(position.tag()).find(|&at| leaf.member(at) == member)?;
            Some((Place { leaf: id, at }, leaf.score(at)))
        });
        (position, found)
    }

    /// Visits about `count` entries from position `first` on, and returns the next position.
    pub(super) fn scan<'a>(
        &'a self,
        first: Position,
        count: usize,
        mut visit: impl FnMut(Entry<'a>),
    ) -> Option<Position> {
        let mut groups = self.index.groups_from(first);
        for group in groups.by_ref().take(count) {
            for (seen, link) in group.iter().enumerate() {
                if !group[..seen].contains(link) {
                    let leaf = self.tree.leaf(link.leaf);
                    let entries = leaf.with_tag(link.position.tag()).map(|at| leaf.entry(at));
                    let is_linked = |it: &Entry| self.index.position(it.member) == link.position;
                    entries.filter(is_linked).for_each(&mut visit);
                }
            }
        }
        groups.next().map(|group| group[0].position)
    }
}

/// Changing.
impl SortedSet {
    pub(super) fn of<'a>(hasher: KeyHasher, entries: impl Iterator<Item = Entry<'a>>) -> Self {
        let mut set =
            Self { tree: Tree::new(), index: Index::new(hasher), totals: Totals::default() };
        entries.for_each(|entry| set.insert(entry, set.index.position(entry.member)));
        set
    }

    /// The entry's member, whose position is given, must not be there yet.
    #[inline]
    pub(super) fn insert(&mut self, entry: Entry, position: Position) {
        self.totals.add(entry.member);
        loop {
            let place @ Place { leaf: id, at } = self.tree.seek(entry);
            let leaf = self.tree.leaf(id);
            if leaf.has_room_for(entry.member) {
                let insert = |piece: &mut _| {
                    leaf::insert(Piece::edit(piece), at, entry, position.tag());
                };
                self.tree.edit(id, insert);
                return self.index.insert(Link { position, leaf: id });
            }
            // A set that grows at one end, as with timestamps, leaves full leaves behind.
            let is_at_an_end = [0, self.tree.len()].contains(&self.tree.rank(place));
            if is_at_an_end || leaf.len() == 1 || leaf::is_bulky(entry.member) {
                return self.insert_apart(place, entry, position);
            }
            self.split(Place { leaf: id, at: leaf.len() / 2 });
        }
    }

    /// Gives the entry a leaf of its own.
    fn insert_apart(&mut self, place: Place, entry: Entry, position: Position) {
        if (1..self.tree.leaf(place.leaf).len()).contains(&place.at) {
            self.split(place);
        }
        let piece = Piece::new(leaf::build([(entry, position.tag())].into_iter()));
        let side = if place.at == 0 { Side::Before } else { Side::After };
        let leaf = self.tree.attach(piece, side, place.leaf);
        self.index.insert(Link { position, leaf });
        self.join_if_sparse(leaf);
    }

    #[inline]
    pub(super) fn remove(&mut self, Place { leaf, at }: Place, position: Position) {
        self.totals.remove(self.tree.leaf(leaf).member(at));
        self.index.remove(Link { position, leaf });
        if self.tree.leaf(leaf).len() == 1 {
            return self.tree.detach(leaf);
        }
        self.tree.edit(leaf, |piece| leaf::remove(Piece::edit(piece), at));
        self.join_if_sparse(leaf);
    }

    /// All of `ranks` must exist.
    pub(super) fn remove_ranks(&mut self, ranks: Range<usize>) {
        let mut left = ranks.len();
        while left > 0 {
            let place @ Place { leaf: id, at } = self.tree.select(ranks.start);
            let leaf = self.tree.leaf(id);
            if left == 1 {
                return self.remove(place, self.index.position(leaf.member(at)));
            }
            let gone = at..leaf.len().min(at + left);
            for member in gone.clone().map(|at| leaf.member(at)) {
                self.totals.remove(member);
                self.index.remove(Link { position: self.index.position(member), leaf: id });
            }
            left -= gone.len();
            if gone.len() == leaf.len() {
                self.tree.detach(id);
            } else {
                let entries = leaf.tagged_entries();
                let kept = leaf::build(entries.clone().take(at).chain(entries.skip(gone.end)));
                self.tree.edit(id, |piece| *piece = Piece::new(kept));
                self.join_if_sparse(id);
            }
        }
    }

    /// Moves the entries from `place` on to a new leaf.
    fn split(&mut self, Place { leaf: id, at }: Place) {
        let entries = self.tree.leaf(id).tagged_entries();
        let (lower, upper) = (leaf::build(entries.clone().take(at)), leaf::build(entries.skip(at)));
        self.tree.edit(id, |piece| *piece = Piece::new(lower));
        let new = self.tree.attach(Piece::new(upper), Side::After, id);
        redirect(&mut self.index, self.tree.leaf(new), id, new);
    }

    #[inline]
    fn join_if_sparse(&mut self, id: LeafId) {
        let leaf = self.tree.leaf(id);
        if !leaf.is_sparse() {
            return;
        }
        let mut siblings = self.tree.siblings(id).into_iter().flatten();
        if let Some((side, host)) = siblings.find(|&(_, it)| leaf.can_join(self.tree.leaf(it))) {
            let (first, second) = match side {
                Side::Before => (self.tree.leaf(host), leaf),
                Side::After => (leaf, self.tree.leaf(host)),
            };
            let joined = leaf::build(first.tagged_entries().chain(second.tagged_entries()));
            redirect(&mut self.index, leaf, id, host);
            self.tree.edit(host, |piece| *piece = Piece::new(joined));
            self.tree.detach(id);
        }
    }
}

/// Tells the index that the entries of `moved` have gone from one leaf to another.
fn redirect(index: &mut Index, moved: Leaf, from: LeafId, to: LeafId) {
    for at in 0..moved.len() {
        index.redirect(Link { position: index.position(moved.member(at)), leaf: from }, to);
    }
}

/// Snapshots.
impl SortedSet {
    pub(super) fn save_leaves(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        format::write(head, self.tree.leaf_count());
        self.tree.leaf_ids().for_each(|leaf| saver.piece(self.tree.piece(leaf), head));
    }

    pub(super) fn load_leaves(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        let mut set = Self::of(loader.hasher().clone(), std::iter::empty());
        let mut last_id = None;
        for _ in 0..head.read::<usize>()? {
            let piece = loader.piece(head)?;
            let leaf = Leaf::checked(piece.bytes())?;
            let id = match last_id {
                Some(last_id) => set.tree.attach(piece.clone(), Side::After, last_id),
                None => {
                    set.tree.edit(LeafId::default(), |empty| *empty = piece.clone());
                    LeafId::default()
                }
            };
            let last_leaf = last_id.replace(id).map(|id| set.tree.leaf(id));
            let mut last = last_leaf.map(|leaf| leaf.entry(leaf.len() - 1));
            for (entry, tag) in leaf.tagged_entries() {
                let is_next = last.replace(entry).is_none_or(|last| last.order(&entry).is_lt());
                ensure(is_next, "a sorted set is out of order")?;
                let position = set.index.position(entry.member);
                ensure(tag == position.tag(), "a member was stored under another seed")?;
                let is_new = set.index.leaves(position).all(|other| {
                    let holder = set.tree.leaf(other);
                    let copies =
                        holder.with_tag(tag).filter(|&at| holder.member(at) == entry.member);
                    copies.count() == usize::from(other == id)
                });
                ensure(is_new, "a member appears twice")?;
                set.index.insert(Link { position, leaf: id });
                set.totals.add(entry.member);
            }
        }
        Ok(set)
    }
}
