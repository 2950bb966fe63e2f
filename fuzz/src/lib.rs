//! What the targets that build a keyspace demand of it.

pub mod sample;

use std::collections::BTreeMap;
use std::io;

use quorate_keyspace::{Journal, Keyspace, NodeView, SlotSet, UnixMillis};

pub const SEED: u64 = 7;
/// A few bytes can declare a sparse string of 512 MiB, and reading one would take up the whole run.
const MAX_STRING_BYTES: usize = 256 << 10;

/// A snapshot: its root, and its chunks by id.
#[derive(Clone)]
pub struct Saved {
    pub root: Vec<u8>,
    pub chunks: BTreeMap<u64, Vec<u8>>,
}

impl Saved {
    /// Stores every chunk, under ids from `first_id` up.
    pub fn of(keyspace: &mut Keyspace, first_id: u64) -> Self {
        let cut = keyspace.cut(0, first_id);
        let mut chunks = BTreeMap::new();
        for (id, chunk) in cut.changed {
            chunk.encode(chunks.entry(id).or_default());
        }
        Self { root: cut.root, chunks }
    }

    pub fn restore(&self) -> io::Result<Keyspace> {
        let mut keyspace = Keyspace::new(SEED);
        let mut read = |id| self.chunks.get(&id).cloned().ok_or(io::ErrorKind::InvalidData.into());
        keyspace.restore(None, Some(&self.root), &mut read)?;
        Ok(keyspace)
    }
}

pub fn holds_huge_string(keyspace: &mut Keyspace) -> bool {
    let (mut journal, mut found) = (Journal::default(), false);
    let mut view = NodeView::new(vec![(keyspace, &mut journal)], UnixMillis(i64::MIN));
    view.for_each(|_, value| found |= value.memory_bytes() > MAX_STRING_BYTES);
    found
}

pub fn assert_same(ours: &Keyspace, theirs: &Keyspace, slots: &SlotSet) {
    assert_eq!(ours.stats().keys, theirs.stats().keys);
    for slot in slots.iter() {
        assert_eq!(ours.digest(slot), theirs.digest(slot), "slot {slot}");
    }
}

/// Whatever was accepted must also come back from a snapshot.
pub fn assert_survives_a_snapshot(keyspace: &mut Keyspace) {
    if !holds_huge_string(keyspace) {
        let restored = Saved::of(keyspace, 1 << 32).restore().expect("its own snapshot loads");
        assert_same(keyspace, &restored, keyspace.owned());
    }
}
