//! Sends openraft's messages to the other replicas.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use openraft::alias::SnapshotOf;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, Sleep, sleep, sleep_until};

use super::Core;
use super::apply::SnapshotData;
use super::pace::BULK_INTERVAL;
use super::slice::Slice;
use crate::ReplicaId;
use crate::peer::link::Link;
use crate::peer::message::{Appended, ReplicaRequest, Request};
use crate::raft_types::{MembersVersion, Types, Vote};

const HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(400);
/// For calls that wait for the other side's disk.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(1);
/// A stream with an unanswered request is given up after this much silence.
const STREAM_TIMEOUT: Duration = Duration::from_secs(2);
/// A message this large means that the follower is catching up, so the next one does not wait.
const CATCH_UP_BYTES: usize = 256 << 10;
/// After a transfer fails, this replica gets this long to take snapshots of its own.
const SNAPSHOT_RETRY_DELAY: Duration = Duration::from_millis(500);

type Answer<T> = Result<T, RPCError<Types>>;

pub(super) struct Clients(pub Arc<Core>);

pub(super) struct Client {
    core: Arc<Core>,
    target: ReplicaId,
    sends_heartbeats: bool,
}

impl RaftNetworkFactory<Types> for Clients {
    type Network = Client;

    async fn new_client(&mut self, target: ReplicaId, _: &MembersVersion) -> Client {
        Client { core: self.0.clone(), target, sends_heartbeats: false }
    }

    async fn new_heartbeat_client(&mut self, target: ReplicaId, _: &MembersVersion) -> Client {
        Client { core: self.0.clone(), target, sends_heartbeats: true }
    }
}

impl Client {
    fn request(&self, request: ReplicaRequest) -> Request {
        Request::Replica(self.core.group, self.target, Box::new(request))
    }

    async fn call<R: DeserializeOwned>(
        &self,
        request: ReplicaRequest,
        limit: Duration,
    ) -> Answer<R> {
        let answer =
            self.core.env.peers.call(self.target.node, &self.request(request), limit).await;
        Ok(answer.and_then(present).map_err(unreachable)?)
    }
}

fn present<T>(answer: Option<T>) -> io::Result<T> {
    answer.ok_or_else(|| io::Error::other("the node does not have that replica, or has no room"))
}

fn unreachable(error: io::Error) -> Unreachable<Types> {
    Unreachable::new(&error)
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Answer<AppendResult<Types>> {
        self.call(ReplicaRequest::Heartbeat(request), HEARTBEAT_TIMEOUT)
            .await
            .map(Appended::into_result)
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'s, Answer<BoxStream<'s, Answer<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        if self.sends_heartbeats {
            return openraft::network::stream_append_sequential(self, requests, option);
        }
        Box::pin(async move {
            let mut link =
                self.core.env.peers.connect(self.target.node).await.map_err(unreachable)?;
            link.writer.queue(&self.request(ReplicaRequest::Appends));
            let pipeline = Pipeline {
                client: self,
                link,
                requests: Some(requests),
                has_sent: false,
                unanswered: 0,
                waiting_since: Instant::now(),
                silence: Box::pin(sleep(STREAM_TIMEOUT)),
                bulk_due: Instant::now(),
                slice: Slice::default(),
            };
            let answers = stream::try_unfold(Box::new(pipeline), |mut pipeline| async {
                let answer = pipeline.next_answer().await.map_err(unreachable)?;
                Ok(answer.map(|answer| (answer, pipeline)))
            });
            Ok(answers.boxed())
        })
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Answer<VoteResponse<Types>> {
        self.call(ReplicaRequest::PreVote(request), CALL_TIMEOUT).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Answer<VoteResponse<Types>> {
        self.call(ReplicaRequest::Vote(request), CALL_TIMEOUT).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Answer<TransferLeaderResponse<Types>> {
        self.call(ReplicaRequest::TransferLeader(request), CALL_TIMEOUT).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let send = async {
            let sent = self.core.send_snapshot(self.target, vote, snapshot.meta.last_log_id).await;
            if sent.is_err() {
                sleep(SNAPSHOT_RETRY_DELAY).await;
            }
            Ok(SnapshotResponse::new(sent.map_err(unreachable)?))
        };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = send => sent,
        }
    }
}

/// Sends entries to one follower without waiting for its answers.
struct Pipeline<'a, S> {
    client: &'a Client,
    link: Link,
    /// `None` once openraft has no more.
    requests: Option<S>,
    has_sent: bool,
    unanswered: usize,
    waiting_since: Instant,
    /// Fires no later than the timeout. Moving it for every answer would cost more.
    silence: Pin<Box<Sleep>>,
    bulk_due: Instant,
    slice: Slice,
}

impl<S: Stream<Item = AppendEntriesRequest<Types>> + Unpin> Pipeline<'_, S> {
    async fn next_answer(&mut self) -> io::Result<Option<AppendResult<Types>>> {
        let (pace, target) = (&self.client.core.pace, self.client.target);
        while self.requests.is_some() || self.unanswered > 0 {
            let is_flushed = self.link.writer.queued_bytes() == 0;
            let wants_request = self.requests.is_some() && (is_flushed || !self.has_sent);
            let next_request = async {
                self.slice.give_way().await;
                if !pace.is_prompt(target) && Instant::now() < self.bulk_due {
                    sleep_until(self.bulk_due).await;
                }
                self.requests.as_mut()?.next().await
            };
            tokio::select! {
                biased;
                flushed = self.link.writer.flush(), if !is_flushed && self.has_sent => flushed?,
                answer = self.link.reader.receive() => {
                    let answer: Appended = present(answer?)?;
                    self.unanswered = self.unanswered.saturating_sub(1);
                    self.waiting_since = Instant::now();
                    if let Appended::Matched(log_id) = answer {
                        pace.matched(target, log_id);
                    }
                    return Ok(Some(answer.into_result()));
                }
                request = next_request, if wants_request => match request {
                    Some(request) => self.queue(&request),
                    None => self.requests = None,
                },
                () = &mut self.silence, if self.unanswered > 0 => {
                    let deadline = self.waiting_since + STREAM_TIMEOUT;
                    if deadline <= Instant::now() {
                        return Err(io::ErrorKind::TimedOut.into());
                    }
                    self.silence.as_mut().reset(deadline);
                }
            }
        }
        Ok(None)
    }

    fn queue(&mut self, request: &AppendEntriesRequest<Types>) {
        // News of a commit can wait for the next entries or the next heartbeat.
        if self.has_sent && request.entries.is_empty() {
            return;
        }
        let now = Instant::now();
        if self.unanswered == 0 {
            self.waiting_since = now;
        }
        self.link.writer.queue(request);
        self.slice.add(self.link.writer.queued_bytes());
        self.has_sent = true;
        self.unanswered += 1;
        let is_catching_up = self.link.writer.queued_bytes() >= CATCH_UP_BYTES;
        self.bulk_due = if is_catching_up { now } else { now + BULK_INTERVAL };
    }
}
