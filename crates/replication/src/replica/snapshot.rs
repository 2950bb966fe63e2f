//! Saves the machine, and purges the log behind it.
//!
//! A leader's machine is ahead of the log. So the cut is taken as a batch is sealed, and is written
//! only once that batch has committed.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use openraft::{Instant, LogIdOptionExt};
use parking_lot::Mutex;
use quorate_storage::{ChunkId, Manifest, Snapshot, SnapshotWriter, is_full};
use tokio::sync::{OwnedMutexGuard, RwLock, RwLockWriteGuard};

use super::position::Position;
use super::turn::Guarded;
use super::{Core, Replica, count};
use crate::{Cut, timing, wire};

const NO_ROOM_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Snapshots {
    current: Mutex<Option<Stored>>,
    /// Held from a cut to its commit, and by a rebuild. It guards the next unused chunk id.
    pub writing: tokio::sync::Mutex<Option<ChunkId>>,
    /// Written to replace the current snapshot, and read to lend it.
    switch: RwLock<()>,
    /// The snapshots that are being sent, whose chunks later ones must spare.
    lent: Mutex<Vec<Weak<Snapshot>>>,
    /// Whether chunks were spared for those, or for an earlier process.
    pub has_leftovers: AtomicBool,
    /// Held from the first byte of a peer's snapshot until it is installed or dropped.
    pub receiving: Arc<tokio::sync::Mutex<()>>,
    /// Whether installing that snapshot waits for room on the disk.
    pub awaits_room: AtomicBool,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub snapshot: Snapshot,
    pub position: Position,
}

impl Stored {
    pub fn new(snapshot: Snapshot) -> io::Result<Self> {
        Ok(Self { position: wire::decode(&snapshot.manifest().position)?, snapshot })
    }
}

impl Snapshots {
    pub fn current(&self) -> Option<Stored> {
        self.current.lock().clone()
    }

    pub fn set_current(&self, stored: Stored) {
        *self.current.lock() = Some(stored);
    }

    /// The current snapshot, whose chunks stay for as long as the caller keeps it, unless a peer's
    /// is installed.
    pub async fn lend(&self) -> Option<(Arc<Snapshot>, Position)> {
        let _no_switch = self.switch.read().await;
        let Stored { snapshot, position } = self.current()?;
        let snapshot = Arc::new(snapshot);
        self.lent.lock().push(Arc::downgrade(&snapshot));
        Some((snapshot, position))
    }

    fn lent(&self) -> Vec<Arc<Snapshot>> {
        let mut lent = self.lent.lock();
        lent.retain(|snapshot| snapshot.strong_count() > 0);
        lent.iter().filter_map(Weak::upgrade).collect()
    }

    fn covers(&self, index: u64) -> bool {
        self.current.lock().as_ref().is_some_and(|it| it.position.log_id.next_index() > index)
    }
}

impl Replica {
    /// Works towards dropping the log up to `index`, and takes a snapshot if that needs one.
    ///
    /// With `spare_followers`, entries that a live follower still lacks are kept.
    pub async fn release_log(&self, index: u64, spare_followers: bool) {
        if !self.core.snapshots.covers(index) && self.applied() > index {
            self.take_snapshot().await;
        }
        let needed = if spare_followers { self.slowest_live_follower() } else { None };
        if let Some(last) = needed.unwrap_or(u64::MAX).min(index + 1).checked_sub(1) {
            _ = self.raft.trigger().purge_log(last).await;
        }
    }

    /// Does nothing while a snapshot is being received, or if the disk lacks room.
    pub async fn take_snapshot(&self) {
        match self.core.save().await {
            Ok(false) => return,
            Ok(true) => {
                count(&self.core.env.counters.snapshots);
                _ = self.raft.trigger().snapshot().await;
            }
            Err(error) if is_full(&error) => {
                tracing::warn!(group = %self.group(), "the disk has no room for a snapshot");
                self.core.discard_unfinished().await;
                return tokio::time::sleep(NO_ROOM_DELAY).await;
            }
            Err(error) => return self.core.fail(error),
        }
        self.core.reclaim().await;
    }

    /// Whether a snapshot would delete chunks that were kept for a transfer which has ended.
    pub fn has_leftover_chunks(&self) -> bool {
        let snapshots = &self.core.snapshots;
        snapshots.has_leftovers.load(Relaxed) && snapshots.lent().is_empty()
    }

    /// The digest of the committed state, and how many entries that includes.
    pub async fn digest(&self) -> Option<(u64, u64)> {
        let (position, digest) = self.core.capture(|guarded| guarded.machine.digest()).await?;
        Some((position.log_id.next_index(), digest))
    }

    /// How many entries the follower furthest behind has, of those that answer heartbeats.
    fn slowest_live_follower(&self) -> Option<u64> {
        self.metrics(|metrics| {
            let (heard, matched) = (metrics.heartbeat.as_ref()?, metrics.replication.as_ref()?);
            let is_live = |id| {
                heard.get(id).and_then(Option::as_ref).is_some_and(|at| at.elapsed() < timing::HOLD)
            };
            let live = matched.iter().filter(|(id, _)| **id != self.id() && is_live(*id));
            live.map(|(_, log_id)| log_id.next_index()).min()
        })
    }
}

