//! Answers the other replicas' messages.

use std::io;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use openraft::LogIdOptionExt;
use openraft::raft::AppendEntriesRequest;
use serde::Serialize;

use super::Replica;
use super::client::CALL_TIMEOUT;
use super::slice::Slice;
use crate::peer::link::{Link, Writer};
use crate::peer::message::{Appended, ReplicaRequest};
use crate::raft_types::{Types, entry_bytes};

/// A follower takes no more entries while this many committed ones wait for its replay. That slows
/// the leader, and keeps the time to take over from it short.
const MAX_UNAPPLIED_ENTRIES: u64 = 2048;
const REPLAY_POLL: Duration = Duration::from_millis(2);

impl Replica {
    /// Gives the link back if it can take another request.
    pub(crate) async fn answer(
        &self,
        request: ReplicaRequest,
        mut link: Link,
    ) -> io::Result<Option<Link>> {
        let (raft, writer) = (&self.raft, &mut link.writer);
        match request {
            // Raft would hold each of the leader's attempts, with its socket, until there is room.
            _ if self.core.snapshots.awaits_room.load(Relaxed) => {
                return writer.send(&None::<()>).await.map(|()| None);
            }
            ReplicaRequest::Appends if self.core.env.wal.is_stalled() => {
                return writer.send(&None::<()>).await.map(|()| None);
            }
            ReplicaRequest::PreVote(request) => send(writer, raft.pre_vote(request)).await?,
            ReplicaRequest::Vote(request) => send(writer, raft.vote(request)).await?,
            ReplicaRequest::Heartbeat(request) => {
                send(writer, raft.append_entries(request).map_ok(Appended::from)).await?;
            }
            ReplicaRequest::TransferLeader(request) => {
                send(writer, raft.handle_transfer_leader(request)).await?;
            }
            ReplicaRequest::Appends => return self.receive_entries(link).await.map(|()| None),
            ReplicaRequest::Snapshot(vote) => {
                return self.receive_snapshot(vote, link).await.map(|()| None);
            }
        }
        Ok(Some(link))
    }

    async fn receive_entries(&self, Link { reader, mut writer }: Link) -> io::Result<()> {
        let state = (reader, self.clone(), Slice::default());
        let requests = stream::unfold(state, |(mut reader, replica, mut slice)| async {
            slice.give_way().await;
            let request: AppendEntriesRequest<Types> = reader.receive().await.ok()?;
            slice.add(request.entries.iter().map(entry_bytes).sum());
            while replica.unapplied_entries() > MAX_UNAPPLIED_ENTRIES {
                tokio::time::sleep(REPLAY_POLL).await;
            }
            Some((request, (reader, replica, slice)))
        });
        let mut results = pin!(self.raft.stream_append(requests).fuse());
        while let Some(first) = results.next().await {
            // One sync often answers several requests, and one write then carries the answers.
            let mut ready = Some(first);
            while let Some(result) = ready {
                writer.queue(&result.ok().map(Appended::from));
                ready = results.next().now_or_never().flatten();
            }
            writer.flush().await?;
        }
        Ok(())
    }

    fn unapplied_entries(&self) -> u64 {
        // The metrics move only after a whole run of entries, and `applied` only between batches.
        let applied = self.applied().max(self.metrics(|it| it.last_applied.next_index()));
        self.metrics(|it| it.local_committed.next_index()).saturating_sub(applied)
    }
}

/// Gives up once the caller has, so that a stalled disk does not gather sockets.
async fn send<T: Serialize, E>(
    writer: &mut Writer,
    answer: impl Future<Output = Result<T, E>>,
) -> io::Result<()> {
    let answer = tokio::time::timeout(CALL_TIMEOUT, answer).await?.ok();
    writer.queue(&answer);
    writer.flush().await
}
