//! A member as readers get it. Those of a packed set are spelled out on the stack.

use std::hash::{Hash, Hasher};
use std::ops::Deref;

/// The longest member of a packed set.
pub(super) const MAX_PACKED_BYTES: usize = 64;

/// The bytes of a member.
#[derive(Clone, Copy)]
pub struct Member<'a>(Held<'a>);

#[derive(Clone, Copy)]
enum Held<'a> {
    Borrowed(&'a [u8]),
    Spelled(Spelling),
}

/// A member of at most [`MAX_PACKED_BYTES`].
#[derive(Clone, Copy)]
pub(super) struct Spelling {
    bytes: [u8; MAX_PACKED_BYTES],
    len: u8,
}

impl Spelling {
    pub const EMPTY: Self = Self { bytes: [0; MAX_PACKED_BYTES], len: 0 };

    #[inline]
    pub fn of_integer(value: i64) -> Self {
        let mut spelling = Self::EMPTY;
        spelling.replace_from(0, itoa::Buffer::new().format(value).as_bytes());
        spelling
    }

    /// Keeps the first `kept` bytes, and puts `ending` after them.
    #[inline]
    pub fn replace_from(&mut self, kept: usize, ending: &[u8]) {
        self.bytes[kept..][..ending.len()].copy_from_slice(ending);
        self.len = (kept + ending.len()) as u8;
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

impl From<Spelling> for Member<'_> {
    #[inline]
    fn from(spelling: Spelling) -> Self {
        Self(Held::Spelled(spelling))
    }
}

impl<'a> From<&'a [u8]> for Member<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Held::Borrowed(bytes))
    }
}

impl Deref for Member<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Held::Borrowed(bytes) => bytes,
            Held::Spelled(spelling) => spelling.bytes(),
        }
    }
}

impl PartialEq for Member<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Member<'_> {}

impl Hash for Member<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}