impl Core {
    /// Runs `read` on the machine, off the event loop, and gives the result once all that it saw
    /// has committed.
    async fn capture<T, F>(&self, read: F) -> Option<(Position, T)>
    where
        T: Send + 'static,
        F: FnOnce(&mut OwnedMutexGuard<Guarded>) -> T + Send + 'static,
    {
        let mut guarded = self.machine.clone().lock_owned().await;
        // A deposed leader's batches may wait on the very snapshot that this call would hold up.
        let is_deposed = guarded.leadership.as_ref().is_some_and(|it| it.is_deposed());
        if guarded.is_broken || is_deposed {
            return None;
        }
        let uncommitted = guarded.leadership.clone().and_then(|leadership| {
            leadership.seal(&mut *guarded.machine);
            Some((leadership.on_last_commit()?, leadership.last_sealed(), leadership))
        });
        let committed = self.committed.lock().0.clone();
        let result = self.env.workers.run(move || read(&mut guarded)).await;
        let position = match uncommitted {
            Some((mut commit, batch, leadership)) => {
                leadership.settle(batch).await;
                commit.try_recv().ok()?
            }
            None => committed,
        };
        Some((position, result))
    }

    /// Gives whether a snapshot was stored.
    async fn save(&self) -> io::Result<bool> {
        let snapshots = &self.snapshots;
        // An install that waits for room holds the lock, and other groups' snapshots may make it.
        if snapshots.receiving.try_lock().is_err() {
            return Ok(false);
        }
        let mut unused_id = snapshots.writing.lock().await;
        if snapshots.receiving.try_lock().is_err() || self.committed.lock().0.log_id.is_none() {
            return Ok(false);
        }

        let current = snapshots.current().map(|stored| stored.snapshot);
        let stored_below = current.as_ref().map_or(ChunkId::FIRST, |it| it.manifest().next_chunk);
        let first_id = unused_id.unwrap_or(stored_below);
        // An abandoned cut has used up its ids all the same.
        let next_id = Arc::new(Mutex::new(first_id));
        let cut = self.capture({
            let next_id = next_id.clone();
            move |guarded| {
                let cut = guarded.machine.cut(stored_below, first_id);
                *next_id.lock() = cut.next_chunk;
                cut
            }
        });
        let cut = cut.await;
        *unused_id = Some(*next_id.lock());
        let Some((position, cut)) = cut else { return Ok(false) };
        self.store(current, &position, cut).await.map(|()| true)
    }

    async fn store(
        &self,
        current: Option<Snapshot>,
        position: &Position,
        cut: Cut,
    ) -> io::Result<()> {
        let Cut { root, chunks, mut changed, next_chunk, is_in_use, on_stored } = cut;
        let mut writer = self.env.snapshots.extend(self.group, current);
        let write = move || {
            changed.try_for_each(|(id, bytes)| writer.put(id, bytes))?;
            writer.sync().map(|()| writer)
        };
        let mut writer = self.env.workers.run(write).await?;
        let position = wire::encode(position).into();
        let manifest = Manifest { position, root: root.into(), chunks, next_chunk };

        let switch = self.snapshots.switch.write().await;
        let lent = self.snapshots.lent();
        let spares_for_peers = !lent.is_empty();
        writer.spare(move |id| is_in_use(id) || lent.iter().any(|it| it.manifest().names(id)));
        let snapshot = self.commit(writer, manifest, switch).await.1?.snapshot;
        let has_leftovers = spares_for_peers && snapshot.has_spared_chunks();
        self.snapshots.has_leftovers.store(has_leftovers, Relaxed);
        self.env.workers.run(move || on_stored(&snapshot)).await;
        Ok(())
    }

    /// Switches to a peer's snapshot. openraft has by now counted on it, so this waits for room.
    pub(super) async fn commit_received(
        &self,
        mut writer: SnapshotWriter,
        manifest: Manifest,
    ) -> io::Result<Position> {
        loop {
            let switch = self.snapshots.switch.write().await;
            let committed;
            (writer, committed) = self.commit(writer, manifest.clone(), switch).await;
            let lacks_room = committed.as_ref().is_err_and(is_full);
            let lacked_room = self.snapshots.awaits_room.swap(lacks_room, Relaxed);
            if !lacks_room {
                return committed.map(|stored| stored.position);
            }
            if !lacked_room {
                tracing::warn!(group = %self.group, "waiting for room to install a snapshot");
            }
            tokio::time::sleep(NO_ROOM_DELAY).await;
        }
    }

    async fn commit(
        &self,
        mut writer: SnapshotWriter,
        manifest: Manifest,
        _switch: RwLockWriteGuard<'_, ()>,
    ) -> (SnapshotWriter, io::Result<Stored>) {
        let commit = move || (writer.commit(manifest), writer);
        let (committed, writer) = self.env.workers.run(commit).await;
        let stored = committed.and_then(Stored::new);
        (writer, stored.inspect(|stored| self.snapshots.set_current(stored.clone())))
    }

    /// Gives back the room of the chunks of a snapshot that could not be finished.
    async fn discard_unfinished(&self) {
        let _writing = self.snapshots.writing.lock().await;
        self.reclaim().await;
        if self.snapshots.receiving.try_lock().is_ok() {
            let current = self.snapshots.current().map(|stored| stored.snapshot);
            let mut writer = self.env.snapshots.extend(self.group, current);
            _ = self.env.workers.run(move || writer.sync()).await;
            self.reclaim().await;
        }
    }

    pub(super) async fn reclaim(&self) {
        let store = self.env.snapshots.clone();
        match self.env.workers.run(move || store.reclaim()).await {
            Err(error) if !is_full(&error) => self.fail(error),
            _ => {}
        }
    }
}
