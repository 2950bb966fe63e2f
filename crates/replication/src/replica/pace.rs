//! Chooses the followers that get entries at once.
//!
//! A commit needs only a majority. The other followers get entries in bulk, a few milliseconds
//! later, which saves them most of their syncs. One that answers ahead of a prompt follower takes
//! its place, so a slow or dead follower delays one commit by one interval.

use std::time::Duration;

use openraft::alias::MembershipOf;
use parking_lot::Mutex;

use crate::ReplicaId;
use crate::raft_types::{LogId, Types};

/// How often the other followers get entries.
pub(super) const BULK_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Pace(Mutex<Followers>);

#[derive(Default)]
struct Followers {
    /// `None` while the members are changing, when all are prompt.
    needed: Option<usize>,
    /// Each with the last entry that it has.
    prompt: Vec<(ReplicaId, Option<LogId>)>,
}

impl Pace {
    pub fn set_members(&self, members: &MembershipOf<Types>) {
        let is_steady =
            members.get_joint_config().len() == 1 && members.non_write_voter_ids().count() == 0;
        let needed = is_steady.then(|| members.voter_ids().count() / 2);
        *self.0.lock() = Followers { needed, prompt: Vec::new() };
    }

    pub fn is_prompt(&self, follower: ReplicaId) -> bool {
        let followers = self.0.lock();
        followers.needed.is_none_or(|needed| followers.prompt.len() < needed)
            || followers.prompt.iter().any(|(id, _)| *id == follower)
    }

    pub fn matched(&self, follower: ReplicaId, log_id: Option<LogId>) {
        let Followers { needed: Some(needed), prompt } = &mut *self.0.lock() else { return };
        if let Some(known) = prompt.iter_mut().find(|(id, _)| *id == follower) {
            known.1 = log_id;
        } else if prompt.len() < *needed {
            prompt.push((follower, log_id));
        } else if let Some(slower) = prompt.iter_mut().find(|(_, theirs)| *theirs < log_id) {
            *slower = (follower, log_id);
        }
    }
}
