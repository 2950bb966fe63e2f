//! What idempotent producers have added lately: for each, a bounded queue of its own ids for
//! entries, oldest first.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io;
use std::sync::{Arc, OnceLock};

use super::{Id, NAME_OVERHEAD_BYTES};
use crate::format::{self, Reader, ensure};
use crate::{Loader, Piece, Saver};

#[derive(Clone, Default)]
pub struct Producers {
    /// None is empty.
    by_name: BTreeMap<Arc<[u8]>, Arc<Producer>>,
    /// Each producer, under its `filed_ms`.
    by_age: BTreeSet<(u64, Arc<[u8]>)>,
    tracked: usize,
    pub(super) memory_bytes: usize,
}

#[derive(Clone, Default)]
pub struct Producer {
    queue: VecDeque<Arc<[u8]>>,
    ids: HashMap<Arc<[u8]>, Id>,
    /// The time of the entry that was the oldest when any were last forgotten for their age.
    filed_ms: u64,
    /// The queue as a snapshot stores it, until it changes.
    saved: OnceLock<Arc<Piece>>,
}

impl Producer {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], Id)> {
        self.queue.iter().map(|tag| (&**tag, self.ids[tag]))
    }
}

impl Producers {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &Producer)> {
        self.by_name.iter().map(|(name, producer)| (&**name, &**producer))
    }

    /// How many ids it remembers.
    pub fn tracked(&self) -> usize {
        self.tracked
    }

    /// The entry that `producer` added under its own id `tag`.
    pub fn get(&self, producer: &[u8], tag: &[u8]) -> Option<Id> {
        self.by_name.get(producer)?.ids.get(tag).copied()
    }

    /// The producer that may have the oldest entry, with a time that this is not before.
    pub(super) fn oldest(&self) -> Option<(u64, Arc<[u8]>)> {
        self.by_age.first().cloned()
    }

    /// The producer keeps its latest `most`. A tag that it has already only gets the new id.
    pub(super) fn remember(&mut self, name: &[u8], tag: &[u8], id: Id, most: usize) {
        if !self.by_name.contains_key(name) {
            let (name, filed_ms) = (Arc::<[u8]>::from(name), id.ms);
            self.memory_bytes += cost(&name);
            self.by_age.insert((filed_ms, name.clone()));
            self.by_name.insert(name, Arc::new(Producer { filed_ms, ..Producer::default() }));
        }
        let producer = self.edit(name).expect("it has just been seen or made");
        let tag: Arc<[u8]> = tag.into();
        if producer.ids.insert(tag.clone(), id).is_none() {
            producer.queue.push_back(tag.clone());
            self.tracked += 1;
            self.memory_bytes += cost(&tag);
        }
        self.drop_oldest(name, |len, _| len > most.max(1));
    }

    /// Forgets a producer's oldest entries, for as long as they are from `through_ms` or before.
    pub(super) fn forget(&mut self, name: &[u8], through_ms: u64) {
        self.drop_oldest(name, |_, id| id.ms <= through_ms);
        let Some((name, mut producer)) = self.by_name.remove_entry(name) else { return };
        self.by_age.remove(&(producer.filed_ms, name.clone()));
        let Some((_, oldest)) = producer.iter().next() else {
            self.memory_bytes -= cost(&name);
            return;
        };
        Arc::make_mut(&mut producer).filed_ms = oldest.ms;
        self.by_age.insert((oldest.ms, name.clone()));
        self.by_name.insert(name, producer);
    }

    fn drop_oldest(&mut self, name: &[u8], is_unwanted: impl Fn(usize, Id) -> bool) {
        let Some(producer) = self.edit(name) else { return };
        let (mut count, mut bytes) = (0, 0);
        while producer.iter().next().is_some_and(|(_, id)| is_unwanted(producer.queue.len(), id))
            && let Some(tag) = producer.queue.pop_front()
        {
            producer.ids.remove(&tag);
            (count, bytes) = (count + 1, bytes + cost(&tag));
        }
        self.tracked -= count;
        self.memory_bytes -= bytes;
    }

    fn edit(&mut self, name: &[u8]) -> Option<&mut Producer> {
        let producer = Arc::make_mut(self.by_name.get_mut(name)?);
        producer.saved.take();
        Some(producer)
    }

    pub(super) fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        format::write(head, self.by_name.len());
        for (name, producer) in self.iter() {
            let encode = || {
                let mut bytes = Vec::new();
                producer.iter().for_each(|pair| format::write(&mut bytes, pair));
                Piece::new(bytes)
            };
            format::write(head, name);
            saver.piece(producer.saved.get_or_init(encode), head);
        }
    }

    pub(super) fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        let mut producers = Self::default();
        for _ in 0..head.read::<usize>()? {
            let (name, piece): (&[u8], _) = (head.read()?, loader.piece(head)?);
            ensure(!producers.by_name.contains_key(name), "a producer appears twice")?;
            let mut pairs = Reader::new(piece.bytes());
            while !pairs.is_empty() {
                let (tag, id) = pairs.read()?;
                producers.remember(name, tag, id, usize::MAX);
            }
            if let Some(producer) = producers.edit(name) {
                producer.saved = piece.into();
            }
        }
        Ok(producers)
    }
}

fn cost(name: &[u8]) -> usize {
    name.len() + NAME_OVERHEAD_BYTES
}
