//! Deadlines of keys and fields. Time always comes from the caller.

use bincode::{Decode, Encode};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct UnixMillis(pub i64);

impl UnixMillis {
    /// The earliest deadline among keys that have none.
    pub const NEVER: Self = Self(i64::MAX);

    /// As in Redis, a key is still alive during the millisecond of its deadline.
    #[inline]
    pub fn has_passed(self, now: Self) -> bool {
        now > self
    }

    /// Keeps a lower bound true for one more deadline.
    #[inline]
    pub fn lower_to(&mut self, deadline: Option<Self>) {
        if let Some(deadline) = deadline {
            *self = deadline.min(*self);
        }
    }
}

/// What a write does to the deadline of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Keep,
    Clear,
    At(UnixMillis),
}

impl Expiry {
    /// The deadline that takes the place of `old`.
    #[inline]
    pub fn applied_to(self, old: Option<UnixMillis>) -> Option<UnixMillis> {
        match self {
            Self::Keep => old,
            Self::Clear => None,
            Self::At(deadline) => Some(deadline),
        }
    }
}
