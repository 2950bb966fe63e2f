//! Reads a stopped replica, and can make it a group of its own without the others' consent.

use std::io;
use std::sync::Arc;

use openraft::storage::RaftLogStorage;
use openraft::{EntryPayload, LogIdOptionExt, Membership};
use quorate_storage::{GroupId, SnapshotStore, Wal, Workers};

use super::position::Position;
use super::rebuild::Batches;
use super::snapshot::Stored;
use crate::log_store::LogStore;
use crate::raft_types::{Entry, Fragment, LogId, Vote};
use crate::{LeadershipId, Machine, ReplicaId};

/// Its calls block.
pub struct Salvage {
    log: LogStore,
    stored: Option<Stored>,
    /// The last entry of the log, or of the snapshot if that is later.
    last: Option<LogId>,
}

impl Salvage {
    pub async fn open(
        group: GroupId,
        wal: &Wal,
        snapshots: &SnapshotStore,
        workers: Arc<dyn Workers>,
    ) -> io::Result<Self> {
        let mut log = LogStore::open(group, wal.clone(), workers)?;
        let stored = snapshots.load(group)?.map(Stored::new).transpose()?;
        let logged = log.get_log_state().await?.last_log_id;
        let last = logged.max(stored.as_ref().and_then(|stored| stored.position.log_id));
        Ok(Self { log, stored, last })
    }

    /// Of a group's replicas, the one whose reach is greatest has all that the others committed.
    /// It is `None` for one that has nothing.
    pub fn reach(&self) -> Option<impl Ord + use<>> {
        self.last
    }

    /// Sets `machine` from all of the log, committed or not. Gives the sets of voters at its end.
    pub fn load(&self, machine: &mut dyn Machine) -> io::Result<Vec<Vec<ReplicaId>>> {
        let mut batches = Batches::new(self.log.clone(), self.start(), self.last);
        machine.rebuild(None, self.stored.as_ref().map(|it| &it.snapshot), &mut batches)?;
        let sets = batches.position().membership.membership().get_joint_config().iter();
        Ok(sets.map(|voters| voters.iter().copied().collect()).collect())
    }

    /// Logs that replica `id`, which is this one, is the only member, and then `batch`.
    pub async fn take_over(mut self, id: ReplicaId, batch: Vec<u8>) -> io::Result<()> {
        if let Some(last) = self.start().log_id.filter(|stored| Some(*stored) == self.last) {
            self.log.purge(last).await?;
        }
        let known =
            self.log.vote().map(|vote| vote.leader_id).max(self.last.map(|it| it.leader_id));
        let leader_id = LeadershipId { term: known.map_or(0, |it| it.term) + 1, node_id: id };
        self.log.save_vote(&Vote { leader_id, committed: false }).await?;

        let members = Membership::new_with_defaults(vec![[id].into()], []);
        let fragment = Fragment { sequence: 1, ends_batch: true, bytes: batch.into() };
        let batch = (!fragment.bytes.is_empty()).then_some(EntryPayload::Normal(fragment));
        let payloads = [EntryPayload::Membership(members)].into_iter().chain(batch);
        let entry = |(index, payload)| Entry { log_id: LogId::new(leader_id, index), payload };
        self.log.append_synced((self.last.next_index()..).zip(payloads).map(entry)).await;
        Ok(())
    }

    fn start(&self) -> Position {
        self.stored.as_ref().map(|stored| stored.position.clone()).unwrap_or_default()
    }
}
