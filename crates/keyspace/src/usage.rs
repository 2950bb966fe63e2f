//! How recently or how often each key was used, for the policies that ask.
//!
//! This lives beside the keys, on the leader alone, and only while something needs it. A key that
//! has no mark counts as created when tracking began.

use std::time::Duration;

use hashbrown::HashTable;
use quorate_types::table::{Key, KeyHash, Place};

use crate::{Keyspace, Policy, Ranking, Slot, UnixMillis, View};

/// Enough that growing one table never takes long.
const SHARDS: usize = 1024;
const TICK_MS: i64 = 64;
const MINUTE_MS: i64 = 60_000;
/// A new key starts here, so that it is not the first to go.
const NEW_FREQUENCY: u8 = 5;

/// What the marks record.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Measure {
    /// The tick of the last use.
    Use,
    /// The tick of the last change.
    Change,
    /// The minute of the last use, and then a byte that grows as the logarithm of the uses.
    Frequency,
}

impl Measure {
    fn of(policy: Policy) -> Option<Self> {
        match policy.ranking? {
            Ranking::LeastRecentlyUsed => Some(Self::Use),
            Ranking::LeastRecentlyModified => Some(Self::Change),
            Ranking::LeastFrequentlyUsed => Some(Self::Frequency),
            Ranking::NearestDeadline | Ranking::Random => None,
        }
    }

    fn new_mark(self, now: UnixMillis) -> u32 {
        match self {
            Self::Use | Self::Change => tick(now),
            Self::Frequency => frequency_mark(NEW_FREQUENCY, now),
        }
    }
}

/// The marks of the keys that were used since tracking began. Keys are told apart by 40 bits of
/// their hash, and the rare two that agree share a mark.
pub(crate) struct Usage {
    measure: Measure,
    first_mark: u32,
    /// A key's position, and its mark.
    shards: Box<[HashTable<(u32, u32)>]>,
}

impl Usage {
    fn new(measure: Measure, now: UnixMillis) -> Box<Self> {
        let shards = (0..SHARDS).map(|_| HashTable::new()).collect();
        Box::new(Self { measure, first_mark: measure.new_mark(now), shards })
    }

    /// When the key was last used or changed, to the tick.
    pub fn used_at(&self, key: KeyHash, now: UnixMillis) -> UnixMillis {
        let idle_ticks = tick(now).wrapping_sub(self.mark(key)).cast_signed().max(0);
        UnixMillis((now.0 / TICK_MS - i64::from(idle_ticks)) * TICK_MS)
    }

    pub fn frequency(&self, key: KeyHash, policy: Policy, now: UnixMillis) -> u8 {
        decayed(self.mark(key), policy, now)
    }

    fn mark(&self, key: KeyHash) -> u32 {
        let found = self.shards[shard(key)].find(spread(key.position()), is_for(key));
        found.map_or(self.first_mark, |&(_, mark)| mark)
    }

    fn update(&mut self, key: KeyHash, update: impl FnOnce(Option<u32>) -> u32) {
        let (shard, hash) = (&mut self.shards[shard(key)], spread(key.position()));
        match shard.find_mut(hash, is_for(key)) {
            Some((_, mark)) => *mark = update(Some(*mark)),
            None => {
                shard.insert_unique(hash, (key.position(), update(None)), |it| spread(it.0));
            }
        }
    }
}

fn shard(key: KeyHash) -> usize {
    (usize::from(key.tag()) << 2 | key.position() as usize & 3) % SHARDS
}

/// A table reads both ends of a hash, and the lowest two bits are alike within a shard.
fn spread(position: u32) -> u64 {
    u64::from(position) << 32 | u64::from(position >> 2)
}

fn is_for(key: KeyHash) -> impl Fn(&(u32, u32)) -> bool {
    move |&(position, _)| position == key.position()
}

/// Ticks wrap, so an idle time can be told up to four years.
fn tick(now: UnixMillis) -> u32 {
    (now.0 / TICK_MS) as u32
}

fn frequency_mark(frequency: u8, now: UnixMillis) -> u32 {
    ((now.0 / MINUTE_MS) as u32) << 8 | u32::from(frequency)
}

fn decayed(mark: u32, policy: Policy, now: UnixMillis) -> u8 {
    let idle_minutes = frequency_mark(u8::MAX, now).wrapping_sub(mark).cast_signed().max(0) >> 8;
    let periods = idle_minutes.cast_unsigned().checked_div(policy.lfu_decay_minutes).unwrap_or(0);
    (mark as u8).saturating_sub(periods.try_into().unwrap_or(u8::MAX))
}

/// Each step up takes `lfu_log_factor` more uses than the last.
fn raised(frequency: u8, policy: Policy) -> u8 {
    let steps = u64::from(frequency.saturating_sub(NEW_FREQUENCY));
    let is_raised = fastrand::u64(..=steps * u64::from(policy.lfu_log_factor)) == 0;
    frequency.saturating_add(is_raised.into())
}

