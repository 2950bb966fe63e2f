//! Exclusive use of a leader's machine, for a run of commands.

use std::any::Any;
use std::sync::Arc;

use quorate_storage::Workers;
use tokio::sync::OwnedMutexGuard;

use super::leadership::Pause;
use super::{Leadership, Replica};
use crate::{BatchNumber, Machine};

pub(super) struct Guarded {
    pub machine: Box<dyn Machine>,
    /// Set while the machine may hold that leadership's uncommitted changes.
    pub leadership: Option<Arc<Leadership>>,
    /// Set while the machine holds changes that are in no batch: after a replay or rebuild that
    /// failed part of the way, and until an undo is done. No snapshot may show them.
    pub is_broken: bool,
}

impl Guarded {
    pub fn replay(&mut self, batch: &[u8]) -> std::io::Result<()> {
        self.machine.replay(batch).inspect_err(|_| self.is_broken = true)
    }

    pub fn free_garbage(&mut self, workers: &dyn Workers) {
        if let Some(garbage) = self.machine.take_garbage() {
            workers.spawn(Box::new(move || drop(garbage)));
        }
    }
}

/// What is seen or changed during a turn stays hidden until its batch commits.
pub struct Turn {
    guarded: OwnedMutexGuard<Guarded>,
    leadership: Arc<Leadership>,
    open_batch: BatchNumber,
}

impl Replica {
    /// Waits for the machine. Gives `None` if this replica does not serve.
    pub async fn turn(&self) -> Option<Turn> {
        self.serving()?;
        let mut guarded = self.core.machine.clone().lock_owned().await;
        guarded.free_garbage(&*self.core.env.workers);
        let leadership = guarded.leadership.clone().filter(|leader| leader.is_serving())?;
        Some(Turn { open_batch: leadership.last_sealed().next(), guarded, leadership })
    }

    /// Undoes the changes since [`Turn::set_aside`], by a rebuild. The group does not serve
    /// meanwhile. `mark` must have the machine count them as changes of the batch that it is given.
    pub fn undo<M: Machine>(&self, mut turn: Turn, mark: impl FnOnce(&mut M, BatchNumber)) {
        let leadership = turn.leadership.clone();
        leadership.seal_aside();
        mark(turn.machine(), leadership.last_sealed().next());
        *turn.guarded.machine.open_batch() = Vec::new();
        turn.guarded.is_broken = true;
        leadership.set_pause(Pause::Undoing, true);
        self.core.announce();
        let core = self.core.clone();
        tokio::spawn(async move {
            if let Err(error) = core.undo_unlogged_changes(&leadership).await {
                core.fail(error);
            }
        });
    }
}

impl Turn {
    /// # Panics
    /// If the replica was opened with another type of machine.
    pub fn machine<M: Machine>(&mut self) -> &mut M {
        let machine: &mut dyn Any = &mut *self.guarded.machine;
        machine.downcast_mut().expect("a group has one type of machine")
    }

    pub fn leadership(&self) -> &Arc<Leadership> {
        &self.leadership
    }

    /// The batch that changes go to.
    pub fn open_batch(&self) -> BatchNumber {
        self.open_batch
    }

    /// The last batch that holds any change.
    pub fn latest_batch(&mut self) -> BatchNumber {
        let is_empty = self.guarded.machine.open_batch().is_empty();
        if is_empty { self.leadership.last_sealed() } else { self.open_batch }
    }

    /// Sends earlier changes on their way, so that they do not wait for a long command.
    pub fn seal(&mut self) {
        self.leadership.seal(&mut *self.guarded.machine);
        self.open_batch = self.leadership.last_sealed().next();
    }

    /// Lets earlier changes be sealed, if their time comes, while a command runs that may be long.
    /// [`Turn::take_back`] or [`Replica::undo`] must follow.
    pub fn set_aside(&mut self) {
        self.leadership.set_aside(&mut *self.guarded.machine);
    }

    /// Gives where, in the open batch, the changes since [`Turn::set_aside`] begin. That batch may
    /// be a later one than before.
    pub fn take_back(&mut self) -> usize {
        let start = self.leadership.take_back(&mut *self.guarded.machine);
        self.open_batch = self.leadership.last_sealed().next();
        start
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let bytes = self.guarded.machine.open_batch().len();
        if bytes > 0 {
            self.leadership.note_open_bytes(bytes);
        }
    }
}
