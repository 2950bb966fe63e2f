//! Copies of many texts in one allocation.

use std::ops::{Index, Range};

use crate::{Budget, CommandError};

/// How many copied bytes cost one unit of a budget.
pub(super) const BYTES_PER_UNIT: usize = 256;

pub(super) type Span = Range<usize>;

#[derive(Default)]
pub(super) struct Texts(Vec<u8>);

impl Texts {
    /// Adds one text, whose pieces add up to `len`.
    pub fn add<'a>(
        &mut self,
        len: usize,
        pieces: impl IntoIterator<Item = &'a [u8]>,
        budget: &mut Budget,
    ) -> Result<Span, CommandError> {
        budget.spend(len / BYTES_PER_UNIT)?;
        let start = self.0.len();
        pieces.into_iter().for_each(|piece| self.0.extend_from_slice(piece));
        Ok(start..self.0.len())
    }

    pub fn byte_len(&self) -> usize {
        self.0.len()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl Index<&Span> for Texts {
    type Output = [u8];

    #[inline]
    fn index(&self, span: &Span) -> &[u8] {
        &self.0[span.clone()]
    }
}
