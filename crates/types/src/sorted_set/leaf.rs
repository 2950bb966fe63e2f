//! Neighbouring entries of a large sorted set, in one piece.
//!
//! | Part | Holds |
//! |---|---|
//! | members | each as an element, in any order |
//! | scores | a double for each entry, in the order of the set |
//! | starts | two bytes for each entry: where its member begins |
//! | tags | a byte for each entry: the lowest of its member's hash position |
//! | length | the number of entries, in one byte |
//!
//! Numbers are little-endian. A member past [`MAX_MEMBERS_BYTES`] has a leaf to itself.

use super::{Boundary, Entry};
use crate::element::{Element, resize_range};
use crate::format::{FormatError, ensure};

const MAX_LEN: usize = 128;
const MAX_MEMBERS_BYTES: usize = 8 << 10;
/// What an entry takes beside its member.
pub(super) const SLOT_BYTES: usize = 8 + 2 + 1;
/// A leaf's allocation grows and shrinks by this much.
pub(super) const STEP_BYTES: usize = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct Leaf<'a> {
    members: &'a [u8],
    scores: &'a [[u8; 8]],
    starts: &'a [[u8; 2]],
    tags: &'a [u8],
}

impl<'a> Leaf<'a> {
    /// `bytes` were written here, or have been checked.
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::split(bytes).expect("a leaf holds all its parts")
    }

    #[inline(always)]
    fn split(bytes: &'a [u8]) -> Option<Self> {
        let (&len, bytes) = bytes.split_last()?;
        let len = usize::from(len);
        let (members, slots) = bytes.split_at(bytes.len().checked_sub(len * SLOT_BYTES)?);
        let (scores, slots) = slots.split_at(8 * len);
        let (starts, tags) = slots.split_at(2 * len);
        Some(Self { members, scores: scores.as_chunks().0, starts: starts.as_chunks().0, tags })
    }

    /// Checks all but the order of the entries and their tags.
    pub fn checked(bytes: &'a [u8]) -> Result<Self, FormatError> {
        let leaf = Self::split(bytes).ok_or(FormatError::Truncated)?;
        let is_bounded = leaf.len() == 1 || leaf.members.len() <= MAX_MEMBERS_BYTES;
        ensure((1..=MAX_LEN).contains(&leaf.len()) && is_bounded, "a leaf has a bad size")?;
        ensure((0..leaf.len()).all(|at| !leaf.score(at).is_nan()), "a score is bad")?;

        let mut starts: Vec<_> = (0..leaf.len()).map(|at| leaf.start(at)).collect();
        starts.sort_unstable();
        let mut unread = leaf.members;
        for start in starts {
            ensure(start == leaf.members.len() - unread.len(), "a member is misplaced")?;
            Element::read_checked(&mut unread)?;
        }
        ensure(unread.is_empty(), "a member has no score")?;
        Ok(leaf)
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.tags.len()
    }

    #[inline(always)]
    pub fn score(self, at: usize) -> f64 {
        f64::from_le_bytes(self.scores[at])
    }

    #[inline(always)]
    pub fn member(self, at: usize) -> Element<'a> {
        Element::read(&mut &self.members[self.start(at)..])
    }

    #[inline(always)]
    pub fn entry(self, at: usize) -> Entry<'a> {
        Entry { member: self.member(at), score: self.score(at) }
    }

    #[inline(always)]
    fn start(self, at: usize) -> usize {
        u16::from_le_bytes(self.starts[at]).into()
    }

    /// Each entry with its tag.
    pub fn tagged_entries(self) -> impl Iterator<Item = (Entry<'a>, u8)> + Clone {
        (0..self.len()).map(move |at| (self.entry(at), self.tags[at]))
    }

    /// Where the members with this tag are.
    #[inline]
    pub fn with_tag(self, tag: u8) -> impl Iterator<Item = usize> {
        memchr::memchr_iter(tag, self.tags)
    }

    /// How many entries come before `boundary`.
    #[inline]
    pub fn count_before(self, boundary: impl Boundary) -> usize {
        self.scores.partition_point(|score| {
            let member = || self.member(self.scores.element_offset(score).expect("it is a score"));
            boundary.follows(f64::from_le_bytes(*score), member)
        })
    }

    #[inline]
    pub fn has_room_for(self, member: Element) -> bool {
        let bytes = self.members.len() + member.encoded_len();
        self.len() == 0 || (self.len() < MAX_LEN && bytes <= MAX_MEMBERS_BYTES)
    }

    /// Whether it should look for a neighbour to join.
    #[inline]
    pub fn is_sparse(self) -> bool {
        self.len() < MAX_LEN / 4 && self.members.len() < MAX_MEMBERS_BYTES / 4
    }

    /// Whether the two would fit in one leaf that is not about to split again.
    pub fn can_join(self, other: Self) -> bool {
        self.len() + other.len() <= MAX_LEN * 7 / 8
            && self.members.len() + other.members.len() <= MAX_MEMBERS_BYTES * 7 / 8
    }
}

