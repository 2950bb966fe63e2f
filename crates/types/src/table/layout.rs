//! Which stored chunks make up a table.

use super::chunk::{MAX_DEPTH, Prefix};
use crate::format::{FormatError, Reader, ensure};

/// The ids of a table's chunks, in hash order. They cover every position once, unless there are none.
pub struct Layout {
    pub(crate) chunks: Vec<(Prefix, u64)>,
}

impl Layout {
    /// Reads what [`Saver::table`](crate::Saver::table) wrote.
    pub fn read(head: &mut Reader<'_>) -> Result<Self, FormatError> {
        let mut chunks = Vec::new();
        let mut next = Some(0);
        for _ in 0..head.read::<u32>()? {
            let (depth, id): (u8, u64) = head.read()?;
            let first: u32 = next.ok_or(FormatError::Invalid("the chunks of a table overlap"))?;
            ensure(depth <= MAX_DEPTH, "a chunk is too deep")?;
            ensure(first & (u32::MAX >> depth) == 0, "a chunk is misaligned")?;
            ensure(id != 0, "a chunk has no id")?;
            let prefix = Prefix { first, depth };
            next = prefix.next();
            chunks.push((prefix, id));
        }
        ensure(chunks.is_empty() || next.is_none(), "the chunks of a table leave a gap")?;
        Ok(Self { chunks })
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }
}
