//! Keeps the leaves of a sorted set in order, and counts the entries below each branch.
//!
//! Nodes keep their ids for life and know their parents, so a leaf that the index names can be
//! ranked or changed without a search. All leaves are equally deep. There is always one, and it is
//! empty only if it is alone. A branch splits when it is full, and goes when it is empty.

use std::sync::Arc;

use super::Boundary;
use super::leaf::{self, Leaf};
use crate::Piece;

const MAX_CHILDREN: usize = 48;
const ROOT: u32 = 0;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct LeafId(u32);

/// Where an entry is or would go, until the set next changes.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub leaf: LeafId,
    pub at: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Before = 0,
    After = 1,
}

#[derive(Clone)]
pub(super) struct Tree {
    leaves: Arena<Option<Arc<Piece>>>,
    branches: Arena<Vec<Child>>,
    /// How many levels of branches lie below the root.
    depth: usize,
    len: usize,
}

/// What a branch knows of a leaf, or of a lower branch.
#[derive(Clone, Copy)]
struct Child {
    first_score: f64,
    len: usize,
    id: u32,
}

#[derive(Clone, Default)]
struct Arena<T> {
    nodes: Vec<Node<T>>,
    free: Vec<u32>,
}

#[derive(Clone, Default)]
struct Node<T> {
    parent: u32,
    contents: T,
}

impl<T: Default> Arena<T> {
    fn add(&mut self, contents: T) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            self.nodes.len() as u32 - 1
        });
        self.node_mut(id).contents = contents;
        id
    }

    fn remove(&mut self, id: u32) -> T {
        self.free.push(id);
        std::mem::take(&mut self.node_mut(id).contents)
    }

    #[inline(always)]
    fn node(&self, id: u32) -> &Node<T> {
        &self.nodes[id as usize]
    }

    #[inline(always)]
    fn node_mut(&mut self, id: u32) -> &mut Node<T> {
        &mut self.nodes[id as usize]
    }
}

/// Reading.
impl Tree {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn leaf_count(&self) -> usize {
        self.leaves.nodes.len() - self.leaves.free.len()
    }

    #[inline(always)]
    pub fn piece(&self, leaf: LeafId) -> &Arc<Piece> {
        self.leaves.node(leaf.0).contents.as_ref().expect("the leaf is in the tree")
    }

    #[inline(always)]
    pub fn leaf(&self, leaf: LeafId) -> Leaf<'_> {
        Leaf::new(self.piece(leaf).bytes())
    }

    /// Every leaf, in order.
    pub fn leaf_ids(&self) -> impl Iterator<Item = LeafId> {
        let below = |ids: Vec<u32>, _| {
            ids.into_iter().flat_map(|id| self.children(id)).map(|child| child.id).collect()
        };
        (0..=self.depth).fold(vec![ROOT], below).into_iter().map(LeafId)
    }

    /// The place of `boundary`. Between two leaves, it is the end of the first.
    #[inline]
    pub fn seek(&self, boundary: impl Boundary) -> Place {
        let leaf = LeafId((0..=self.depth).rev().fold(ROOT, |branch, height| {
            let children = self.children(branch);
            let at = children[1..].partition_point(|child| {
                let member = || self.leaf(self.first_leaf(child.id, height)).member(0);
                boundary.follows(child.first_score, member)
            });
            children[at].id
        }));
        Place { leaf, at: self.leaf(leaf).count_before(boundary) }
    }

    /// The place of the entry with this rank, which must exist.
    pub fn select(&self, mut rank: usize) -> Place {
        let leaf = LeafId((0..=self.depth).fold(ROOT, |branch, _| {
            let holds_rank =
                |child: &&Child| rank.checked_sub(child.len).inspect(|&rest| rank = rest).is_none();
            self.children(branch).iter().find(holds_rank).expect("the rank exists").id
        }));
        Place { leaf, at: rank }
    }

    /// How many entries come before `place`.
    pub fn rank(&self, place: Place) -> usize {
        let (mut id, mut rank) = (place.leaf.0, place.at);
        for height in 0..=self.depth {
            let parent = self.parent(id, height);
            let earlier = self.children(parent).iter().take_while(|child| child.id != id);
            rank += earlier.map(|child| child.len).sum::<usize>();
            id = parent;
        }
        rank
    }

    /// The leaves beside this one that have the same parent.
    pub fn siblings(&self, leaf: LeafId) -> [Option<(Side, LeafId)>; 2] {
        let (parent, at) = self.slot(leaf.0, 0);
        [(Side::Before, at.wrapping_sub(1)), (Side::After, at + 1)]
            .map(|(side, at)| Some((side, LeafId(self.children(parent).get(at)?.id))))
    }

    #[inline(always)]
    fn children(&self, branch: u32) -> &[Child] {
        &self.branches.node(branch).contents
    }

    #[inline]
    fn first_leaf(&self, id: u32, height: usize) -> LeafId {
        LeafId((0..height).fold(id, |branch, _| self.children(branch)[0].id))
    }

    /// A node of height 0 is a leaf.
    #[inline(always)]
    fn parent(&self, id: u32, height: usize) -> u32 {
        if height == 0 { self.leaves.node(id).parent } else { self.branches.node(id).parent }
    }

    /// A node's parent, and its place among the children.
    #[inline(always)]
    fn slot(&self, id: u32, height: usize) -> (u32, usize) {
        let parent = self.parent(id, height);
        let at = self.children(parent).iter().position(|child| child.id == id);
        (parent, at.expect("a parent knows its children"))
    }
}

