//! A consumer group: how far it has read, its consumers, and the entries that they have yet to
//! acknowledge. Those are kept by id, and indexed by consumer and by time of delivery.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bincode::{Decode, Encode};

use super::rows::Rows;
use super::{Id, NAME_OVERHEAD_BYTES, Policy, Progress};
use crate::format::{self, FormatError, Reader, ensure};
use crate::{Loader, Saver, UnixMillis};

/// The count of deliveries that no further one raises.
pub const MAX_DELIVERIES: u64 = i64::MAX as u64;

/// The consumer of an entry that was released.
const NOBODY: u64 = 0;
/// The bit of a rank that sets the entries with no deliveries left apart from the others.
const SPENT: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Presence {
    /// When it last tried to read or claim.
    pub seen_at: UnixMillis,
    /// When it last got something.
    pub active_at: Option<UnixMillis>,
}

#[derive(Clone)]
pub struct Consumer {
    pub name: Arc<[u8]>,
    pub presence: Presence,
    pub pending: usize,
    number: u64,
}

/// An entry that was delivered and is not acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub id: Id,
    /// 0 for an entry that was released.
    pub delivered_at: UnixMillis,
    pub deliveries: u64,
    owner: u64,
    /// Orders the deliveries of one millisecond.
    pub(super) serial: u64,
}

impl Pending {
    #[inline]
    pub fn is_released(&self) -> bool {
        self.owner == NOBODY
    }

    #[inline]
    fn from_row([ms, seq, owner, time, serial, deliveries]: [u64; 6]) -> Self {
        let delivered_at = UnixMillis(time.cast_signed());
        Self { id: Id { ms, seq }, delivered_at, deliveries, owner, serial }
    }

    #[inline]
    fn row(&self) -> [u64; 6] {
        let time = self.delivered_at.0.cast_unsigned();
        [self.id.ms, self.id.seq, self.owner, time, self.serial, self.deliveries]
    }

    #[inline]
    fn owner_row(&self) -> [u64; 3] {
        [self.owner, self.id.ms, self.id.seq]
    }

    /// Released entries come first, and then the others from the oldest delivery on.
    #[inline]
    fn time_row(&self, max_deliveries: u64) -> [u64; 4] {
        let time = self.delivered_at.0.clamp(0, i64::MAX - 1).cast_unsigned();
        let rank = if self.is_released() { 0 } else { time + 1 };
        let spent = if self.deliveries >= max_deliveries { SPENT } else { 0 };
        [spent | rank, self.serial, self.id.ms, self.id.seq]
    }
}

#[derive(Clone, Default)]
pub struct Group {
    pub progress: Progress,
    policy: Option<Policy<Box<[u8]>>>,
    numbers: BTreeMap<Arc<[u8]>, u64>,
    consumers: BTreeMap<u64, Consumer>,
    by_id: Rows<6, 2>,
    by_owner: Rows<3, 3>,
    by_time: Rows<4, 4>,
    pub(super) next_serial: u64,
    released: usize,
    name_bytes: usize,
}

/// Reading.
impl Group {
    #[inline]
    pub fn policy(&self) -> Option<Policy<&[u8]>> {
        self.policy.as_ref().map(|policy| policy.map_key(|key| &**key))
    }

