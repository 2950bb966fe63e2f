//! A slot group's state: a keyspace, and on the leader, which batch last wrote each slot.

use std::io;

use bytes::Bytes;
use quorate_keyspace::{Journal, Keyspace, NodeView, Slot, SlotSet, UnixMillis, View};
use quorate_replication::{BatchNumber, Cut, Machine, Summary, Turn};
use quorate_storage::{ChunkId, Snapshot, damaged};

pub struct SlotGroup {
    keyspace: Keyspace,
    journal: Journal,
    /// For each slot, the last batch of this leadership that changed it.
    last_write: Vec<BatchNumber>,
    /// The slots that the group's first leader claims in its log.
    founding_slots: SlotSet,
}

/// What a command's reply rests on.
#[derive(Clone, Copy)]
pub struct Effect {
    /// The reply may be sent once this batch has committed.
    pub depends_on: BatchNumber,
    pub changed_data: bool,
}

impl SlotGroup {
    pub(crate) fn new(hash_seed: u64, founding_slots: SlotSet) -> Self {
        let (keyspace, journal) = (Keyspace::new(hash_seed), Journal::default());
        Self { keyspace, journal, last_write: Vec::new(), founding_slots }
    }

    pub fn keyspace(&self) -> &Keyspace {
        &self.keyspace
    }

    /// Runs a command on one slot, during a turn with that open batch.
    #[inline]
    pub fn run(
        &mut self,
        open_batch: BatchNumber,
        slot: Slot,
        now: UnixMillis,
        command: impl FnOnce(&mut View),
    ) -> Effect {
        command(&mut self.keyspace.view(slot, now, &mut self.journal));
        let changed_data = self.note_writes(open_batch);
        Effect { depends_on: self.last_write[slot.index()], changed_data }
    }

    /// Deletes some expired keys, and gives whether there are more.
    pub(crate) fn expire(turn: &mut Turn, now: UnixMillis) -> bool {
        let open_batch = turn.open_batch();
        let group = turn.machine::<Self>();
        let has_more = group.keyspace.expire(now, &mut group.journal);
        group.note_writes(open_batch);
        has_more
    }

    #[inline]
    fn note_writes(&mut self, batch: BatchNumber) -> bool {
        let changed_data = !self.journal.touched.is_empty();
        for slot in self.journal.touched.drain(..) {
            self.last_write[slot.index()] = batch;
        }
        changed_data
    }
}

/// Runs a command on all the slots of several groups, and gives its effect on each.
pub fn run_on_groups(
    turns: &mut [Turn],
    now: UnixMillis,
    command: impl FnOnce(&mut NodeView),
) -> Vec<Effect> {
    let groups = turns.iter_mut().map(Turn::machine::<SlotGroup>);
    let groups = groups.map(|group| (&mut group.keyspace, &mut group.journal)).collect();
    command(&mut NodeView::new(groups, now));
    let effect = |turn: &mut Turn| {
        let open_batch = turn.open_batch();
        let changed_data = turn.machine::<SlotGroup>().note_writes(open_batch);
        Effect { depends_on: turn.latest_batch(), changed_data }
    };
    turns.iter_mut().map(effect).collect()
}

impl Machine for SlotGroup {
    fn begin_leadership(&mut self) {
        self.last_write = vec![BatchNumber::default(); Slot::COUNT];
        if self.keyspace.owned().is_empty() {
            self.keyspace.own(&self.founding_slots, &mut self.journal);
            self.note_writes(BatchNumber::default().next());
        }
    }

    fn open_batch(&mut self) -> &mut Vec<u8> {
        &mut self.journal.batch
    }

    fn replay(&mut self, batch: &[u8]) -> io::Result<()> {
        Ok(self.keyspace.replay(batch, None)?)
    }

    fn rebuild(
        &mut self,
        kept: Option<BatchNumber>,
        snapshot: Option<&Snapshot>,
        batches: &mut dyn Iterator<Item = io::Result<Bytes>>,
    ) -> io::Result<()> {
        let stale: Option<SlotSet> = kept
            .map(|kept| Slot::all().filter(|slot| self.last_write[slot.index()] > kept).collect());
        let root = snapshot.map(|snapshot| &snapshot.manifest().root[..]);
        let mut read =
            |id| snapshot.ok_or_else(|| damaged("there is no snapshot"))?.read(ChunkId(id));
        self.keyspace.restore(stale.as_ref(), root, &mut read)?;
        for batch in batches {
            self.keyspace.replay(&batch?, stale.as_ref())?;
        }
        Ok(())
    }

    fn cut(&mut self, stored_below: ChunkId, first_id: ChunkId) -> Cut {
        let cut = self.keyspace.cut(stored_below.0, first_id.0);
        let changed = cut.changed.into_iter().map(|(id, chunk)| {
            let mut bytes = Vec::new();
            chunk.encode(&mut bytes);
            (ChunkId(id), bytes)
        });
        Cut {
            root: cut.root,
            chunks: cut.chunks.into_iter().map(ChunkId).collect(),
            changed: Box::new(changed),
            next_chunk: ChunkId(cut.next_id),
        }
    }

    fn summary(&self) -> Summary {
        let quorate_keyspace::Stats { keys, expiring_keys, timed_keys, bytes, changed_bytes } =
            self.keyspace.stats();
        Summary { keys, expiring_keys, timed_keys, bytes, changed_bytes }
    }

    fn digest(&self) -> u64 {
        let slots = self.keyspace.owned().iter();
        slots.fold(0, |digest: u64, slot| {
            digest.rotate_left(7).wrapping_add(self.keyspace.digest(slot))
        })
    }

    fn take_garbage(&mut self) -> Option<Box<dyn Send>> {
        self.keyspace.take_garbage()
    }
}
