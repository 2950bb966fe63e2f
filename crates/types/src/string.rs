//! A borrowed string, which may be scattered over the pieces of a rope.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::{PIECE_BYTES, Piece};

static HOLE: [u8; PIECE_BYTES] = [0; PIECE_BYTES];

/// The bytes of a string value.
#[derive(Clone, Copy, Debug)]
pub struct StringRef<'a>(Repr<'a>);

#[derive(Clone, Copy, Debug)]
enum Repr<'a> {
    Flat(&'a [u8]),
    Pieces { pieces: &'a [Option<Arc<Piece>>], len: usize },
}

impl<'a> StringRef<'a> {
    pub(crate) fn from_pieces(pieces: &'a [Option<Arc<Piece>>], len: usize) -> Self {
        Self(Repr::Pieces { pieces, len })
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self.0 {
            Repr::Flat(bytes) => bytes.len(),
            Repr::Pieces { len, .. } => len,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The whole string, as non-empty slices in order.
    #[inline]
    pub fn pieces(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        self.range(0..self.len())
    }

    /// The part of `range` that lies within the string, as non-empty slices in order.
    #[inline]
    pub fn range(self, range: Range<usize>) -> impl Iterator<Item = &'a [u8]> + Clone {
        let Range { mut start, end } = range;
        let end = end.min(self.len());
        std::iter::from_fn(move || {
            (start < end).then(|| {
                let run = self.run_at(start);
                let run = &run[..run.len().min(end - start)];
                start += run.len();
                run
            })
        })
    }

    /// The whole string, unless it is in several pieces.
    #[inline]
    pub fn as_flat(self) -> Option<&'a [u8]> {
        if let Repr::Flat(bytes) = self.0 { Some(bytes) } else { None }
    }

    /// The whole string as one slice. Only a string of several pieces is copied.
    #[inline]
    pub fn contiguous(self) -> Cow<'a, [u8]> {
        match self.0 {
            Repr::Flat(bytes) => Cow::Borrowed(bytes),
            Repr::Pieces { .. } => Cow::Owned(self.pieces().collect::<Vec<_>>().concat()),
        }
    }

    /// The bytes from `offset` to the end of the piece that holds it.
    #[inline]
    fn run_at(self, offset: usize) -> &'a [u8] {
        match self.0 {
            Repr::Flat(bytes) => &bytes[offset..],
            Repr::Pieces { pieces, .. } => {
                let piece = pieces[offset / PIECE_BYTES].as_deref().map_or(&HOLE[..], Piece::bytes);
                &piece[offset % PIECE_BYTES..]
            }
        }
    }
}

impl<'a> From<&'a [u8]> for StringRef<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Repr::Flat(bytes))
    }
}
