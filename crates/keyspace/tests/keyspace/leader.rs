//! A keyspace with its journal and clock, and a place to store its snapshots.

use std::collections::BTreeMap;
use std::io;

use quorate_keyspace::{Cut, Expiry, Journal, Keyspace, NodeView, Slot, SlotSet, UnixMillis, View};

pub const SEED: u64 = 7;

pub fn slot(number: u16) -> Slot {
    Slot::new(number).unwrap()
}

pub fn key(number: usize) -> Vec<u8> {
    format!("key:{number}").into_bytes()
}

pub fn digests(keyspace: &Keyspace) -> Vec<u64> {
    Slot::all().map(|slot| keyspace.digest(slot)).collect()
}

pub struct Leader {
    pub keyspace: Keyspace,
    pub journal: Journal,
    pub now: UnixMillis,
}

impl Leader {
    pub fn owning(slots: impl IntoIterator<Item = u16>) -> Self {
        let (mut keyspace, mut journal) = (Keyspace::new(SEED), Journal::default());
        keyspace.own(&slots.into_iter().map(slot).collect(), &mut journal);
        Self { keyspace, journal, now: UnixMillis(0) }
    }

    pub fn view(&mut self, number: u16) -> View<'_> {
        self.keyspace.view(slot(number), self.now, &mut self.journal)
    }

    pub fn node(&mut self) -> NodeView<'_> {
        NodeView::new(vec![(&mut self.keyspace, &mut self.journal)], self.now)
    }

    pub fn fill(&mut self, slot: u16, numbers: impl IntoIterator<Item = usize>, expiry: Expiry) {
        for number in numbers {
            self.view(slot).set_string(&key(number), b"value", expiry);
        }
    }

    pub fn read(&mut self, slot: u16, key: &[u8]) -> Option<(Vec<u8>, Option<UnixMillis>)> {
        let mut view = self.view(slot);
        let item = view.get(key)?;
        let string = item.value.string().unwrap();
        Some((string.contiguous().into_owned(), item.deadline))
    }

    pub fn take_batch(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.journal).batch
    }

    /// Runs active expiry until nothing is due, and returns the number of steps.
    pub fn expire_all(&mut self) -> usize {
        (1..).find(|_| !self.keyspace.expire(self.now, &mut self.journal)).unwrap()
    }
}

/// Holds the latest snapshot and nothing else.
#[derive(Clone, Default)]
pub struct Store {
    pub root: Vec<u8>,
    pub chunks: BTreeMap<u64, Vec<u8>>,
    stored_below: u64,
    next_id: u64,
}

impl Store {
    pub fn cut(&mut self, keyspace: &mut Keyspace) -> Cut {
        let cut = keyspace.cut(self.stored_below, self.next_id.max(1));
        self.next_id = cut.next_id;
        cut
    }

    /// Returns the number of bytes that it wrote, without the root.
    pub fn write(&mut self, cut: Cut) -> usize {
        let mut written = 0;
        for (id, chunk) in cut.changed {
            let mut bytes = Vec::new();
            chunk.encode(&mut bytes);
            written += bytes.len();
            assert!(self.chunks.insert(id, bytes).is_none(), "id {id} was used twice");
        }
        self.chunks.retain(|id, _| cut.chunks.binary_search(id).is_ok());
        assert!(self.chunks.keys().eq(&cut.chunks), "the cut names a chunk that is not stored");
        (self.root, self.stored_below) = (cut.root, cut.next_id);
        written
    }

    pub fn save(&mut self, keyspace: &mut Keyspace) -> usize {
        let cut = self.cut(keyspace);
        self.write(cut)
    }

    pub fn load_into(&self, keyspace: &mut Keyspace, only: Option<&SlotSet>) -> io::Result<()> {
        let mut read = |id| self.chunks.get(&id).cloned().ok_or(io::ErrorKind::NotFound.into());
        keyspace.restore(only, Some(&self.root), &mut read)
    }

    pub fn load(&self) -> Keyspace {
        let mut keyspace = Keyspace::new(SEED);
        self.load_into(&mut keyspace, None).unwrap();
        keyspace
    }
}
