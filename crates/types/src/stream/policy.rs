//! What a group does by itself about entries that are not acknowledged.
//!
//! A pending entry *times out* when it is released, or has waited for `ack_wait_ms`. It is *spent*
//! once it has had its last delivery. One that times out is delivered again unless it is spent, and
//! then it is a dead letter.

use bincode::{Decode, Encode};

use super::{Group, Id, Pending};
use crate::UnixMillis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Policy<Key> {
    pub ack_wait_ms: Option<u64>,
    pub max_deliveries: Option<u64>,
    pub dead_letter: Option<Key>,
    /// Whether nothing is delivered until every pending entry has timed out.
    pub is_ordered: bool,
}

impl<Key> Policy<Key> {
    #[inline]
    pub(super) fn map_key<'a, T>(&'a self, map: impl FnOnce(&'a Key) -> T) -> Policy<T> {
        let Self { ack_wait_ms, max_deliveries, is_ordered, .. } = *self;
        let dead_letter = self.dead_letter.as_ref().map(map);
        Policy { ack_wait_ms, max_deliveries, dead_letter, is_ordered }
    }
}

impl Pending {
    pub fn idle_ms(&self, now: UnixMillis) -> i64 {
        now.0.saturating_sub(self.delivered_at.0).max(0)
    }

    /// The first instant at which it has been idle for `idle_ms`. One that was released always has.
    #[inline]
    pub fn idle_from(&self, idle_ms: Option<u64>) -> UnixMillis {
        match idle_ms {
            _ if self.is_released() => UnixMillis(0),
            Some(0) => UnixMillis(0),
            Some(ms) => UnixMillis(self.delivered_at.0.saturating_add_unsigned(ms)),
            None => UnixMillis::NEVER,
        }
    }
}

impl Group {
    /// When an ordered group can next deliver anything, if no entry is acknowledged before.
    #[inline]
    pub fn held_until(&self) -> Option<UnixMillis> {
        let policy = self.policy().filter(|policy| policy.is_ordered)?;
        self.latest().map(|pending| pending.idle_from(policy.ack_wait_ms)).max()
    }

    /// The pending entries that a read of new ones may take, in turn, each with the instant from
    /// which it may. `claim_ms` is the idle time after which the reader asks for them itself.
    pub fn redeliveries(
        &self,
        claim_ms: Option<u64>,
    ) -> impl Iterator<Item = (UnixMillis, Pending)> {
        let policy = self.policy();
        let idle_ms = policy.and_then(|it| it.ack_wait_ms).into_iter().chain(claim_ms).min();
        let is_ordered = policy.is_some_and(|policy| policy.is_ordered);
        let is_by_age = !is_ordered && (policy.is_some() || claim_ms.is_some());
        let by_id = is_ordered.then(|| {
            self.pending_from(Id::ZERO).filter(|it| it.deliveries < self.max_deliveries())
        });
        let by_age = is_by_age.then(|| self.by_age(false));
        let all = by_id.into_iter().flatten().chain(by_age.into_iter().flatten());
        all.map(move |pending| (pending.idle_from(idle_ms), pending))
    }

    /// The spent entries, each with the instant at which it becomes a dead letter, if there is a
    /// stream for those.
    pub fn dead_letters(&self) -> impl Iterator<Item = (UnixMillis, Pending)> {
        self.policy().filter(|it| it.dead_letter.is_some()).into_iter().flat_map(|policy| {
            self.by_age(true).map(move |pending| (pending.idle_from(policy.ack_wait_ms), pending))
        })
    }

    /// The last instant at which no entry is a dead letter.
    #[inline]
    pub(super) fn due(&self) -> Option<UnixMillis> {
        let (at, _) = self.dead_letters().next().filter(|(at, _)| *at != UnixMillis::NEVER)?;
        Some(UnixMillis(at.0.saturating_sub(1)))
    }
}
