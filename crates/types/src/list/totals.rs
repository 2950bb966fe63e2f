//! Sums over the pieces of a large list or array.

use crate::PIECE_BYTES;

/// What a piece takes beside its bytes: its link, its header and those of the allocator.
const PIECE_OVERHEAD_BYTES: usize = 96;

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub elements: usize,
    pub memory_bytes: usize,
    long_pieces: usize,
}

impl Totals {
    #[inline]
    pub fn add(&mut self, piece: &[u8], elements: usize) {
        self.elements += elements;
        self.memory_bytes += piece.len() + PIECE_OVERHEAD_BYTES;
        self.long_pieces += usize::from(piece.len() > PIECE_BYTES);
    }

    #[inline]
    pub fn subtract(&mut self, piece: &[u8], elements: usize) {
        self.elements -= elements;
        self.memory_bytes -= piece.len() + PIECE_OVERHEAD_BYTES;
        self.long_pieces -= usize::from(piece.len() > PIECE_BYTES);
    }

    pub fn has_long_elements(self) -> bool {
        self.long_pieces > 0
    }
}
