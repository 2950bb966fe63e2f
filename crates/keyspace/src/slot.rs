//! The 16,384 hash slots of Redis Cluster, and sets of them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::FormatError;

/// A hash slot. Its number is always below [`Slot::COUNT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16", into = "u16")]
pub struct Slot(u16);

impl Slot {
    pub const FIRST: Self = Self(0);
    pub const COUNT: usize = 16384;

    pub const fn new(number: u16) -> Option<Self> {
        if (number as usize) < Self::COUNT { Some(Self(number)) } else { None }
    }

    /// The slot of `key`, or of its `{hash tag}` if it has one.
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        let checksum = crc16::State::<crc16::XMODEM>::calculate(hash_tag(key).unwrap_or(key));
        Self(checksum % Self::COUNT as u16)
    }

    /// Every slot, in order.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        Self::starting_at(0)
    }

    pub(crate) fn starting_at(
        index: usize,
    ) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        (index..Self::COUNT).map(|index| Self(index as u16))
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// What lies between the first `{` and the next `}`, unless that is nothing.
#[inline]
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[key.iter().position(|byte| *byte == b'{')? + 1..];
    let tag = &rest[..rest.iter().position(|byte| *byte == b'}')?];
    (!tag.is_empty()).then_some(tag)
}

impl fmt::Display for Slot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl From<Slot> for u16 {
    fn from(slot: Slot) -> Self {
        slot.0
    }
}

impl TryFrom<u16> for Slot {
    type Error = FormatError;

    fn try_from(number: u16) -> Result<Self, FormatError> {
        Self::new(number).ok_or(FormatError::Invalid("a slot number is out of range"))
    }
}

const WORDS: usize = Slot::COUNT / 64;

/// A set of slots. It is serialized as its [ranges](SlotSet::ranges).
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(Slot, Slot)>", into = "Vec<(Slot, Slot)>")]
pub struct SlotSet(Box<[u64; WORDS]>);

impl SlotSet {
    pub fn all() -> Self {
        Self(Box::new([u64::MAX; WORDS]))
    }

    /// Returns whether the slot is new to the set.
    #[inline]
    pub fn insert(&mut self, slot: Slot) -> bool {
        let absent = !self.contains(slot);
        self.0[slot.index() / 64] |= 1 << (slot.index() % 64);
        absent
    }

    /// Returns whether the slot was in the set.
    pub fn remove(&mut self, slot: Slot) -> bool {
        let present = self.contains(slot);
        self.0[slot.index() / 64] &= !(1 << (slot.index() % 64));
        present
    }

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[slot.index() / 64] & (1 << (slot.index() % 64)) != 0
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The slots in order.
    pub fn iter(&self) -> impl Iterator<Item = Slot> + '_ {
        self.0.iter().enumerate().flat_map(|(index, &word)| {
            let mut rest = word;
            std::iter::from_fn(move || {
                (rest != 0).then(|| {
                    let bit = rest.trailing_zeros() as usize;
                    rest &= rest - 1;
                    Slot((index * 64 + bit) as u16)
                })
            })
        })
    }

    /// The first and last slot of each run, in order.
    pub fn ranges(&self) -> Vec<(Slot, Slot)> {
        let mut ranges: Vec<(Slot, Slot)> = Vec::new();
        for slot in self.iter() {
            match ranges.last_mut() {
                Some((_, last)) if last.0 + 1 == slot.0 => *last = slot,
                _ => ranges.push((slot, slot)),
            }
        }
        ranges
    }
}

impl Default for SlotSet {
    fn default() -> Self {
        Self(Box::new([0; WORDS]))
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.ranges().into_iter().map(|(first, last)| first.0..=last.0);
        formatter.debug_set().entries(ranges).finish()
    }
}

impl Extend<Slot> for SlotSet {
    fn extend<I: IntoIterator<Item = Slot>>(&mut self, slots: I) {
        for slot in slots {
            self.insert(slot);
        }
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = Self::default();
        set.extend(slots);
        set
    }
}

impl From<SlotSet> for Vec<(Slot, Slot)> {
    fn from(set: SlotSet) -> Self {
        set.ranges()
    }
}

impl TryFrom<Vec<(Slot, Slot)>> for SlotSet {
    type Error = FormatError;

    fn try_from(ranges: Vec<(Slot, Slot)>) -> Result<Self, FormatError> {
        let ordered = ranges.iter().all(|(first, last)| first <= last)
            && ranges.windows(2).all(|pair| pair[0].1 < pair[1].0);
        if !ordered {
            return Err(FormatError::Invalid("slot ranges overlap or are out of order"));
        }
        Ok(ranges.iter().flat_map(|(first, last)| (first.0..=last.0).map(Slot)).collect())
    }
}
