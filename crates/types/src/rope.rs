//! An owned string whose changes, clones and snapshots cost only the pieces that they touch.
//!
//! A string of at most [`PIECE_BYTES`] is one plain buffer. A longer one is cut at every multiple
//! of [`PIECE_BYTES`]: each piece is either a hole, which reads as zeros, or holds exactly the
//! bytes of its span. A piece that is shared never changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::StringRef;

/// The most that one piece holds.
pub const PIECE_BYTES: usize = 64 << 10;

/// A bounded part of a large value, which remembers where a snapshot put it.
#[derive(Debug, Default)]
pub struct Piece {
    stored_id: AtomicU64,
    bytes: Vec<u8>,
}

impl Piece {
    /// A piece that was read back from a snapshot.
    pub fn restored(stored_id: u64, bytes: Vec<u8>) -> Self {
        Self { stored_id: AtomicU64::new(stored_id), bytes }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The id that these bytes were last stored under, or 0 if they have changed since.
    pub fn stored_id(&self) -> u64 {
        self.stored_id.load(Ordering::Relaxed)
    }

    pub fn set_stored_id(&self, id: u64) {
        self.stored_id.store(id, Ordering::Relaxed);
    }

    /// The bytes of `piece`, unshared and marked as changed.
    fn edit(piece: &mut Arc<Self>) -> &mut Vec<u8> {
        let piece = Arc::make_mut(piece);
        *piece.stored_id.get_mut() = 0;
        &mut piece.bytes
    }
}

impl Clone for Piece {
    /// The copy has no id: an id names one piece.
    fn clone(&self) -> Self {
        Self::from(self.bytes.clone())
    }
}

impl From<Vec<u8>> for Piece {
    fn from(bytes: Vec<u8>) -> Self {
        Self { stored_id: AtomicU64::new(0), bytes }
    }
}

/// A string of any length.
#[derive(Clone, Debug)]
pub struct Rope(Repr);

#[derive(Clone, Debug)]
enum Repr {
    Flat(Vec<u8>),
    Pieces { pieces: Vec<Option<Arc<Piece>>>, len: usize },
}

impl Rope {
    /// Puts back together what [`Rope::pieces`] gave, unless the pieces do not add up to `len`.
    pub fn from_pieces(pieces: Vec<Option<Arc<Piece>>>, len: usize) -> Option<Self> {
        let fits = len > PIECE_BYTES
            && pieces.len() == len.div_ceil(PIECE_BYTES)
            && pieces.iter().enumerate().all(|(index, piece)| {
                piece.as_ref().is_none_or(|piece| piece.bytes.len() == span(index, len))
            });
        fits.then_some(Self(Repr::Pieces { pieces, len }))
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
                let first = (len > 0).then(|| Arc::new(Piece::from(std::mem::take(flat))));
                self.0 = Repr::Pieces { pieces: vec![first], len };
                self.extend_to(new_len);
            }
            Repr::Pieces { pieces, len } if new_len > *len => {
                let last_span = span(pieces.len() - 1, new_len);
                if let Some(Some(last)) = pieces.last_mut()
                    && last.bytes.len() < last_span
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
        let pieces = bytes.chunks(PIECE_BYTES).map(|run| Some(Arc::new(run.to_vec().into())));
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
