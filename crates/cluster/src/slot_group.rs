//! A slot group's state: a keyspace, and on the leader, which batch last wrote each slot.
//!
//! Every way of changing it ends in [`SlotGroup::note_changes`], so no handler has to remember the
//! audience.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use quorate_keyspace::{Journal, Keyspace, NodeView, Shelving, Slot, SlotSet, UnixMillis, View};
use quorate_replication::{BatchNumber, Cut, Leadership, Machine, Replica, Summary, Turn};
use quorate_storage::{ChunkId, GroupId, Snapshot, damaged};

use crate::audience::{Audience, Tap};
use crate::blocks::GroupBlocks;
use crate::moves::Import;
use crate::{Feed, Interest, Waiter, Waiting, Watch};

pub struct SlotGroup {
    keyspace: Keyspace,
    blocks: GroupBlocks,
    /// Whether the state has been set since the process started.
    is_loaded: bool,
    journal: Journal,
    /// For each slot, the last batch of this leadership that changed it.
    last_write: Vec<BatchNumber>,
    /// The last batch of this leadership that changed any.
    latest_write: BatchNumber,
    /// The slots that the group's first leader claims in its log.
    founding_slots: SlotSet,
    audience: Audience,
    /// The waves that this leadership is taking in, by their source.
    pub(crate) imports: BTreeMap<GroupId, Import>,
}

/// Who runs a command, and when.
#[derive(Clone, Copy)]
pub struct Caller {
    /// The id of a connection, or 0 for the node itself.
    pub client: u64,
    pub now: UnixMillis,
    /// Whether its reads leave keys' recency and frequency as they are.
    pub leaves_no_trace: bool,
}

/// What a command's reply rests on.
#[derive(Clone, Copy)]
pub struct Effect {
    /// The batch that was open when it ran.
    pub open_batch: BatchNumber,
    /// The reply may be sent once this batch has committed.
    pub depends_on: BatchNumber,
    pub changed_data: bool,
}

impl SlotGroup {
    pub(crate) fn new(
        hash_seed: u64,
        founding_slots: SlotSet,
        interest: Arc<Interest>,
        blocks: GroupBlocks,
    ) -> Self {
        let (journal, last_write, latest_write, imports) = Default::default();
        let keyspace = Keyspace::with_shelf(hash_seed, blocks.shelf.clone());
        let audience = Audience::new(interest);
        Self {
            keyspace,
            blocks,
            is_loaded: false,
            journal,
            last_write,
            latest_write,
            founding_slots,
            audience,
            imports,
        }
    }

    pub fn keyspace(&self) -> &Keyspace {
        &self.keyspace
    }

    /// This leadership's notices.
    pub fn feed(&self) -> Arc<Feed> {
        self.audience.feed.clone()
    }

    /// Watches `key` from now on, for as long as this leadership lasts.
    pub fn watch(&self, key: &[u8]) -> Watch {
        self.audience.watches.add(key)
    }

    /// Has `waiter` served right after a change makes one of its keys ready.
    pub fn wait(&self, waiter: Waiter, now: UnixMillis) -> Waiting {
        self.audience.waiters.add(waiter, now)
    }

    /// Runs a command on one slot, during a turn with that open batch.
    #[inline]
    pub fn run(
        &mut self,
        open_batch: BatchNumber,
        slot: Slot,
        caller: Caller,
        command: impl FnOnce(&mut View),
    ) -> Effect {
        let start = self.prepare();
        let mut view = self.keyspace.view(slot, caller.now, &mut self.journal);
        view.leaves_no_trace = caller.leaves_no_trace;
        command(&mut view);
        let changed_data = self.note_changes(start, open_batch, caller);
        Effect { open_batch, depends_on: self.last_write[slot.index()], changed_data }
    }

    /// Lets the node itself remove data, as expiry and eviction do.
    pub fn maintain<T>(
        turn: &mut Turn,
        now: UnixMillis,
        work: impl FnOnce(&mut Keyspace, &mut Journal) -> T,
    ) -> T {
        let open_batch = turn.open_batch();
        let group = turn.machine::<Self>();
        let start = group.prepare();
        let result = work(&mut group.keyspace, &mut group.journal);
        group.note_changes(start, open_batch, Caller { client: 0, now, leaves_no_trace: false });
        result
    }

    /// Changes which slots the group has, or the keys of those that are importing. No client sees
    /// those keys, so the audience hears of none.
    pub(crate) fn rearrange<T>(
        turn: &mut Turn,
        change: impl FnOnce(&mut Keyspace, &mut Journal) -> T,
    ) -> T {
        let open_batch = turn.open_batch();
        let group = turn.machine::<Self>();
        let result = change(&mut group.keyspace, &mut group.journal);
        if !group.journal.touched.is_empty() {
            group.note_writes(open_batch);
        }
        group.hold_notices();
        result
    }

    /// Copies the changes to the keys of `slots` from now on, in place of any earlier tap.
    pub(crate) fn tap(&mut self, slots: SlotSet) -> Arc<Tap> {
        let tap = Tap::new(slots);
        self.audience.tap = Arc::downgrade(&tap);
        tap
    }

    /// Gives where the next changes will begin in the open batch.
    #[inline]
    fn prepare(&mut self) -> usize {
        self.journal.wanted = self.audience.interest.events();
        self.journal.batch.len()
    }