    /// In the order of their names.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = &Consumer> {
        self.numbers.values().map(|number| &self.consumers[number])
    }

    #[inline]
    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(self.numbers.get(name)?)
    }

    pub fn owner(&self, pending: &Pending) -> Option<&[u8]> {
        self.consumers.get(&pending.owner).map(|consumer| &*consumer.name)
    }

    #[inline]
    pub fn pending_count(&self) -> usize {
        self.by_id.len()
    }

    pub fn released_count(&self) -> usize {
        self.released
    }

    #[inline]
    pub fn pending(&self, id: Id) -> Option<Pending> {
        self.by_id.get([id.ms, id.seq]).map(Pending::from_row)
    }

    pub fn pending_from(&self, id: Id) -> impl Iterator<Item = Pending> {
        self.by_id.from([id.ms, id.seq]).map(Pending::from_row)
    }

    pub fn last_pending(&self) -> Option<Pending> {
        self.by_id.last().map(Pending::from_row)
    }

    /// The entries of one consumer, from `id` on.
    pub fn held_by(&self, consumer: &Consumer, id: Id) -> impl Iterator<Item = Pending> {
        let number = consumer.number;
        let rows =
            self.by_owner.from([number, id.ms, id.seq]).take_while(move |it| it[0] == number);
        rows.map(|[_, ms, seq]| self.indexed(ms, seq))
    }

    /// The entries that have deliveries left, or those that have none: the released ones, and then
    /// the others from the oldest delivery on.
    pub fn by_age(&self, is_spent: bool) -> impl Iterator<Item = Pending> {
        let class = if is_spent { SPENT } else { 0 };
        let rows = self.by_time.from([class, 0, 0, 0]).take_while(move |it| it[0] & SPENT == class);
        rows.map(|[.., ms, seq]| self.indexed(ms, seq))
    }

    /// The last of each of the two orders of [`Group::by_age`].
    pub(super) fn latest(&self) -> impl Iterator<Item = Pending> {
        let rows = [self.by_time.before([SPENT, 0, 0, 0]), self.by_time.last()];
        rows.into_iter().flatten().map(|[.., ms, seq]| self.indexed(ms, seq))
    }

    /// The pending entries, in bounded parts.
    pub(super) fn parts(&self) -> impl Iterator<Item = impl Iterator<Item = Pending>> {
        self.by_id.leaves.iter().map(|leaf| Rows::<6, 2>::rows_of(leaf).map(Pending::from_row))
    }

    #[inline]
    pub(super) fn max_deliveries(&self) -> u64 {
        let limit = |policy: &Policy<_>| policy.max_deliveries.unwrap_or(MAX_DELIVERIES);
        self.policy.as_ref().map_or(u64::MAX, limit)
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        const PENDING_BYTES: usize = 120;
        let key_bytes = self.policy().and_then(|it| it.dead_letter).map_or(0, <[u8]>::len);
        size_of::<Self>() + key_bytes + self.name_bytes + self.pending_count() * PENDING_BYTES
    }

    fn indexed(&self, ms: u64, seq: u64) -> Pending {
        self.pending(Id { ms, seq }).expect("an index names only pending entries")
    }
}

/// Changing.
impl Group {
    /// Creates the consumer if it is missing.
    #[inline]
    pub(super) fn set_presence(&mut self, name: &[u8], presence: Presence) {
        match self.numbers.get(name).and_then(|number| self.consumers.get_mut(number)) {
            Some(consumer) => consumer.presence = presence,
            None => {
                let last = self.consumers.last_key_value().map_or(NOBODY, |(&number, _)| number);
                self.add_consumer(name, last + 1, presence);
            }
        }
    }

    fn add_consumer(&mut self, name: &[u8], number: u64, presence: Presence) {
        let name: Arc<[u8]> = name.into();
        self.name_bytes += name.len() + NAME_OVERHEAD_BYTES;
        self.numbers.insert(name.clone(), number);
        self.consumers.insert(number, Consumer { name, presence, pending: 0, number });
    }

    /// Its entries are dropped or, under a policy, released.
    pub(super) fn delete_consumer(&mut self, name: &[u8]) -> Option<()> {
        let number = self.numbers.remove(name)?;
        let next = |group: &Self| group.held_by(&group.consumers[&number], Id::ZERO).next();
        while let Some(Pending { id, deliveries, .. }) = next(self) {
            match self.policy {
                Some(_) => self.put(id, NOBODY, UnixMillis(0), deliveries, self.next_serial),
                None => _ = self.acknowledge(id),
            }
        }
        self.name_bytes -= name.len() + NAME_OVERHEAD_BYTES;
        self.consumers.remove(&number).map(drop)
    }