impl Keyspace {
    /// Whether [`Keyspace::set_policy`] has nothing left to do.
    #[inline]
    pub fn follows(&self, policy: Policy) -> bool {
        self.policy == policy && (self.usage.is_some() || Measure::of(policy).is_none())
    }

    /// Chooses which keys go when memory is full, and starts tracking what that needs.
    pub fn set_policy(&mut self, policy: Policy, now: UnixMillis) {
        if self.follows(policy) {
            return;
        }
        let measure = Measure::of(policy);
        if self.usage.as_ref().map(|usage| usage.measure) != measure {
            self.forget_usage();
            self.usage = measure.map(|measure| Usage::new(measure, now));
        }
        self.policy = policy;
        self.victims.clear();
    }

    /// Stops tracking, as when the replica has begun to follow.
    #[inline]
    pub(crate) fn forget_usage(&mut self) {
        if let Some(usage) = self.usage.take() {
            self.garbage.push(usage);
        }
    }

    /// Drops every mark, if the last key has gone.
    pub(crate) fn clear_usage(&mut self) {
        if let (Some(usage), 0) = (&mut self.usage, self.totals.keys) {
            let empty = (0..SHARDS).map(|_| HashTable::new()).collect();
            self.garbage.push(Box::new(std::mem::replace(&mut usage.shards, empty)));
        }
    }

    /// Drops the mark of an entry that is about to be removed.
    #[inline]
    pub(crate) fn unmark(&mut self, slot: Slot, place: Place) {
        if let (Some(usage), Some(table)) = (&mut self.usage, &self.tables[slot.index()]) {
            let key = self.hasher.hash(table.entry(place).key);
            let found = usage.shards[shard(key)].find_entry(spread(key.position()), is_for(key));
            if let Ok(found) = found {
                found.remove();
            }
        }
    }
}

impl View<'_> {
    /// Whether [`View::note_use`] does anything.
    #[inline]
    pub fn tracks_usage(&self) -> bool {
        self.keyspace.usage.is_some()
    }

    /// Notes that a command has used `key`, if it exists, and whether it has changed it.
    pub fn note_use(&mut self, key: &[u8], has_changed: bool) {
        let (policy, now) = (self.keyspace.policy, self.now());
        let Some((usage, key)) = self.usage_of(key) else { return };
        let measure = usage.measure;
        if measure == Measure::Change && !has_changed {
            return;
        }
        usage.update(key, |mark| match (measure, mark) {
            (Measure::Frequency, Some(mark)) => {
                frequency_mark(raised(decayed(mark, policy, now), policy), now)
            }
            _ => measure.new_mark(now),
        });
    }

    /// How long a key that exists has been idle, or `None` if frequencies are tracked instead.
    /// Under a policy that tracks neither, tracking begins now.
    pub fn idle_time(&mut self, key: &[u8]) -> Option<Duration> {
        let now = self.now();
        if self.keyspace.usage.is_none() {
            let measure = Measure::of(self.keyspace.policy).unwrap_or(Measure::Use);
            self.keyspace.usage = Some(Usage::new(measure, now));
        }
        let (usage, key) = self.usage_of(key)?;
        let idle = || Duration::from_millis(now.0.abs_diff(usage.used_at(key, now).0));
        (usage.measure != Measure::Frequency).then(idle)
    }

    /// The frequency of a key that exists, or `None` if frequencies are not tracked.
    pub fn frequency(&mut self, key: &[u8]) -> Option<u8> {
        let (policy, now) = (self.keyspace.policy, self.now());
        let (usage, key) = self.usage_of(key)?;
        (usage.measure == Measure::Frequency).then(|| usage.frequency(key, policy, now))
    }

    /// Gives a new key the past that it had elsewhere, or as much of it as is tracked.
    pub fn adopt_usage(&mut self, key: &[u8], idle: Option<Duration>, frequency: Option<u8>) {
        const MAX_IDLE_TICKS: u128 = 1 << 30;
        let now = self.now();
        let Some((usage, key)) = self.usage_of(key) else { return };
        let idle_ticks =
            (idle.unwrap_or_default().as_millis() / TICK_MS as u128).min(MAX_IDLE_TICKS);
        let mark = match usage.measure {
            Measure::Frequency => frequency_mark(frequency.unwrap_or(NEW_FREQUENCY), now),
            Measure::Use | Measure::Change => tick(now).wrapping_sub(idle_ticks as u32),
        };
        usage.update(key, |_| mark);
    }

    fn usage_of(&mut self, key: &[u8]) -> Option<(&mut Usage, KeyHash)> {
        let key = Key::in_root(key);
        self.keyspace.usage.as_ref()?;
        self.keyspace.find(self.slot(), key)?;
        Some((self.keyspace.usage.as_deref_mut()?, self.keyspace.hasher.hash(key)))
    }
}