    /// Accounts for the changes from `start` on, and gives whether there were any.
    #[inline]
    fn note_changes(&mut self, start: usize, batch: BatchNumber, caller: Caller) -> bool {
        let changed_data = !self.journal.touched.is_empty();
        if changed_data {
            if self.audience.follows_keys() {
                self.audience.tell(&mut self.keyspace, &mut self.journal, start, batch, caller);
            }
            self.audience.note_records(&self.journal, start);
            self.note_writes(batch);
        }
        self.hold_notices();
        changed_data
    }

    #[inline]
    fn hold_notices(&mut self) {
        if !self.journal.notices.is_empty() {
            self.audience.feed.push(self.latest_write, &mut self.journal.notices);
        }
    }

    #[inline]
    fn note_writes(&mut self, batch: BatchNumber) {
        self.latest_write = batch;
        for slot in self.journal.touched.drain(..) {
            self.last_write[slot.index()] = batch;
        }
    }
}

/// Whole groups, taken for one command that may run for long and in several steps. Earlier changes
/// do not wait for it, and all of its own to a group go into one batch.
///
/// It must end in [`Groups::finish`] or [`Groups::undo`].
pub struct Groups(Vec<Turn>);

impl Groups {
    pub fn begin(mut turns: Vec<Turn>) -> Self {
        for turn in &mut turns {
            turn.set_aside();
            turn.machine::<SlotGroup>().prepare();
        }
        Self(turns)
    }

    pub fn leaderships(&self) -> impl Iterator<Item = &Arc<Leadership>> {
        self.0.iter().map(Turn::leadership)
    }

    pub fn view(&mut self, now: UnixMillis) -> NodeView<'_> {
        let groups = self.0.iter_mut().map(Turn::machine::<SlotGroup>);
        NodeView::new(groups.map(|group| (&mut group.keyspace, &mut group.journal)).collect(), now)
    }

    /// Gives back each group, with the command's effect on it.
    pub fn finish(self, caller: Caller) -> Vec<(Turn, Effect)> {
        let finish = |mut turn: Turn| {
            let (start, open_batch) = (turn.take_back(), turn.open_batch());
            let changed_data = turn.machine::<SlotGroup>().note_changes(start, open_batch, caller);
            let effect = Effect { open_batch, depends_on: turn.latest_batch(), changed_data };
            (turn, effect)
        };
        self.0.into_iter().map(finish).collect()
    }

    /// Leaves the groups, whose replicas are `replicas`, as if the command had not run.
    pub fn undo(self, replicas: &[Replica]) {
        for (mut turn, replica) in self.0.into_iter().zip(replicas) {
            let journal = &mut turn.machine::<SlotGroup>().journal;
            journal.notices.clear();
            if journal.touched.is_empty() {
                turn.take_back();
            } else {
                replica.undo(turn, SlotGroup::note_writes);
            }
        }
    }
}

impl Machine for SlotGroup {
    fn begin_leadership(&mut self) {
        self.last_write = vec![BatchNumber::default(); Slot::COUNT];
        self.latest_write = BatchNumber::default();
        self.audience = Audience::new(self.audience.interest.clone());
        self.imports.clear();
        if self.keyspace.is_new() && !self.founding_slots.is_empty() {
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
        if kept.is_none() {
            self.blocks.shelf.clear();
        }
        let checks_blocks = !std::mem::replace(&mut self.is_loaded, true);
        let shelving = snapshot.map(|snapshot| Shelving {
            shelf: self.blocks.shelf.clone(),
            source: self.blocks.source(snapshot),
            checks_blocks,
        });
        self.keyspace.restore_with(stale.as_ref(), root, &mut read, shelving)?;
        for batch in batches {
            self.keyspace.replay(&batch?, stale.as_ref())?;
        }
        if let Some(kept) = kept {
            for batch in self.last_write.iter_mut().chain([&mut self.latest_write]) {
                *batch = kept.min(*batch);
            }
        }
        Ok(())
    }

    fn cut(&mut self, stored_below: ChunkId, first_id: ChunkId) -> Cut {
        let (blocks, shelf) = (self.blocks.clone(), self.blocks.shelf.clone());
        let dead_bytes = shelf.dead_bytes();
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
            is_in_use: Box::new(move |id| shelf.uses(id.0)),
            on_stored: Box::new(move |snapshot| {
                blocks.shelf.note_snapshot(cut.blocks, &blocks.source(snapshot), dead_bytes);
            }),
        }
    }

    fn overfull_test(&self) -> Box<dyn Fn() -> bool + Send + Sync> {
        let shelf = self.blocks.shelf.clone();
        Box::new(move || shelf.is_overfull())
    }

    fn summary(&self) -> Summary {
        let quorate_keyspace::Stats { keys, expiring_keys, timed_keys, bytes, changed_bytes } =
            self.keyspace.stats();
        Summary { keys, expiring_keys, timed_keys, bytes, changed_bytes }
    }

    fn digest(&self) -> u64 {
        Slot::all().fold(self.keyspace.settled_version(), |digest: u64, slot| {
            digest.rotate_left(7).wrapping_add(self.keyspace.digest(slot))
        })
    }

    fn take_garbage(&mut self) -> Option<Box<dyn Send>> {
        self.keyspace.take_garbage()
    }
}
