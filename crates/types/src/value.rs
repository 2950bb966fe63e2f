//! A value of any type, owned or borrowed.

use std::any::Any;

use xxhash_rust::xxh3::Xxh3Default;

use crate::collection::Large;
use crate::format::FormatError;
use crate::{Collection, Draft, Kind, PIECE_BYTES, Ref, Rope, StringRef, UnixMillis, WrongType};

/// A value that lives in allocations of its own.
#[derive(Clone)]
pub enum Value {
    String(Rope),
    Packed(Kind, Vec<u8>),
    Large(Box<dyn Large>),
}

impl Value {
    /// A copy of a string, or of a packed collection.
    pub(crate) fn flat(kind: Kind, bytes: &[u8]) -> Self {
        match kind {
            Kind::String => Self::String(bytes.into()),
            _ => Self::Packed(kind, bytes.to_vec()),
        }
    }

    #[inline]
    pub fn view(&self) -> ValueRef<'_> {
        match self {
            Self::String(rope) => ValueRef::String(rope.view()),
            Self::Packed(kind, packed) => ValueRef::Packed(*kind, packed),
            Self::Large(large) => ValueRef::Large(&**large),
        }
    }

    /// Makes the changes that an editor of this value once logged. Some may precede an error.
    pub fn replay(&mut self, draft: &mut Draft, edits: &[u8]) -> Result<(), FormatError> {
        let code =
            self.view().kind().code().ok_or(FormatError::Invalid("a string has no edits"))?;
        code.replay(self, draft, edits)
    }

    /// Removes some of the elements that have expired.
    pub fn expire(&mut self, draft: &mut Draft, now: UnixMillis) {
        if let Some(code) = self.view().kind().code() {
            code.expire(self, draft, now);
        }
    }

    /// Leaves a packed collection room to grow a little, where a vector would double.
    pub(crate) fn fit(&mut self) {
        const LEAST_ROOM_BYTES: usize = 48;
        if let Self::Packed(_, packed) = self {
            let (room, wanted) = (packed.capacity() - packed.len(), packed.len() / 32 + 64);
            if room < LEAST_ROOM_BYTES {
                packed.reserve_exact(wanted);
            } else if room > 2 * wanted {
                packed.shrink_to(packed.len() + wanted);
            }
        }
    }
}

/// A borrowed value, wherever it lives.
#[derive(Clone, Copy)]
pub enum ValueRef<'a> {
    String(StringRef<'a>),
    Packed(Kind, &'a [u8]),
    Large(&'a dyn Large),
}

impl<'a> ValueRef<'a> {
    /// A string, or a packed collection.
    #[inline(always)]
    pub(crate) fn flat(kind: Kind, bytes: &'a [u8]) -> Self {
        if kind == Kind::String { Self::String(bytes.into()) } else { Self::Packed(kind, bytes) }
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self {
            Self::String(_) => Kind::String,
            Self::Packed(kind, _) => kind,
            Self::Large(large) => large.kind(),
        }
    }

    #[inline]
    pub fn string(self) -> Result<StringRef<'a>, WrongType> {
        if let Self::String(string) = self { Ok(string) } else { Err(WrongType) }
    }

    #[inline]
    pub fn collection<C: Collection>(self) -> Result<Ref<'a, C>, WrongType> {
        match self {
            Self::Packed(kind, packed) if kind == C::KIND => Ok(Ref::Packed(packed)),
            Self::Large(large) => {
                (large as &dyn Any).downcast_ref().map(Ref::Large).ok_or(WrongType)
            }
            _ => Err(WrongType),
        }
    }

    /// The bytes of a value that a snapshot stores beside its key. Any other has parts of its own.
    #[inline]
    pub fn flat_bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::String(string) => string.as_flat(),
            Self::Packed(_, packed) => Some(packed),
            Self::Large(_) => None,
        }
    }

    /// About how much memory it holds.
    #[inline]
    pub fn memory_bytes(self) -> usize {
        match self {
            Self::String(string) => string.len(),
            Self::Packed(_, packed) => packed.len(),
            Self::Large(large) => large.held_bytes(),
        }
    }

    /// Whether it is a string past [`PIECE_BYTES`], or has such an element.
    #[inline]
    pub fn is_long(self) -> bool {
        match self {
            Self::String(string) => string.len() > PIECE_BYTES,
            Self::Packed(..) => false,
            Self::Large(large) => large.is_long(),
        }
    }

    #[inline]
    pub fn is_empty_collection(self) -> bool {
        match self {
            Self::String(_) => false,
            Self::Packed(_, packed) => packed.is_empty(),
            Self::Large(large) => large.holds_nothing(),
        }
    }

    /// A time before which none of its elements expires, if any may have a deadline.
    #[inline]
    pub fn due(self) -> Option<UnixMillis> {
        self.kind().code()?.due(self)
    }

    /// A checksum of its contents, whatever their layout.
    pub fn digest(self) -> u64 {
        let mut digest = Xxh3Default::new();
        self.string().iter().flat_map(|string| string.pieces()).for_each(|run| digest.update(run));
        self.kind().code().map_or(digest.digest(), |code| code.digest(self))
    }

    /// Appends a bounded run of the edits that make a large collection from nothing. Gives the
    /// cursor of the next run, if there is one. The first is at 0.
    pub fn export(self, cursor: u64, edits: &mut Vec<u8>) -> std::io::Result<Option<u64>> {
        self.kind().code().expect("it is a large collection").export(self, cursor, edits)
    }

    /// The name that `OBJECT ENCODING` gives a collection.
    pub fn encoding(self) -> Option<&'static str> {
        Some(self.kind().code()?.encoding(self))
    }
}
