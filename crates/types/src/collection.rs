//! What every data type but strings provides.
//!
//! A collection begins *packed*: one run of bytes in a layout of its own, which is empty exactly
//! when the collection is. It becomes *large* before those pass [`PIECE_BYTES`](crate::PIECE_BYTES).
//! Each type adds its reads to [`Ref`] and its changes to [`Editor`].

use std::any::Any;
use std::io;

use bincode::{BorrowDecode, Encode};

use crate::format::{FormatError, Reader};
use crate::{Editor, Kind, Loader, Saver, UnixMillis};

/// The large form of a data type, and the functions of both its forms.
pub trait Collection: Clone + Send + Sync + 'static {
    const KIND: Kind;

    /// One logged change. Its meaning depends on the elements alone, never on their layout.
    /// Variants are numbered by position: new ones go last.
    type Edit<'a>: Encode + BorrowDecode<'a, ()>;

    /// Makes a logged change again, by the method that logged it. `edit` may be any decodable one.
    fn replay(editor: &mut Editor<Self>, edit: Self::Edit<'_>) -> Result<(), FormatError>;

    /// Accepts only bytes on which no read or change can panic.
    fn check_packed(packed: &[u8]) -> Result<(), FormatError>;

    /// Gives its parts to `saver`, and appends to `head` what [`Collection::load`] needs.
    fn save(&self, saver: &mut Saver, head: &mut Vec<u8>);

    /// Accepts only parts on which no read or change can panic.
    fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self>;

    /// An empty collection is deleted.
    fn is_empty(&self) -> bool;

    /// About how much memory it holds, in constant time. It changes only through an [`Editor`].
    fn memory_bytes(&self) -> usize;

    /// Whether an element passes [`PIECE_BYTES`](crate::PIECE_BYTES), in constant time.
    fn has_long_elements(&self) -> bool;

    /// A checksum of the elements, whatever their layout.
    fn digest(value: Ref<Self>) -> u64;

    /// The name that `OBJECT ENCODING` replies with.
    fn encoding(value: Ref<Self>) -> &'static str;

    /// A time before which no element expires, in constant time, if any may have a deadline.
    fn due(_: Ref<Self>) -> Option<UnixMillis> {
        None
    }

    /// Removes some expired elements in a bounded step. Enough calls put [`Collection::due`] ahead.
    fn expire(_: &mut Editor<Self>, _: UnixMillis) {}
}

/// A borrowed collection.
pub enum Ref<'a, C> {
    Packed(&'a [u8]),
    Large(&'a C),
}

impl<C> Clone for Ref<'_, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for Ref<'_, C> {}

/// The empty collection, which is what a missing key reads as.
impl<C> Default for Ref<'_, C> {
    fn default() -> Self {
        Self::Packed(&[])
    }
}

/// A large collection of any type.
pub trait Large: Any + Send + Sync {
    fn kind(&self) -> Kind;
    fn duplicate(&self) -> Box<dyn Large>;
    fn save_parts(&self, saver: &mut Saver, head: &mut Vec<u8>);
    fn holds_nothing(&self) -> bool;
    fn held_bytes(&self) -> usize;
    fn is_long(&self) -> bool;
}

impl<C: Collection> Large for C {
    fn kind(&self) -> Kind {
        C::KIND
    }

    fn duplicate(&self) -> Box<dyn Large> {
        Box::new(self.clone())
    }

    fn save_parts(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        self.save(saver, head);
    }

    fn holds_nothing(&self) -> bool {
        self.is_empty()
    }

    fn held_bytes(&self) -> usize {
        self.memory_bytes()
    }

    fn is_long(&self) -> bool {
        self.has_long_elements()
    }
}

impl Clone for Box<dyn Large> {
    fn clone(&self) -> Self {
        self.duplicate()
    }
}
