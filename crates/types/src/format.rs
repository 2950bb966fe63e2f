//! The encoding that records, roots and chunks share, and the types that snapshots are made of.
//!
//! Everything is bincode in its standard configuration. Decoded types borrow their bytes and hold
//! no collections, so a declared length never allocates. Enum variants are numbered by position:
//! new ones go last.

use std::io;

use bincode::config::standard;
use bincode::error::DecodeError;
use bincode::{BorrowDecode, Encode};

/// The first byte of every record, root and chunk.
pub const VERSION: u8 = 1;

/// Bytes that are not a valid batch, root or chunk.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("keyspace data has format version {0}, and this build reads version {VERSION}")]
    UnknownVersion(u8),
    #[error("keyspace data is cut short")]
    Truncated,
    #[error("keyspace data is invalid: {0}")]
    Invalid(&'static str),
    #[error("a record names a key that does not exist")]
    MissingKey,
}

impl From<FormatError> for io::Error {
    fn from(error: FormatError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

#[derive(Encode, BorrowDecode)]
pub(crate) enum StoredChunk<'a> {
    /// A page without its free space. A key, a kind and a value follow for each spilled entry.
    Table {
        index: &'a [u8],
        entries: &'a [u8],
    },
    Piece(&'a [u8]),
}

/// A key, or a value, of a spilled entry.
#[derive(Encode, BorrowDecode)]
pub(crate) enum StoredForm<'a> {
    Flat(&'a [u8]),
    /// The ids of its parts follow.
    Parts,
}

#[inline]
pub fn write(out: &mut Vec<u8>, value: impl Encode) {
    bincode::encode_into_std_write(value, out, standard()).expect("a vector accepts every write");
}

/// Decodes values one after another.
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn read<T: BorrowDecode<'a, ()>>(&mut self) -> Result<T, FormatError> {
        match bincode::borrow_decode_from_slice(self.0, standard()) {
            Ok((value, len)) => {
                self.0 = &self.0[len..];
                Ok(value)
            }
            Err(DecodeError::UnexpectedEnd { .. }) => Err(FormatError::Truncated),
            Err(_) => Err(FormatError::Invalid("a field has an unknown kind or a bad number")),
        }
    }

    /// Checks the version byte, then decodes what it covers.
    #[inline]
    pub fn read_versioned<T: BorrowDecode<'a, ()>>(&mut self) -> Result<T, FormatError> {
        match self.read()? {
            VERSION => self.read(),
            version => Err(FormatError::UnknownVersion(version)),
        }
    }

    pub fn finish(self) -> Result<(), FormatError> {
        ensure(self.is_empty(), "bytes follow the end")
    }
}

#[inline]
pub fn ensure(holds: bool, otherwise: &'static str) -> Result<(), FormatError> {
    if holds { Ok(()) } else { Err(FormatError::Invalid(otherwise)) }
}