/// Changing.
impl Tree {
    /// A tree of one empty leaf, which has the default id.
    pub fn new() -> Self {
        let (mut leaves, mut branches) = (Arena::default(), Arena::default());
        let id = leaves.add(Some(Piece::new(leaf::build(std::iter::empty()))));
        branches.add(vec![Child { first_score: 0.0, len: 0, id }]);
        Self { leaves, branches, depth: 0, len: 0 }
    }

    /// Lets `edit` change or replace a leaf's piece, and counts its entries again.
    #[inline]
    pub fn edit(&mut self, leaf: LeafId, edit: impl FnOnce(&mut Arc<Piece>)) {
        edit(self.leaves.node_mut(leaf.0).contents.as_mut().expect("the leaf is in the tree"));
        let edited = self.leaf(leaf);
        let (len, mut first_score) =
            (edited.len(), if edited.len() > 0 { edited.score(0) } else { 0.0 });
        let (mut id, mut growth) = (leaf.0, None);
        for height in 0..=self.depth {
            let (parent, at) = self.slot(id, height);
            let children = self.children_mut(parent);
            let child = &mut children[at];
            let growth = *growth.get_or_insert(len.wrapping_sub(child.len));
            (child.len, child.first_score) = (child.len.wrapping_add(growth), first_score);
            (id, first_score) = (parent, children[0].first_score);
        }
        self.len = self.len.wrapping_add(growth.unwrap_or(0));
    }

    /// Adds a leaf on one side of another.
    pub fn attach(&mut self, piece: Arc<Piece>, side: Side, beside: LeafId) -> LeafId {
        let leaf = LeafId(self.leaves.add(Some(piece)));
        let (parent, at) = self.slot(beside.0, 0);
        let child = Child { first_score: 0.0, len: 0, id: leaf.0 };
        self.children_mut(parent).insert(at + side as usize, child);
        self.leaves.node_mut(leaf.0).parent = parent;
        self.edit(leaf, |_| {});
        self.split_while_full(parent);
        leaf
    }

    /// Removes a leaf with all its entries.
    pub fn detach(&mut self, leaf: LeafId) {
        let is_alone = self.leaf_count() == 1;
        if is_alone {
            *self = Self::new();
            return;
        }
        self.len -= self.leaf(leaf).len();
        self.leaves.remove(leaf.0);
        let (mut id, mut is_gone) = (leaf.0, true);
        for height in 0..=self.depth {
            let (parent, at) = self.slot(id, height);
            if is_gone {
                self.children_mut(parent).remove(at);
            } else {
                self.children_mut(parent)[at] = self.summary(id);
            }
            is_gone = self.children(parent).is_empty();
            if is_gone {
                self.branches.remove(parent);
            }
            id = parent;
        }
        while let ([only], 1..) = (self.children(ROOT), self.depth) {
            *self.children_mut(ROOT) = self.branches.remove(only.id);
            self.depth -= 1;
            self.adopt(ROOT, self.depth + 1);
        }
    }

    fn split_while_full(&mut self, mut branch: u32) {
        let mut height = 1;
        while self.children(branch).len() > MAX_CHILDREN {
            if branch == ROOT {
                let children = std::mem::take(self.children_mut(ROOT));
                branch = self.add_branch(children, height, ROOT);
                *self.children_mut(ROOT) = vec![self.summary(branch)];
                self.depth += 1;
            }
            let (parent, at) = self.slot(branch, height);
            let upper = self.children_mut(branch).split_off(MAX_CHILDREN / 2);
            let upper = self.add_branch(upper, height, parent);
            let halves = [self.summary(branch), self.summary(upper)];
            self.children_mut(parent).splice(at..=at, halves);
            (branch, height) = (parent, height + 1);
        }
    }

    fn add_branch(&mut self, children: Vec<Child>, height: usize, parent: u32) -> u32 {
        let branch = self.branches.add(children);
        self.branches.node_mut(branch).parent = parent;
        self.adopt(branch, height);
        branch
    }

    /// Makes `branch` the parent of its children.
    fn adopt(&mut self, branch: u32, height: usize) {
        for at in 0..self.children(branch).len() {
            let id = self.children(branch)[at].id;
            match height {
                1 => self.leaves.node_mut(id).parent = branch,
                _ => self.branches.node_mut(id).parent = branch,
            }
        }
    }

    fn summary(&self, branch: u32) -> Child {
        let children = self.children(branch);
        let len = children.iter().map(|child| child.len).sum();
        Child { first_score: children[0].first_score, len, id: branch }
    }

    #[inline(always)]
    fn children_mut(&mut self, branch: u32) -> &mut Vec<Child> {
        &mut self.branches.node_mut(branch).contents
    }
}
