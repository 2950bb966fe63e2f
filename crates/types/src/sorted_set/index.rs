//! Leads from a member's hash position to the leaf that holds it, in eight bytes a member.
//!
//! It is a linear hash table addressed by a position's highest bits, so each bucket covers one span
//! of positions, and holds them sorted. Growing or shrinking splits or joins one bucket.

use std::iter::repeat_n;
use std::sync::Arc;

use super::tree::LeafId;
use crate::element::Element;
use crate::table::{Key, KeyHasher};

/// A bucket is added once they hold this many links on average, and removed at half as many.
const LOAD: usize = 64;
/// A bucket's allocation grows and shrinks by this many links.
const STEP: usize = 16;

/// Where a member's hash falls. It is the same on every replica.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position(pub u32);

impl Position {
    #[inline]
    pub fn tag(self) -> u8 {
        self.0 as u8
    }
}

/// Says that a leaf holds a member of this position. Two members may have equal links.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Link {
    pub position: Position,
    pub leaf: LeafId,
}

#[derive(Clone)]
pub(super) struct Index {
    hasher: KeyHasher,
    buckets: Vec<Bucket>,
    len: usize,
}

#[derive(Clone)]
struct Bucket {
    room: Arc<[Link]>,
    len: usize,
}

impl Bucket {
    fn new(links: &[Link]) -> Self {
        let spare = repeat_n(Link::default(), STEP - links.len() % STEP);
        Self { room: links.iter().copied().chain(spare).collect(), len: links.len() }
    }

    #[inline]
    fn links(&self) -> &[Link] {
        &self.room[..self.len]
    }
}

impl Index {
    pub fn new(hasher: KeyHasher) -> Self {
        Self { hasher, buckets: vec![Bucket::new(&[])], len: 0 }
    }

    pub fn memory_bytes(&self) -> usize {
        const BUCKET_BYTES: usize = size_of::<Bucket>() + 32 + STEP / 2 * size_of::<Link>();
        self.len * size_of::<Link>() + self.buckets.len() * BUCKET_BYTES
    }

    #[inline]
    pub fn position(&self, member: Element) -> Position {
        Position(self.hasher.hash(Key::in_root(&member.text())).position())
    }

    /// The leaves that hold a member of this position.
    #[inline]
    pub fn leaves(&self, position: Position) -> impl Iterator<Item = LeafId> {
        let (bucket, at) = self.seek(position);
        let links = self.buckets[bucket].links()[at..].iter();
        links.take_while(move |link| link.position == position).map(|link| link.leaf)
    }

    /// The links of each position from `first` on, in order.
    pub fn groups_from(&self, first: Position) -> impl Iterator<Item = &[Link]> {
        let starts = std::iter::successors(Some(first), |&position| {
            let last = position.0 | u32::MAX >> self.locate(position).1;
            last.checked_add(1).map(Position)
        });
        starts.flat_map(|start| {
            let (bucket, at) = self.seek(start);
            self.buckets[bucket].links()[at..].chunk_by(|a, b| a.position == b.position)
        })
    }

    #[inline]
    pub fn insert(&mut self, link: Link) {
        let (bucket, at) = self.seek(link.position);
        let bucket = &mut self.buckets[bucket];
        if bucket.len == bucket.room.len() {
            *bucket = Bucket::new(bucket.links());
        }
        let room = Arc::make_mut(&mut bucket.room);
        room.copy_within(at..bucket.len, at + 1);
        room[at] = link;
        bucket.len += 1;
        self.len += 1;
        if self.len > self.buckets.len() * LOAD {
            self.add_bucket();
        }
    }

    #[inline]
    pub fn remove(&mut self, link: Link) {
        let (bucket, at) = self.find(link);
        Arc::make_mut(&mut bucket.room).copy_within(at + 1..bucket.len, at);
        bucket.len -= 1;
        if bucket.room.len() > bucket.len + 2 * STEP {
            *bucket = Bucket::new(bucket.links());
        }
        self.len -= 1;
        if self.len < (self.buckets.len() - 1) * LOAD / 2 {
            self.remove_bucket();
        }
    }

    /// Notes that the member of `link` has moved.
    #[inline]
    pub fn redirect(&mut self, link: Link, to: LeafId) {
        let (bucket, at) = self.find(link);
        Arc::make_mut(&mut bucket.room)[at].leaf = to;
    }

    #[inline]
    fn find(&mut self, link: Link) -> (&mut Bucket, usize) {
        let (bucket, first) = self.seek(link.position);
        let bucket = &mut self.buckets[bucket];
        let skipped = bucket.links()[first..].iter().position(|other| *other == link);
        (bucket, first + skipped.expect("every member has a link"))
    }

    /// The bucket of `position`, and how many of its links are lower.
    #[inline]
    fn seek(&self, position: Position) -> (usize, usize) {
        let (bucket, depth) = self.locate(position);
        let links = self.buckets[bucket].links();
        // Positions are spread evenly, so a proportional guess is a few links off.
        let mut at = ((u64::from(position.0 << depth) * links.len() as u64) >> 32) as usize;
        while at > 0 && links[at - 1].position >= position {
            at -= 1;
        }
        while at < links.len() && links[at].position < position {
            at += 1;
        }
        (bucket, at)
    }

    /// The bucket of `position`, and how many high bits all its positions share.
    #[inline]
    fn locate(&self, position: Position) -> (usize, u32) {
        let depth = self.buckets.len().ilog2();
        let address = position.0.reverse_bits() as usize;
        let shallow = address & ((1 << depth) - 1);
        let has_split = shallow + (1 << depth) < self.buckets.len();
        if has_split { (address & ((2 << depth) - 1), depth + 1) } else { (shallow, depth) }
    }

    #[cold]
    fn add_bucket(&mut self) {
        let depth = self.buckets.len().ilog2();
        let parent = self.buckets.len() - (1 << depth);
        let links = self.buckets[parent].links();
        let middle = links.partition_point(|link| link.position.0 << depth >> 31 == 0);
        let [low, high] = [&links[..middle], &links[middle..]].map(Bucket::new);
        self.buckets[parent] = low;
        self.buckets.push(high);
    }

    #[cold]
    fn remove_bucket(&mut self) {
        let high = self.buckets.pop().expect("there are several buckets");
        let parent = self.buckets.len() - (1 << self.buckets.len().ilog2());
        self.buckets[parent] = Bucket::new(&[self.buckets[parent].links(), high.links()].concat());
        if self.buckets.len() < self.buckets.capacity() / 4 {
            self.buckets.shrink_to_fit();
        }
    }
}
