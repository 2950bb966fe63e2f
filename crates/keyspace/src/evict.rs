//! Gives up keys when memory is full. The leader decides, and logs plain deletes.
//!
//! Keys are drawn at random, `samples` for each that is to go, and the worst of a draw wait as
//! victims. One that has been used since is spared.

use quorate_types::table::{Entry, OwnedKey};

use crate::keyspace::Population;
use crate::record::Effect;
use crate::{EventClass, Journal, Keyspace, Ranking, Slot, UnixMillis};

/// The work of one step, which is a few milliseconds. A unit is about one key drawn.
const STEP_BUDGET: usize = 8000;
const DELETE_UNITS: usize = 3;
const KEY_BYTES_IN_UNIT: usize = 512;
const VICTIMS_IN_DRAW: usize = 16;
/// Picking a slot costs more than picking a key in it, so where slots are full, each gives several.
const MAX_KEYS_FROM_SLOT: u64 = 4;

/// How a step of eviction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    Fits,
    /// More keys must go, in another step.
    Unfinished,
    /// The policy spares all that is left.
    Stuck,
}

pub(crate) struct Victim {
    /// The higher it is, the sooner the key goes.
    score: u64,
    slot: Slot,
    key: OwnedKey,
}

impl Keyspace {
    /// Deletes keys, in a bounded step, until their memory is within `allowed_bytes`.
    pub fn evict(
        &mut self,
        allowed_bytes: u64,
        now: UnixMillis,
        journal: &mut Journal,
    ) -> Eviction {
        let mut spent = 0;
        while self.stats().memory_bytes() > allowed_bytes {
            if self.policy.ranking.is_none() || self.evictable() == 0 {
                return Eviction::Stuck;
            }
            if spent >= STEP_BUDGET {
                return Eviction::Unfinished;
            }
            spent += match self.victims.pop() {
                Some(victim) => self.give_up(&victim, now, journal),
                None => self.draw_victims(now),
            };
        }
        Eviction::Fits
    }

    /// Returns the units of work that it took.
    fn give_up(&mut self, victim: &Victim, now: UnixMillis, journal: &mut Journal) -> usize {
        let (slot, key) = (victim.slot, victim.key.as_key());
        match self.find(slot, key) {
            Some((_, entry)) if entry.is_expired(now) => {
                self.delete_expired_key(slot, key, journal)
            }
            Some((_, entry)) if self.score(entry, now) >= Some(victim.score) => {
                self.execute(slot, Effect::Delete { key }, journal);
                self.counters.evicted_keys.raise();
                journal.notify(EventClass::Evicted, "evicted", key.name);
            }
            _ => {}
        }
        DELETE_UNITS + key.byte_len() / KEY_BYTES_IN_UNIT
    }

    /// Leaves the victims in the order of their scores, and returns the units of work.
    fn draw_victims(&mut self, now: UnixMillis) -> usize {
        let is_random = self.policy.ranking == Some(Ranking::Random);
        let samples = if is_random { 1 } else { self.policy.samples.max(1) as usize };
        let evictable = self.evictable();
        let from_slot = (evictable / (4 * Slot::COUNT as u64)).clamp(1, MAX_KEYS_FROM_SLOT);

        let mut victims = std::mem::take(&mut self.victims);
        let (mut drawn, mut spent, mut slot) = (0, 0, None);
        while drawn < VICTIMS_IN_DRAW * samples && spent < STEP_BUDGET / 2 {
            if (drawn as u64).is_multiple_of(from_slot) {
                slot = self.slot_of_rank(fastrand::u64(..evictable), self.population());
            }
            let slot = slot.expect("the rank is below the count");
            (drawn, spent) = (drawn + 1, spent + 1);
            let table = self.tables[slot.index()].as_deref_mut().expect("the slot has keys");
            let place = self.policy.is_volatile_only.then(|| table.find_expiring(&mut spent));
            let table = self.table(slot).expect("the slot has keys");
            let entry = match place {
                None => table.random_entry(),
                Some(Some(place)) => table.entry(place),
                Some(None) => continue,
            };
            spent += entry.key.byte_len() / KEY_BYTES_IN_UNIT;
            let score = self.score(entry, now).expect("only keys that may go are drawn");
            let rank = victims.partition_point(|victim| victim.score < score);
            if victims.len() < VICTIMS_IN_DRAW || rank > 0 {
                victims.insert(rank, Victim { score, slot, key: entry.key.into() });
                victims.drain(..victims.len().saturating_sub(VICTIMS_IN_DRAW));
            }
        }
        // A draw that was cut short has compared fewer keys, and so names fewer.
        victims.drain(..victims.len().saturating_sub(drawn.div_ceil(samples)));
        self.victims = victims;
        spent
    }

    fn population(&self) -> Population {
        if self.policy.is_volatile_only { Population::Expiring } else { Population::All }
    }

    fn evictable(&self) -> u64 {
        self.population().count(self.totals)
    }

    /// `None` for a key that the policy spares.
    fn score(&self, entry: Entry, now: UnixMillis) -> Option<u64> {
        if self.policy.is_volatile_only {
            entry.deadline?;
        }
        let hash = || self.hasher.hash(entry.key);
        Some(match (self.policy.ranking?, &self.usage) {
            (Ranking::NearestDeadline, _) => i64::MAX.abs_diff(entry.deadline?.0),
            (Ranking::Random, _) | (_, None) => 0,
            (Ranking::LeastFrequentlyUsed, Some(usage)) => {
                (u8::MAX - usage.frequency(hash(), self.policy, now)).into()
            }
            // Not the idle time, which would grow back past the score of a key that has been used.
            (Ranking::LeastRecentlyUsed | Ranking::LeastRecentlyModified, Some(usage)) => {
                i64::MAX.abs_diff(usage.used_at(hash(), now).0)
            }
        })
    }
}
