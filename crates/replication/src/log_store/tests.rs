//! Runs openraft's own suite on the log store, over real files.

use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use openraft::alias::{SnapshotMetaOf, SnapshotOf};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftSnapshotBuilder, StorageError};
use parking_lot::Mutex;
use quorate_storage::{GroupId, LocalDisk, ThreadPool, Wal, WalOptions};
use tempfile::TempDir;

use super::LogStore;
use crate::raft_types::{LogId, Membership, Types};
use crate::{NodeId, ReplicaId};

#[tokio::test]
async fn passes_the_openraft_suite() {
    Suite::test_all(Builder).await.unwrap();
}

impl From<u64> for ReplicaId {
    fn from(node: u64) -> Self {
        Self { node: NodeId(node as u32), ..Self::default() }
    }
}

struct Builder;

impl StoreBuilder<Types, LogStore, Tracker, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, LogStore, Tracker), StorageError<Types>> {
        let dir = tempfile::tempdir().unwrap();
        let disk = Arc::new(LocalDisk::lock(dir.path()).unwrap());
        let workers = Arc::new(ThreadPool(tokio::runtime::Handle::current()));
        // Small enough that the longer cases cross segments.
        let options = WalOptions { segment_bytes: 1024, max_spares: 2 };
        let wal = Wal::create(disk, workers.clone(), options).unwrap();
        Ok((dir, LogStore::open(GroupId(1), wal, workers).unwrap(), Tracker::default()))
    }
}

/// The suite needs a state machine. This one holds only its position.
#[derive(Clone, Default)]
struct Tracker {
    applied: SnapshotMetaOf<Types>,
    snapshot: Arc<Mutex<Option<SnapshotMetaOf<Types>>>>,
}

impl RaftSnapshotBuilder<Types> for Tracker {
    type SnapshotData = ();

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, ()>> {
        *self.snapshot.lock() = Some(self.applied.clone());
        Ok(SnapshotOf::<Types, ()> { meta: self.applied.clone(), snapshot: () })
    }
}

impl RaftStateMachine<Types> for Tracker {
    type SnapshotData = ();
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.last_log_id = Some(entry.log_id);
            if let EntryPayload::Membership(members) = entry.payload {
                self.applied.last_membership = Membership::new(Some(entry.log_id), members);
            }
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, (): ()) -> io::Result<()> {
        self.applied = meta.clone();
        self.build_snapshot().await.map(drop)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, ()>>> {
        Ok(self.snapshot.lock().clone().map(|meta| SnapshotOf::<Types, ()> { meta, snapshot: () }))
    }
}
