//! Where a replica stands in its log, and how entries add up to batches.

use bytes::Bytes;
use openraft::EntryPayload;
use openraft::alias::SnapshotMetaOf;
use serde::{Deserialize, Serialize};

use crate::raft_types::{Entry, LogId, Membership, Types};

/// A point in the log that is inside no batch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    pub log_id: Option<LogId>,
    pub membership: std::sync::Arc<Membership>,
    /// The last fragment that took effect, of the leadership in `log_id`.
    pub sequence: u64,
}

impl Position {
    pub fn meta(&self) -> SnapshotMetaOf<Types> {
        let last_membership = Membership::clone(&self.membership);
        SnapshotMetaOf::<Types> { last_log_id: self.log_id, last_membership }
    }
}

/// Follows the log from a position.
///
/// openraft can reject one proposal and accept the next, and the leader then proposes both again.
/// So only the fragment that is next counts. A batch that its leader never finished is dropped.
pub(super) struct Assembler {
    latest: Position,
    unfinished: Vec<Bytes>,
}

impl Assembler {
    pub fn new(position: Position) -> Self {
        Self { latest: position, unfinished: Vec::new() }
    }

    /// Gives the fragments of the batch that `entry` completes, if any.
    pub fn push(&mut self, entry: Entry) -> Option<Vec<Bytes>> {
        let previous = self.latest.log_id.replace(entry.log_id);
        if previous.is_none_or(|previous| previous.leader_id != entry.log_id.leader_id) {
            self.latest.sequence = 0;
            self.unfinished.clear();
        }
        match entry.payload {
            EntryPayload::Normal(fragment) if fragment.sequence == self.latest.sequence + 1 => {
                self.latest.sequence += 1;
                self.unfinished.push(fragment.bytes);
                return fragment.ends_batch.then(|| std::mem::take(&mut self.unfinished));
            }
            EntryPayload::Membership(members) => {
                self.latest.membership = Membership::new(Some(entry.log_id), members).into();
            }
            EntryPayload::Normal(_) | EntryPayload::Blank => {}
        }
        None
    }

    /// The last entry pushed, which may be inside a batch.
    pub fn latest(&self) -> &Position {
        &self.latest
    }

    /// The same, unless it is inside a batch.
    pub fn boundary(&self) -> Option<&Position> {
        self.unfinished.is_empty().then_some(&self.latest)
    }
}

pub(super) fn join(mut fragments: Vec<Bytes>) -> Bytes {
    if fragments.len() == 1 { fragments.remove(0) } else { fragments.concat().into() }
}
