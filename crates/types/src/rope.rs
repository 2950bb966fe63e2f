//! An owned string whose changes, clones and snapshots cost only the pieces that they touch.
//!
//! A string of at most [`PIECE_BYTES`] is one plain buffer. A longer one is cut at every multiple
//! of [`PIECE_BYTES`]: each piece is either a hole, which reads as zeros, or holds exactly the
//! bytes of its span. A piece that is shared never changes.

use std::io;
use std::sync::Arc;

use crate::format::{self, Reader, ensure};
use crate::{Loader, MAX_STRING_BYTES, PIECE_BYTES, Piece, Saver, StringRef};

/// A string of any length.
#[derive(Clone, Debug)]
pub struct Rope(Repr);

#[derive(Clone, Debug)]
enum Repr {
    Flat(Vec<u8>),
    Pieces { pieces: Vec<Option<Arc<Piece>>>, len: usize },
}

impl Rope {
    /// Only for a string of several pieces.
    pub(crate) fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        format::write(head, self.view().len());
        for piece in self.pieces() {
            format::write(head, piece.is_some());
            piece.iter().for_each(|piece| saver.piece(piece, head));
        }
    }

    pub(crate) fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        let len = head.read()?;
        ensure((PIECE_BYTES + 1..=MAX_STRING_BYTES).contains(&len), "a string has a bad length")?;
        let mut pieces = Vec::new();
        for index in 0..len.div_ceil(PIECE_BYTES) {
            let piece = head.read::<bool>()?.then(|| loader.piece(head)).transpose()?;
            let fits = piece.as_ref().is_none_or(|piece| piece.bytes().len() == span(index, len));
            ensure(fits, "a string has the wrong pieces")?;
            pieces.push(piece);
        }
        Ok(Self(Repr::Pieces { pieces, len }))
    }

    #[inline]
    pub fn view(&self) -> StringRef<'_> {
        match &self.0 {
            Repr::Flat(bytes) => bytes.as_slice().into(),
            Repr::Pieces { pieces, len } => StringRef::from_pieces(pieces, *len),
        }
    }

    /// The pieces in order, with `None` for a hole. A string that fits in one buffer has none.
    pub fn pieces(&self) -> &[Option<Arc<Piece>>] {
        match &self.0 {
            Repr::Flat(_) => &[],
            Repr::Pieces { pieces, .. } => pieces,
        }
    }

    /// Writes `bytes` at `offset`, filling any gap before them with zeros.
    pub fn write(&mut self, mut offset: usize, mut bytes: &[u8]) {
        self.extend_to(offset + bytes.len());
        match &mut self.0 {
            Repr::Flat(flat) => flat[offset..][..bytes.len()].copy_from_slice(bytes),
            Repr::Pieces { pieces, len } => {
                while !bytes.is_empty() {
                    let (index, within) = (offset / PIECE_BYTES, offset % PIECE_BYTES);
                    let (run, rest) = bytes.split_at(bytes.len().min(PIECE_BYTES - within));
                    let piece = Piece::edit(pieces[index].get_or_insert_default());
                    pad(piece, span(index, *len));
                    piece[within..][..run.len()].copy_from_slice(run);
                    offset += run.len();
                    bytes = rest;
                }
            }
        }
    }

    /// Appends zeros until the string is at least `new_len` long.
    fn extend_to(&mut self, new_len: usize) {
        match &mut self.0 {
            Repr::Flat(flat) if new_len <= PIECE_BYTES => pad(flat, new_len),
            Repr::Flat(flat) => {
                let len = flat.len();
                let first = (len > 0).then(|| Piece::new(std::mem::take(flat)));
                self.0 = Repr::Pieces { pieces: vec![first], len };
                self.extend_to(new_len);
            }
            Repr::Pieces { pieces, len } if new_len > *len => {
                let last_span = span(pieces.len() - 1, new_len);
                if let Some(Some(last)) = pieces.last_mut()
                    && last.bytes().len() < last_span
                {
                    pad(Piece::edit(last), last_span);
                }
                pieces.resize(new_len.div_ceil(PIECE_BYTES), None);
                *len = new_len;
            }
            Repr::Pieces { .. } => {}
        }
    }
}

impl From<&[u8]> for Rope {
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() <= PIECE_BYTES {
            return Self(Repr::Flat(bytes.to_vec()));
        }
        let pieces = bytes.chunks(PIECE_BYTES).map(|run| Some(Piece::new(run.to_vec())));
        Self(Repr::Pieces { pieces: pieces.collect(), len: bytes.len() })
    }
}

/// How many bytes of a string of `len` fall in the piece at `index`.
fn span(index: usize, len: usize) -> usize {
    (len - index * PIECE_BYTES).min(PIECE_BYTES)
}

/// Appends zeros up to `len`. Capacity grows geometrically, but never past one piece.
fn pad(buffer: &mut Vec<u8>, len: usize) {
    if len > buffer.capacity() {
        let capacity = (buffer.capacity() * 3 / 2).clamp(len, PIECE_BYTES);
        buffer.reserve_exact(capacity - buffer.len());
    }
    if len > buffer.len() {
        buffer.resize(len, 0);
    }
}
