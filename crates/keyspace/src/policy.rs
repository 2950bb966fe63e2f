//! Which keys a leader gives up when memory is full.

/// The default evicts nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub ranking: Option<Ranking>,
    /// Keys without a deadline are spared.
    pub is_volatile_only: bool,
    /// How many keys are compared for each one that goes.
    pub samples: u32,
    /// The higher it is, the more uses it takes to raise a key's frequency.
    pub lfu_log_factor: u32,
    /// How long a key must be idle for its frequency to fall by one. With 0 it never falls.
    pub lfu_decay_minutes: u32,
}

/// Which key goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    LeastRecentlyUsed,
    LeastRecentlyModified,
    LeastFrequentlyUsed,
    NearestDeadline,
    Random,
}
