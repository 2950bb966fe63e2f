//! Sets the machine from the snapshot and the log: at a restart, after installing a snapshot,
//! after a leader's batches proved lost, and after a command was stopped half way.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use openraft::LogIdOptionExt;
use quorate_storage::damaged;
use tokio::sync::OwnedMutexGuard;

use super::leadership::Pause;
use super::position::{Assembler, Position, join};
use super::snapshot::Stored;
use super::turn::Guarded;
use super::{Core, Leadership, Progress, count};
use crate::BatchNumber;
use crate::log_store::LogStore;
use crate::raft_types::{Entry, LogId};

impl Core {
    pub(super) async fn load(&self) -> io::Result<()> {
        let (store, group) = (self.env.snapshots.clone(), self.group);
        let snapshot = self.env.workers.run(move || store.load(group)).await?;
        let stored = snapshot.map(Stored::new).transpose()?;
        let position = stored.as_ref().map(|stored| stored.position.clone()).unwrap_or_default();
        if position.log_id < self.log.purged() {
            return Err(damaged(format!("group {group}'s snapshot is older than its log")));
        }
        if let Some(stored) = stored {
            self.snapshots.has_leftovers.store(stored.snapshot.has_spared_chunks(), Relaxed);
            self.snapshots.set_current(stored);
        }
        self.rebuild(None, position).await
    }

    /// Ends the machine's leadership, and undoes whatever it changed that did not commit.
    pub(super) async fn undo_lost_batches(&self, progress: Progress) -> io::Result<()> {
        let mut guarded = self.machine.lock().await;
        let last_sealed = guarded.leadership.as_ref().map(|leadership| leadership.last_sealed());
        let is_ahead = guarded.is_broken || !guarded.machine.open_batch().is_empty();
        if last_sealed <= Some(progress.committed) && !is_ahead {
            guarded.leadership = None;
            return Ok(());
        }
        drop(guarded);

        tracing::info!(group = %self.group, "undoing batches that a new leader did not keep");
        let _no_snapshots = self.snapshots.writing.lock().await;
        let position = self.committed.lock().0.clone();
        // Committed entries can be ahead of this node's own disk.
        self.env.wal.sync().await;
        self.rebuild(Some(progress.committed), position).await?;
        count(&self.env.counters.rebuilds);
        Ok(())
    }

    /// Undoes changes that are in no batch, and lets `leadership` serve again. If it ends first,
    /// they are undone with its lost batches.
    pub(super) async fn undo_unlogged_changes(
        &self,
        leadership: &Arc<Leadership>,
    ) -> io::Result<()> {
        let kept = leadership.last_sealed();
        leadership.settled(kept).await;
        let _no_snapshots = self.snapshots.writing.lock().await;
        let position = self.committed.lock().0.clone();
        self.env.wal.sync().await;
        let guarded = self.machine.clone().lock_owned().await;
        if leadership.is_deposed() {
            return Ok(());
        }
        drop(self.reload(guarded, Some(kept), &position).await?);
        count(&self.env.counters.rebuilds);
        leadership.set_pause(Pause::Undoing, false);
        self.announce();
        Ok(())
    }

    /// Brings the machine to `position`. The caller keeps the stored snapshot from changing.
    pub(super) async fn rebuild(
        &self,
        kept: Option<BatchNumber>,
        position: Position,
    ) -> io::Result<()> {
        let mut guarded = self.machine.clone().lock_owned().await;
        guarded.leadership = None;
        let guarded = self.reload(guarded, kept, &position).await?;
        self.pace.set_members(position.membership.membership());
        *self.committed.lock() = (position, guarded.machine.summary());
        Ok(())
    }

    async fn reload(
        &self,
        mut guarded: OwnedMutexGuard<Guarded>,
        kept: Option<BatchNumber>,
        position: &Position,
    ) -> io::Result<OwnedMutexGuard<Guarded>> {
        let stored = self.snapshots.current();
        let start = stored.as_ref().map(|stored| stored.position.clone()).unwrap_or_default();
        let mut batches = Batches::new(self.log.clone(), start, position.log_id);
        let reload = move || {
            guarded.machine.open_batch().clear();
            guarded.is_broken = true;
            guarded.machine.rebuild(kept, stored.as_ref().map(|it| &it.snapshot), &mut batches)?;
            guarded.is_broken = false;
            drop(guarded.machine.take_garbage());
            Ok(guarded)
        };
        self.env.workers.run(reload).await
    }
}

/// Reads batches from the log on disk.
pub(super) struct Batches {
    log: LogStore,
    unread: Range<u64>,
    entries: std::vec::IntoIter<Entry>,
    assembler: Assembler,
}

impl Batches {
    /// Those after `start`, up to `last`.
    pub fn new(log: LogStore, start: Position, last: Option<LogId>) -> Self {
        let unread = start.log_id.next_index()..last.next_index();
        Self { log, unread, entries: Vec::new().into_iter(), assembler: Assembler::new(start) }
    }

    /// The last entry read.
    pub fn position(&self) -> &Position {
        self.assembler.latest()
    }
}

impl Iterator for Batches {
    type Item = io::Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(fragments) = self.entries.find_map(|entry| self.assembler.push(entry)) {
                return Some(Ok(join(fragments)));
            }
            if self.unread.is_empty() {
                return None;
            }
            match self.log.read_synced(self.unread.clone()) {
                Ok(entries)
                    if entries.first().is_some_and(|e| e.log_id.index == self.unread.start) =>
                {
                    self.unread.start += entries.len() as u64;
                    self.entries = entries.into_iter();
                }
                Ok(_) => {
                    return Some(Err(damaged(format!("entry {} is missing", self.unread.start))));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}
