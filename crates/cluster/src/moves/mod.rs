//! Moves slots to the groups where the catalog wants them.
//!
//! Nobody drives a move: each leader sends away the slots that it owns and should not, a *wave* at
//! a time, so any crash resumes it, and changing the catalog again calls it off. A wave is:
//!
//! | The source logs | The target logs | |
//! |---|---|---|
//! | a new epoch | `Importing` | It refuses an epoch that is not above its own. |
//! | | the keys, then what changed meanwhile | The source still serves. |
//! | `Fenced` | the last changes | Requests are held. |
//! | | `Owned` in the next epoch, or else `Absent` | This decides the wave. |
//! | `Absent`, or else `Owned` | | Held requests are redirected, or run. |
//!
//! Each step commits before the next. A fence is lifted only once the target has committed
//! `Absent`, so a slot never has two owners, and a source with a fence asks until it has an answer,
//! so a slot never ends with none.
//!
//! A group that has just the slots of some version of the catalog logs that it is *settled* at that
//! version, and from then on takes no part in a move by an older one. So once all groups are
//! settled, one that has no slots can never get any, and may be removed.

mod source;
mod target;

use std::sync::Arc;

use bytes::Bytes;
use quorate_keyspace::{Journal, Keyspace, SlotSet};
use quorate_replication::{Leadership, Outcome, Replica, Turn};
use quorate_storage::GroupId;
use serde::{Deserialize, Serialize};

pub(crate) use self::target::Import;
use crate::SlotGroup;

/// One attempt to move some slots.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Wave {
    from: GroupId,
    to: GroupId,
    slots: SlotSet,
    epoch: u64,
}

/// What the source asks of the target. Any may arrive twice, or late.
#[derive(Serialize, Deserialize)]
pub(crate) enum Step {
    /// With the version of the catalog that calls for the wave.
    Begin { version: u64 },
    /// The next bytes of the records, which end at the end of a record if it `is_whole`.
    Records { number: u64, bytes: Bytes, is_whole: bool },
    /// Take over the slots if that many `Records` have come, and otherwise give them up.
    Conclude { records: Option<u64> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Taken,
    /// The target owns the slots, or has since passed them on.
    Arrived,
    /// The target will never own the slots through this wave.
    Abandoned,
    /// Nothing is decided.
    Refused(String),
}

/// One leadership of a group.
struct Leader<'a> {
    replica: &'a Replica,
    leadership: Arc<Leadership>,
}

/// Why a step could not be taken.
type Failure = String;

impl<'a> Leader<'a> {
    fn of(replica: &'a Replica) -> Result<Self, Failure> {
        let leadership = replica.serving().ok_or("the group does not serve on this node")?;
        Ok(Self { replica, leadership })
    }

    async fn turn(&self) -> Result<Turn, Failure> {
        let turn = self.replica.turn().await;
        let turn = turn.filter(|turn| Arc::ptr_eq(turn.leadership(), &self.leadership));
        Ok(turn.ok_or("the group's leader has changed")?)
    }

    /// Waits until all that was seen or changed in `turn` has committed.
    async fn commit(&self, mut turn: Turn) -> Result<(), Failure> {
        let batch = turn.latest_batch();
        drop(turn);
        match self.leadership.settle(batch).await.outcome(batch) {
            Outcome::Committed => Ok(()),
            _ => Err("the group does not commit".into()),
        }
    }

    /// Gives the result of `change` once that has committed.
    async fn log<T>(
        &self,
        change: impl FnOnce(&mut Keyspace, &mut Journal) -> T,
    ) -> Result<T, Failure> {
        let mut turn = self.turn().await?;
        let result = SlotGroup::rearrange(&mut turn, change);
        self.commit(turn).await.map(|()| result)
    }
}
