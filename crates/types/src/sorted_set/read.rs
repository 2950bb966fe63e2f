//! Reading a sorted set in either form. Ranks count from 0, at the lowest score.

use std::iter::Take;
use std::ops::Range;

use super::index::Position;
use super::leaf::Leaf;
use super::packed::{self, Run};
use super::tree::Tree;
use super::{Boundary, Entry, SortedSet};
use crate::Ref;
use crate::element::Element;

impl<'a> Ref<'a, SortedSet> {
    pub fn len(self) -> usize {
        match self {
            Self::Packed(packed) => Run(packed).count(),
            Self::Large(set) => set.tree().len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.iter().next().is_none()
    }

    #[inline]
    pub fn score(self, member: Element) -> Option<f64> {
        match self {
            Self::Packed(packed) => packed::find(packed, member).ok().map(|(score, _)| score),
            Self::Large(set) => set.find(member).1.map(|(_, score)| score),
        }
    }

    /// The rank of `member`, and its score.
    pub fn rank(self, member: Element) -> Option<(usize, f64)> {
        match self {
            Self::Packed(packed) => {
                let found = Run(packed).enumerate().find(|(_, entry)| entry.member == member);
                found.map(|(rank, entry)| (rank, entry.score))
            }
            Self::Large(set) => {
                set.find(member).1.map(|(place, score)| (set.tree().rank(place), score))
            }
        }
    }

    /// How many entries have a score that `is_low` holds for. They must be the first ones.
    pub fn count_by_score(self, is_low: impl Fn(f64) -> bool) -> usize {
        self.count_before(ByScore(&is_low))
    }

    /// The same by member. If those are not the first entries, it is the rank of some other entry.
    pub fn count_by_member(self, is_low: impl Fn(Element) -> bool) -> usize {
        self.count_before(ByMember(&is_low))
    }

    fn count_before(self, boundary: impl Boundary) -> usize {
        match self {
            Self::Packed(packed) => {
                Run(packed).take_while(|it| boundary.follows(it.score, || it.member)).count()
            }
            Self::Large(set) => set.tree().rank(set.tree().seek(boundary)),
        }
    }

    /// Every entry, in order.
    pub fn iter(self) -> Entries<'a> {
        self.range(0..usize::MAX, false)
    }

    /// The entries of those of `ranks` that exist.
    pub fn range(self, ranks: Range<usize>, is_reversed: bool) -> Entries<'a> {
        Entries(match self {
            Self::Packed(packed) => {
                let mut run = Run(packed);
                run.by_ref().take(ranks.start).for_each(drop);
                match run.take(ranks.len()) {
                    run if is_reversed => Source::Stack(run.collect()),
                    run => Source::Run(run),
                }
            }
            Self::Large(set) => Source::Tree(Walk {
                tree: set.tree(),
                ranks: ranks.start..ranks.end.min(set.tree().len()),
                is_reversed,
                leaf: Leaf::default(),
                at: 0,
            }),
        })
    }

    /// Visits about `count` entries and returns the next cursor. From 0 until 0 comes back, it
    /// visits every member that stays, whatever else changes and whichever replica each step asks.
    pub fn scan(self, cursor: u64, count: usize, visit: impl FnMut(Entry<'a>)) -> u64 {
        match (self, u32::try_from(cursor)) {
            (Self::Packed(packed), _) => Run(packed).for_each(visit),
            (Self::Large(set), Ok(first)) => {
                return set.scan(Position(first), count, visit).map_or(0, |next| next.0.into());
            }
            (Self::Large(_), Err(_)) => {}
        }
        0
    }
}

#[derive(Clone, Copy)]
struct ByScore<F>(F);

impl<F: Fn(f64) -> bool + Copy> Boundary for ByScore<F> {
    #[inline(always)]
    fn follows<'a>(self, score: f64, _: impl FnOnce() -> Element<'a>) -> bool {
        self.0(score)
    }
}

#[derive(Clone, Copy)]
struct ByMember<F>(F);

impl<F: Fn(Element) -> bool + Copy> Boundary for ByMember<F> {
    #[inline(always)]
    fn follows<'a>(self, _: f64, member: impl FnOnce() -> Element<'a>) -> bool {
        self.0(member())
    }
}

/// Neighbouring entries of a set, in one direction.
#[derive(Clone)]
pub struct Entries<'a>(Source<'a>);

#[derive(Clone)]
enum Source<'a> {
    Run(Take<Run<'a>>),
    /// A run can only be read forwards.
    Stack(Vec<Entry<'a>>),
    Tree(Walk<'a>),
}

#[derive(Clone)]
struct Walk<'a> {
    tree: &'a Tree,
    ranks: Range<usize>,
    is_reversed: bool,
    leaf: Leaf<'a>,
    /// Where the next entry is in `leaf`, unless it is outside.
    at: usize,
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        match &mut self.0 {
            Source::Run(run) => run.next(),
            Source::Stack(stack) => stack.pop(),
            Source::Tree(Walk { tree, ranks, is_reversed, leaf, at }) => {
                let rank = if *is_reversed { ranks.next_back() } else { ranks.next() }?;
                if *at >= leaf.len() {
                    let place = tree.select(rank);
                    (*leaf, *at) = (tree.leaf(place.leaf), place.at);
                }
                let entry = leaf.entry(*at);
                *at = at.wrapping_add_signed(if *is_reversed { -1 } else { 1 });
                Some(entry)
            }
        }
    }
}