/// Whether halving a leaf may leave no room for `member`.
pub(super) fn is_bulky(member: Element) -> bool {
    member.encoded_len() > MAX_MEMBERS_BYTES / 2
}

/// The leaf of some entries and their tags, which must be in order and fit.
pub(super) fn build<'a>(entries: impl Iterator<Item = (Entry<'a>, u8)> + Clone) -> Vec<u8> {
    let size: usize = entries.clone().map(|(it, _)| it.member.encoded_len() + SLOT_BYTES).sum();
    let mut bytes = Vec::with_capacity((size + 1).next_multiple_of(STEP_BYTES));
    let (mut scores, mut starts, mut tags) = ([[0; 8]; MAX_LEN], [[0; 2]; MAX_LEN], [0; MAX_LEN]);
    let mut len = 0;
    for (entry, tag) in entries {
        scores[len] = entry.score.to_le_bytes();
        starts[len] = (bytes.len() as u16).to_le_bytes();
        tags[len] = tag;
        entry.member.write(&mut bytes);
        len += 1;
    }
    bytes.extend_from_slice(scores[..len].as_flattened());
    bytes.extend_from_slice(starts[..len].as_flattened());
    bytes.extend_from_slice(&tags[..len]);
    bytes.push(len as u8);
    bytes
}

/// The leaf must have room.
#[inline]
pub(super) fn insert(bytes: &mut Vec<u8>, at: usize, entry: Entry, tag: u8) {
    let Leaf { members, tags, .. } = Leaf::new(bytes);
    let (end, len) = (members.len(), tags.len());
    let size = bytes.len() + entry.member.encoded_len() + SLOT_BYTES;
    bytes.reserve_exact(if size > bytes.capacity() {
        size.next_multiple_of(STEP_BYTES) - bytes.len()
    } else {
        0
    });

    let [score_at, start_at, tag_at] = slot_offsets(end, len, at);
    *bytes.last_mut().expect("a leaf ends in its length") += 1;
    bytes.insert(tag_at, tag);
    resize_range(bytes, start_at..start_at, 2).copy_from_slice(&(end as u16).to_le_bytes());
    resize_range(bytes, score_at..score_at, 8).copy_from_slice(&entry.score.to_le_bytes());
    entry.member.splice(bytes, end..end);
}

/// The leaf must hold another entry too.
#[inline]
pub(super) fn remove(bytes: &mut Vec<u8>, at: usize) {
    let leaf = Leaf::new(bytes);
    let (end, len) = (leaf.members.len(), leaf.len());
    let (start, size) = (leaf.start(at) as u16, leaf.member(at).encoded_len() as u16);
    for other in bytes[end + 8 * len..][..2 * len].as_chunks_mut().0 {
        let offset = u16::from_le_bytes(*other);
        *other = (offset - if offset > start { size } else { 0 }).to_le_bytes();
    }

    let [score_at, start_at, tag_at] = slot_offsets(end, len, at);
    *bytes.last_mut().expect("a leaf ends in its length") -= 1;
    bytes.remove(tag_at);
    bytes.drain(start_at..start_at + 2);
    bytes.drain(score_at..score_at + 8);
    bytes.drain(usize::from(start)..usize::from(start + size));
    if bytes.capacity() > bytes.len() + 2 * STEP_BYTES {
        bytes.shrink_to(bytes.len().next_multiple_of(STEP_BYTES));
    }
}

/// Where the score, the start and the tag of one of `len` entries are.
#[inline(always)]
fn slot_offsets(members_bytes: usize, len: usize, at: usize) -> [usize; 3] {
    [8 * at, 8 * len + 2 * at, 10 * len + at].map(|offset| members_bytes + offset)
}
