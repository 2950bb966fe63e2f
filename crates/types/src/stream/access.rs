//! The one way to the bytes of a sealed block.

use std::sync::Arc;

use crate::{Cold, Sealed};

/// What a read does about a block that is not in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It fails with [`Unreadable::Cold`].
    Warm,
    /// It waits for the disk.
    Blocking,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Cold(Cold),
    Damaged,
}

impl Access {
    /// `ahead` are the blocks that the reader is likely to want next.
    #[inline]
    pub(super) fn bytes<'a>(
        self,
        block: &Arc<Sealed>,
        ahead: impl Iterator<Item = &'a Arc<Sealed>>,
    ) -> Result<Arc<[u8]>, Unreadable> {
        block.bytes().or_else(|mut cold| match self {
            Self::Blocking => block.load().or(Err(Unreadable::Damaged)),
            Self::Warm => {
                cold.0.extend(ahead.cloned());
                Err(Unreadable::Cold(cold))
            }
        })
    }
}
