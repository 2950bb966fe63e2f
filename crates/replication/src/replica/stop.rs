//! Ends a replica that its group no longer has, and frees what it held.

use std::io;

use quorate_storage::GroupId;

use super::{Environment, Outcome, Replica};

impl Replica {
    /// Runs `task` until it ends or the replica stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut is_stopped = self.core.is_stopped.subscribe();
        // A second task does the watching, so that waking the first costs no more than before.
        let task = tokio::spawn(task);
        tokio::spawn(async move {
            _ = is_stopped.wait_for(|is_stopped| *is_stopped).await;
            task.abort();
        });
    }

    pub fn is_stopped(&self) -> bool {
        *self.core.is_stopped.borrow()
    }

    /// Once it returns, the replica has freed its data and never touches the disk again.
    pub async fn stop(&self) {
        let core = &self.core;
        core.is_stopped.send_replace(true);
        core.announce();
        _ = self.raft.shutdown().await;
        core.log.close();
        drop(core.applying.lock().await);
        let leadership = core.leadership.borrow().clone();
        if let Some(leadership) = leadership {
            core.end_leadership(&leadership, Outcome::Unknown);
        }

        let _receiving = core.snapshots.receiving.lock().await;
        let _writing = core.snapshots.writing.lock().await;
        let mut guarded = core.machine.clone().lock_owned().await;
        (guarded.leadership, guarded.is_broken) = (None, true);
        // An idle connection may hold the replica for much longer.
        let empty = move || {
            _ = guarded.machine.rebuild(None, None, &mut std::iter::empty());
            drop(guarded.machine.take_garbage());
        };
        core.env.workers.run(empty).await;
    }
}

impl Environment {
    /// Deletes the log and the snapshot of a group that has no running replica here.
    pub async fn erase(&self, group: GroupId) -> io::Result<()> {
        self.wal.set_state(group, 0..0, Vec::new());
        self.wal.sync().await;
        let store = self.snapshots.clone();
        self.workers.run(move || store.remove(group)).await
    }
}
