//! What a blocked read waits for, in a form that is quick to check after every change.

use quorate_keyspace::UnixMillis;
use quorate_types::stream::{Access, Group as ConsumerGroup, Id, Stream};

use super::stream;
use crate::families::prelude::*;

/// It does not name the consumer, so the readers of a group wait for the same thing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reading {
    /// Each key, with the id that a reader without a group has read up to.
    pub(super) sources: Vec<(Box<[u8]>, Id)>,
    pub(super) group: Option<Box<[u8]>>,
    pub(super) claim_ms: Option<u64>,
    /// How many entries there must be, in all its streams together.
    pub(super) least: u64,
}

impl Reading {
    /// The instant from which the command is worth running, unless one of its keys changes.
    pub(crate) fn ready_at(
        &self,
        view: &mut View,
        access: Access,
    ) -> Result<UnixMillis, CommandError> {
        let (now, mut missing, mut next) = (view.now(), self.least, UnixMillis::NEVER);
        for (key, id) in &self.sources {
            missing -= match (stream(view, key), &self.group) {
                (Ok(stream), None) => stream.open().entries.count_above(*id, missing, access)?,
                (Err(_), None) => 0,
                (stream, Some(name)) => {
                    let Some(found) = stream?.with_group(name) else { return Ok(now) };
                    self.count_for_group(found, missing, (now, &mut next), access)?
                }
            };
            if missing == 0 {
                return Ok(now);
            }
        }
        Ok(next)
    }

    /// How many entries a consumer would get, up to `most`. It lowers `next` to when there are more.
    fn count_for_group(
        &self,
        (stream, group): (&Stream, &ConsumerGroup),
        most: u64,
        (now, next): (UnixMillis, &mut UnixMillis),
        access: Access,
    ) -> Result<u64, CommandError> {
        if let Some(until) = group.held_until().filter(|&until| until > now) {
            next.lower_to(Some(until));
            return Ok(0);
        }
        let mut count = stream.entries.count_above(group.progress.last_id, most, access)?;
        for (due, pending) in group.redeliveries(self.claim_ms) {
            if due > now || count == most {
                next.lower_to(Some(due));
                break;
            }
            // Under a policy, a read drops a deleted entry, so none is looked at twice.
            let counts =
                group.policy().is_some() || stream.entries.spot(pending.id, access)?.is_some();
            count += u64::from(counts);
        }
        Ok(count)
    }
}