    /// The number that [`Group::put`] takes for a consumer, or for none.
    #[inline]
    pub(super) fn number_of(&self, consumer: Option<&[u8]>) -> Option<u64> {
        consumer.map_or(Some(NOBODY), |name| self.numbers.get(name).copied())
    }

    #[inline]
    pub(super) fn put(&mut self, id: Id, owner: u64, at: UnixMillis, deliveries: u64, serial: u64) {
        let pending = Pending { id, delivered_at: at, deliveries, owner, serial };
        if let Some(old) = self.by_id.put(pending.row()) {
            self.unindex(Pending::from_row(old));
        }
        self.index(pending);
    }

    /// Gives whether it was pending.
    #[inline]
    pub(super) fn acknowledge(&mut self, id: Id) -> bool {
        let row = self.by_id.remove([id.ms, id.seq]);
        row.map(|row| self.unindex(Pending::from_row(row))).is_some()
    }

    /// A new limit on deliveries takes time in proportion to the pending entries.
    pub(super) fn set_policy(&mut self, policy: Option<Policy<&[u8]>>) {
        let old = self.max_deliveries();
        self.policy = policy.map(|policy| policy.map_key(|&key| key.into()));
        let new = self.max_deliveries();
        let rows = self.by_id.from([0, 0]).take_while(|_| old != new);
        for pending in rows.map(Pending::from_row) {
            if pending.time_row(old) != pending.time_row(new) {
                self.by_time.remove(pending.time_row(old));
                self.by_time.put(pending.time_row(new));
            }
        }
    }

    #[inline]
    fn index(&mut self, pending: Pending) {
        self.next_serial = self.next_serial.max(pending.serial.saturating_add(1));
        self.by_time.put(pending.time_row(self.max_deliveries()));
        match self.consumers.get_mut(&pending.owner) {
            Some(consumer) => {
                consumer.pending += 1;
                self.by_owner.put(pending.owner_row());
            }
            None => self.released += 1,
        }
    }

    #[inline]
    fn unindex(&mut self, pending: Pending) {
        self.by_time.remove(pending.time_row(self.max_deliveries()));
        match self.consumers.get_mut(&pending.owner) {
            Some(consumer) => {
                consumer.pending -= 1;
                self.by_owner.remove(pending.owner_row());
            }
            None => self.released -= 1,
        }
    }
}

/// Snapshots. The indexes are made anew.
impl Group {
    pub(super) fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        let counts = (self.consumers.len(), self.by_id.leaves.len());
        format::write(head, (self.progress, self.policy(), self.next_serial, counts));
        for Consumer { name, number, presence, .. } in self.consumers.values() {
            format::write(head, (&**name, number, presence));
        }
        self.by_id.leaves.iter().for_each(|leaf| saver.piece(leaf, head));
    }

    pub(super) fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        let (progress, policy, next_serial, counts): (_, _, _, (usize, usize)) = head.read()?;
        let mut group = Self { progress, next_serial, ..Self::default() };
        group.set_policy(policy);
        for _ in 0..counts.0 {
            let (name, number, presence): (&[u8], u64, _) = head.read()?;
            let is_new =
                !group.numbers.contains_key(name) && !group.consumers.contains_key(&number);
            ensure(is_new && (1..SPENT).contains(&number), "a consumer appears twice")?;
            group.add_consumer(name, number, presence);
        }
        for _ in 0..counts.1 {
            let leaf = loader.piece(head)?;
            group.by_id.push_leaf(leaf.clone())?;
            for pending in Rows::<6, 2>::rows_of(&leaf).map(Pending::from_row) {
                if !pending.is_released() && group.owner(&pending).is_none() {
                    return Err(FormatError::Invalid("a pending entry has no consumer").into());
                }
                group.index(pending);
            }
        }
        Ok(group)
    }
}
