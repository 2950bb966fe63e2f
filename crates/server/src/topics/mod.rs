//! Partitioned topics, built from stream commands that are forwarded to the partitions' leaders.
//!
//! All that matters is in the registry and the streams. What a node keeps is only whose turn it is.
//!
//! - `lifecycle` makes and deletes a topic's streams, and finishes what a dead node began.
//! - `add`, `read` and `report` are the commands. `line` has blocked readers wait.

mod add;
mod lifecycle;
mod line;
mod read;
mod report;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use quorate_commands::{CommandError, Topic, TopicError};
use quorate_replication::timing;
use quorate_resp::{Frame, Reply};
use tokio::time::{sleep, timeout};

pub(crate) use self::add::Addition;
use self::line::{Line, Lookouts};
pub(crate) use self::read::{Messages, Reader};
use crate::Server;
use crate::forward::{Answer, Errand};

/// A topic's incarnation, and a group.
type LineName = (u64, Vec<u8>);

#[derive(Default)]
pub(crate) struct Topics {
    /// By incarnation, how many messages without a routing key have come through this node.
    turns: Mutex<BTreeMap<u64, usize>>,
    lines: Mutex<BTreeMap<LineName, Arc<Line>>>,
    lookouts: Lookouts,
    /// Held while missing streams are made again, so that a crowd of clients does that once.
    repair: tokio::sync::Mutex<()>,
}

impl Server {
    /// A node that has just started, or was cut off, must not deny a topic that it has yet to hear of.
    pub(crate) async fn topic(&self, name: &str) -> Result<Topic, CommandError> {
        if let Some(topic) = Topic::find(&self.latest_registry(), name) {
            return Ok(topic);
        }
        self.refresh_registry().await?;
        Ok(Topic::find(&self.latest_registry(), name).ok_or(TopicError::Missing)?)
    }

    async fn refresh_registry(&self) -> Result<(), CommandError> {
        let refresh = async {
            while !self.node.refresh_catalog().await {
                sleep(timing::HEARTBEAT).await;
            }
        };
        timeout(timing::HOLD, refresh).await.or(Err(CommandError::ClusterDown))
    }

    /// Runs them all, and gives their replies or the first error.
    async fn forward_all(
        &self,
        errands: impl Iterator<Item = Errand>,
    ) -> Result<Vec<Bytes>, CommandError> {
        let errands: Vec<_> = errands.collect();
        self.forward(&errands).await.into_iter().map(succeeded).collect()
    }
}

/// Turns a reply that is an error into one.
fn succeeded(answer: Answer) -> Answer {
    answer.and_then(|reply| check(Frame(&reply)).map(|()| reply))
}

fn check(reply: Frame) -> Result<(), CommandError> {
    let Some(text) = reply.error() else { return Ok(()) };
    Err(TopicError::Partition(String::from_utf8_lossy(text).into()).into())
}

fn has_code(error: &CommandError, codes: &[&str]) -> bool {
    error.to_string().split(' ').next().is_some_and(|code| codes.contains(&code))
}

/// Whether it says only that a partition is not being served just now.
fn is_passing(error: &CommandError) -> bool {
    has_code(error, &["CLUSTERDOWN", "TRYAGAIN", "UNCERTAIN", "BUSY"])
}

/// A message's id is its partition's number, a colon and its entry's id.
fn reply_id(partition: usize, entry: &[u8], reply: &mut Reply) {
    let mut digits = itoa::Buffer::new();
    let pieces = [digits.format(partition).as_bytes(), b":", entry];
    reply.bulk_pieces(pieces.iter().map(|piece| piece.len()).sum(), pieces);
}
