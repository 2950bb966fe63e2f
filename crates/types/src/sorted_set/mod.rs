//! Sorted sets: distinct members in the order of their scores, and then of their bytes.
//!
//! A small set is one [`packed`] run. A large one keeps each member once, in a [`leaf`]. A counted
//! [`tree`] orders the leaves, and an [`index`] leads from a member's hash to its leaf. Only the
//! leaves are stored: the head holds their number, then their pieces in order.

mod edit;
mod index;
mod large;
mod leaf;
mod packed;
mod read;
mod tree;

use std::cmp::Ordering;
use std::io;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::edit::Edit;
pub use self::large::SortedSet;
pub use self::packed::fits_packed;
pub use self::read::Entries;
use crate::element::Element;
use crate::format::{FormatError, Reader};
use crate::{Collection, Editor, Kind, Loader, Ref, Saver};

/// A member and its score, which is never NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'a> {
    pub member: Element<'a>,
    pub score: f64,
}

impl Entry<'_> {
    /// The order of a set. The two zeros are equal.
    #[inline]
    pub fn order(&self, other: &Self) -> Ordering {
        let by_score = self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal);
        by_score.then_with(|| self.member.cmp(&other.member))
    }
}

/// A place in the order of a set.
trait Boundary: Copy {
    /// Whether an entry comes before it. Reading `member` may miss the cache.
    fn follows<'a>(self, score: f64, member: impl FnOnce() -> Element<'a>) -> bool;
}

/// The place just before the entry.
impl Boundary for Entry<'_> {
    #[inline(always)]
    fn follows<'a>(self, score: f64, member: impl FnOnce() -> Element<'a>) -> bool {
        score < self.score || (score == self.score && member() < self.member)
    }
}

impl Collection for SortedSet {
    const KIND: Kind = Kind::SortedSet;
    type Edit<'a> = Edit<'a>;

    #[inline]
    fn replay(editor: &mut Editor<Self>, edit: Edit<'_>) -> Result<(), FormatError> {
        editor.replay(edit)
    }

    fn check_packed(packed: &[u8]) -> Result<(), FormatError> {
        packed::check(packed)
    }

    fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        self.save_leaves(saver, head);
    }

    fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        Self::load_leaves(loader, head)
    }

    fn is_empty(&self) -> bool {
        self.tree().len() == 0
    }

    fn memory_bytes(&self) -> usize {
        self.estimate_bytes()
    }

    fn has_long_elements(&self) -> bool {
        self.has_long_members()
    }

    fn digest(value: Ref<Self>) -> u64 {
        value.iter().fold(0, |digest, entry| {
            let digest = xxh3_64_with_seed(&entry.score.to_le_bytes(), digest);
            xxh3_64_with_seed(&entry.member.text(), digest)
        })
    }

    fn encoding(value: Ref<Self>) -> &'static str {
        match value {
            Ref::Packed(_) => "listpack",
            Ref::Large(_) => "skiplist",
        }
    }
}
