//! Takes committed entries from openraft.
//!
//! A follower replays them. A leader has made those changes already, and only releases replies.
//! Leaderships begin and end here, so that both happen at a known place in the log.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::{Stream, TryStreamExt};
use openraft::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tokio::sync::OwnedMutexGuard;

use super::intake::Filler;
use super::position::{Assembler, join};
use super::slice::Slice;
use super::transfer::Received;
use super::{Core, Leadership, Outcome};
use crate::LeadershipId;
use crate::raft_types::{Entry, LogId, Membership, Types, entry_bytes};

/// A batch of more fragments than this is replayed off the event loop.
const MAX_INLINE_FRAGMENTS: usize = 4;

/// `None` stands for the snapshot that is stored here.
pub(super) type SnapshotData = Option<Received>;

pub(super) struct Applier {
    core: Arc<Core>,
    filler: Filler,
    assembler: Assembler,
    leadership: Option<Arc<Leadership>>,
    /// Leaderships up to this one were an earlier process's, whose memory is gone.
    inherited: Option<LeadershipId>,
    _applying: OwnedMutexGuard<()>,
}

impl Applier {
    pub fn new(core: Arc<Core>) -> Self {
        let assembler = Assembler::new(core.committed.lock().0.clone());
        let inherited = core.log.vote().map(|vote| vote.leader_id);
        let _applying = core.applying.clone().try_lock_owned().expect("there is one applier");
        let filler = Filler::new(core.log.clone());
        Self { filler, core, assembler, leadership: None, inherited, _applying }
    }

    async fn apply_entry(&mut self, entry: Entry) -> io::Result<()> {
        let author = entry.log_id.leader_id;
        if let Some(ended) = self.leadership.take_if(|leadership| leadership.id() != author) {
            let progress = self.core.end_leadership(&ended, Outcome::Lost);
            self.core.undo_lost_batches(progress).await?;
        }
        if let EntryPayload::Membership(members) = &entry.payload {
            self.core.pace.set_members(members);
        }
        let opens_leadership = matches!(entry.payload, EntryPayload::Blank);
        let batch = self.assembler.push(entry);

        if let Some(leadership) = &self.leadership {
            leadership.applied(self.assembler.latest(), |summary| {
                let Some(position) = self.assembler.boundary() else { return };
                let mut committed = self.core.committed.lock();
                *committed = (position.clone(), summary.unwrap_or(committed.1));
            });
            return Ok(());
        }

        let Some(position) = self.assembler.boundary() else { return Ok(()) };
        let mut guarded = self.core.machine.clone().lock_owned().await;
        match batch {
            Some(fragments) if fragments.len() > MAX_INLINE_FRAGMENTS => {
                let replay = move || guarded.replay(&join(fragments)).map(|()| guarded);
                guarded = self.core.env.workers.run(replay).await?;
            }
            Some(fragments) => guarded.replay(&join(fragments))?,
            None => {}
        }
        guarded.free_garbage(&*self.core.env.workers);
        *self.core.committed.lock() = (position.clone(), guarded.machine.summary());

        if opens_leadership && self.is_own_and_current(author) {
            let leadership = Arc::new(Leadership::new(author, &self.core.env));
            guarded.machine.begin_leadership();
            leadership.note_open_bytes(guarded.machine.open_batch().len());
            guarded.leadership = Some(leadership.clone());
            self.leadership = Some(leadership.clone());
            self.core.leadership.send_replace(Some(leadership));
            self.core.announce();
            self.core.env.counters.elections_won.fetch_add(1, Relaxed);
            tracing::info!(group = %self.core.group, term = author.term, "leading");
        }
        Ok(())
    }

    fn is_own_and_current(&self, leadership: LeadershipId) -> bool {
        leadership.node_id == self.core.id
            && Some(leadership) > self.inherited
            && self.core.log.vote().is_some_and(|vote| vote.leader_id == leadership)
    }

    fn stored(&self) -> Option<SnapshotOf<Types, SnapshotData>> {
        let meta = self.core.snapshots.current()?.position.meta();
        Some(SnapshotOf::<Types, _> { meta, snapshot: None })
    }
}

impl Core {
    pub(super) fn end_leadership(&self, leadership: &Leadership, rest: Outcome) -> super::Progress {
        self.leadership.send_replace(None);
        let progress = leadership.end(rest);
        self.announce();
        progress
    }
}

impl RaftStateMachine<Types> for Applier {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Built;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        let meta = self.assembler.latest().meta();
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut slice = Slice::default();
        while let Some((entry, responder)) = entries.try_next().await? {
            slice.give_way().await;
            let entry = self.filler.fill(entry).await?;
            slice.add(entry_bytes(&entry));
            if self.leadership.is_none() {
                self.core.pace_intake(entry_bytes(&entry)).await;
            }
            self.apply_entry(entry).await?;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Built {
        Built(self.stored())
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        data: SnapshotData,
    ) -> io::Result<()> {
        let received = data.ok_or_else(|| io::Error::other("no snapshot was received"))?;
        if let Some(ended) = self.leadership.take() {
            // The snapshot does not say which batches went into it.
            self.core.end_leadership(&ended, Outcome::Unknown);
        }
        self.assembler = Assembler::new(self.core.install(received).await?);
        Ok(())
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        Ok(self.stored())
    }
}

/// Snapshots are written first, and openraft is then asked to "build" one so that it learns of it.
pub(super) struct Built(Option<SnapshotOf<Types, SnapshotData>>);

impl RaftSnapshotBuilder<Types> for Built {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        self.0.take().ok_or_else(|| io::Error::other("no snapshot is stored"))
    }
}
