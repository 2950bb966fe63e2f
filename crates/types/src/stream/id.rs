//! The ids of entries.

use bincode::{Decode, Encode};

use crate::UnixMillis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Id {
    pub ms: u64,
    pub seq: u64,
}

impl Id {
    /// No entry has it.
    pub const ZERO: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };

    #[inline]
    pub fn next(self) -> Option<Self> {
        self.number().checked_add(1).map(Self::from_number)
    }

    pub fn previous(self) -> Option<Self> {
        self.number().checked_sub(1).map(Self::from_number)
    }

    /// The id of an entry that follows this one at `now`, even if the clock has gone back.
    #[inline]
    pub fn next_at(self, now: UnixMillis) -> Option<Self> {
        Some(self.next()?.max(Self { ms: now.0.max(0) as u64, seq: 0 }))
    }

    /// Gives `visit` the three pieces of its text.
    #[inline]
    pub fn with_text<T>(self, visit: impl FnOnce([&[u8]; 3]) -> T) -> T {
        let (mut ms, mut seq) = (itoa::Buffer::new(), itoa::Buffer::new());
        visit([ms.format(self.ms).as_bytes(), b"-", seq.format(self.seq).as_bytes()])
    }

    pub fn to_text(self) -> Vec<u8> {
        self.with_text(|pieces| pieces.concat())
    }

    #[inline]
    fn number(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.seq)
    }

    #[inline]
    fn from_number(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, seq: number as u64 }
    }
}
