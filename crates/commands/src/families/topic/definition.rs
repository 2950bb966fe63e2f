//! What the registry holds of a topic, and the keys that follow from that.
//!
//! `topic/NAME` is a topic that exists. `topic-work/INCARNATION` is one whose streams may not match
//! that yet: they are to be made if it exists, and deleted if not. Both hold a [`Topic`] in bincode.

use std::sync::{Arc, LazyLock};

use quorate_keyspace::Slot;
use serde::{Deserialize, Serialize};

use crate::Registry;

const TOPICS: &str = "topic/";
const WORK: &str = "topic-work/";
/// Partitions are placed on a ring of this many equal runs of slots.
const PLACES: usize = 1024;

/// For each place, the least number that hashes into it.
static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let (mut tags, mut missing, mut tag) = (vec![None; PLACES], PLACES, 0u32);
    while missing > 0 {
        let place = &mut tags[place_of(itoa::Buffer::new().format(tag))];
        missing -= usize::from(*place.get_or_insert(tag) == tag);
        tag += 1;
    }
    tags.into_iter().flatten().collect()
});

fn place_of(text: &str) -> usize {
    Slot::of(text.as_bytes()).index() * PLACES / Slot::COUNT
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub name: String,
    /// The version of the registry that brought it. No other topic has had the same.
    pub incarnation: u64,
    pub partition_count: usize,
    pub ack_wait_ms: u64,
    pub max_deliveries: u64,
    pub max_age_ms: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub number: usize,
    pub key: Vec<u8>,
    pub slot: Slot,
}

impl Partition {
    pub fn dead_letter_key(&self) -> Vec<u8> {
        [&self.key[..], b":dead"].concat()
    }
}

impl Topic {
    pub fn find(registry: &Registry, name: &str) -> Option<Self> {
        Self::decode(registry.entries.get(&format!("{TOPICS}{name}"))?)
    }

    pub fn all(registry: &Registry) -> impl Iterator<Item = Self> {
        registry.under(TOPICS).filter_map(|(_, bytes)| Self::decode(bytes))
    }

    /// The topics whose streams are yet to be made or deleted.
    pub fn unfinished(registry: &Registry) -> impl Iterator<Item = Self> {
        registry.under(WORK).filter_map(|(_, bytes)| Self::decode(bytes))
    }

    /// Whether it exists, and has not been dropped and made again.
    pub fn is_in(&self, registry: &Registry) -> bool {
        Self::find(registry, &self.name).as_ref() == Some(self)
    }

    /// Has it exist or not, and notes that its streams must follow.
    pub fn begin_work(&self, registry: &mut Registry, exists: bool) {
        let (name, bytes) = (format!("{TOPICS}{}", self.name), self.encode());
        match exists {
            true => registry.entries.insert(name, bytes.clone()),
            false => registry.entries.remove(&name),
        };
        registry.entries.insert(self.work_name(), bytes);
    }

    pub fn end_work(&self, registry: &mut Registry) {
        registry.entries.remove(&self.work_name());
    }

    pub fn partition_for(&self, routing_key: &[u8]) -> usize {
        Slot::of(routing_key).index() % self.partition_count
    }

    /// Partitions lie at equal distances, from a place that differs between topics.
    pub fn partition(&self, number: usize) -> Partition {
        let Self { name, incarnation, partition_count, .. } = self;
        let tag = TAGS[(place_of(name) + number * PLACES / partition_count) % PLACES];
        let key = format!("topic:{name}:{incarnation}:{number}:{{{tag}}}").into_bytes();
        Partition { number, slot: Slot::of(&key), key }
    }

    pub fn partitions(&self) -> impl Iterator<Item = Partition> {
        (0..self.partition_count).map(|number| self.partition(number))
    }

    fn work_name(&self) -> String {
        format!("{WORK}{}", self.incarnation)
    }

    fn encode(&self) -> Arc<[u8]> {
        let bytes = bincode::serde::encode_to_vec(self, bincode::config::standard());
        bytes.expect("a topic is plain data").into()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let config = bincode::config::standard().with_limit::<1024>();
        bincode::serde::decode_from_slice(bytes, config).ok().map(|(topic, _)| topic)
    }
}
