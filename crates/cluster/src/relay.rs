//! Carries published messages to every other node, each at most once and in order.
//!
//! A node has one queue for each peer, and sends it in bounded parcels, one at a time. A call has
//! a link to itself, so no heartbeat waits behind a parcel. A parcel is sent again until it is
//! acknowledged, and its number lets the receiver drop copies. A peer that stays silent, or whose
//! queue is full, misses messages.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use quorate_keyspace::Message;
use quorate_replication::NodeId;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, timeout};

use crate::Node;
use crate::message::Request;

const MAX_PARCEL_BYTES: usize = 256 << 10;
/// Publishers wait while a reachable peer's queue is longer than this.
const BACKLOG_BYTES: usize = 4 << 20;
/// A queue longer than this takes no more.
const MAX_QUEUE_BYTES: usize = 128 << 20;
/// What a queued message is counted as, beyond its bytes.
const OVERHEAD_BYTES: usize = 64;
/// Parcels that have arrived, and that the server has yet to take.
const MAX_ARRIVED_PARCELS: usize = 4;
const CALL_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// A queue is dropped once its peer has taken nothing for this long.
const PATIENCE: Duration = Duration::from_secs(5);

/// The next part of one process's stream of messages.
#[derive(Serialize, Deserialize)]
pub(crate) struct Parcel {
    /// Names the process.
    run: u64,
    number: u64,
    pieces: Vec<Piece>,
}

/// All or part of a message, which is its payload and then its channel.
#[derive(Clone, Serialize, Deserialize)]
struct Piece {
    offset: usize,
    bytes: Bytes,
    /// Only in a message's last piece.
    channel_bytes: Option<usize>,
}

pub(crate) struct Relay {
    run: u64,
    queues: Mutex<BTreeMap<NodeId, Queue>>,
    streams: Mutex<BTreeMap<NodeId, Stream>>,
    progress: Notify,
    arrivals: mpsc::Sender<Vec<Message>>,
    unclaimed_arrivals: Mutex<Option<mpsc::Receiver<Vec<Message>>>>,
}

/// What is still to be sent to one peer.
#[derive(Default)]
struct Queue {
    pieces: VecDeque<Piece>,
    bytes: usize,
    parcels_sent: u64,
    /// Whether a task is emptying it.
    has_courier: bool,
}

/// What has come from one peer.
#[derive(Default)]
struct Stream {
    last: (u64, u64),
    /// The start of a message whose last piece has not come.
    partial: Vec<u8>,
}

impl Relay {
    pub fn new(run: u64) -> Self {
        let (arrivals, receiver) = mpsc::channel(MAX_ARRIVED_PARCELS);
        let (queues, streams, progress) = Default::default();
        let unclaimed_arrivals = Mutex::new(Some(receiver));
        Self { run, queues, streams, progress, arrivals, unclaimed_arrivals }
    }

    /// Waits until the server has room for the parcel, which holds its sender back.
    pub async fn receive(&self, from: NodeId, parcel: Parcel) {
        if let Ok(room) = self.arrivals.reserve().await {
            room.send(self.streams.lock().entry(from).or_default().unpack(parcel));
        }
    }
}

impl Queue {
    fn push(&mut self, piece: Piece) {
        if self.bytes <= MAX_QUEUE_BYTES {
            self.bytes += piece.bytes.len() + OVERHEAD_BYTES;
            self.pieces.push_back(piece);
        }
    }

    fn pack(&mut self, run: u64) -> Option<Parcel> {
        let (mut pieces, mut room) = (Vec::new(), MAX_PARCEL_BYTES);
        while let Some(first) = self.pieces.front_mut().filter(|_| room > 0) {
            let piece = if first.bytes.len() > room {
                let (offset, bytes) = (first.offset, first.bytes.split_to(room));
                first.offset += room;
                Piece { offset, bytes, channel_bytes: None }
            } else {
                self.bytes -= OVERHEAD_BYTES;
                self.pieces.pop_front()?
            };
            self.bytes -= piece.bytes.len();
            room = room.saturating_sub(piece.bytes.len() + OVERHEAD_BYTES);
            pieces.push(piece);
        }
        self.parcels_sent += 1;
        (!pieces.is_empty()).then_some(Parcel { run, number: self.parcels_sent, pieces })
    }
}

impl Stream {
    /// The messages that `parcel` completes. One that lacks an earlier piece is left out.
    fn unpack(&mut self, parcel: Parcel) -> Vec<Message> {
        if parcel.run == self.last.0 && parcel.number <= self.last.1 {
            return Vec::new();
        }
        self.last = (parcel.run, parcel.number);
        let complete = |Piece { offset, bytes, channel_bytes }| {
            if offset != self.partial.len() {
                self.partial = Vec::new();
            }
            if offset != self.partial.len() {
                return None;
            }
            self.partial.extend_from_slice(&bytes);
            let payload_bytes = self.partial.len().checked_sub(channel_bytes?)?;
            let channel = self.partial.split_off(payload_bytes);
            Some(Message { channel, payload: std::mem::take(&mut self.partial), is_sharded: false })
        };
        parcel.pieces.into_iter().filter_map(complete).collect()
    }
}

impl From<Message> for Piece {
    fn from(Message { channel, mut payload, .. }: Message) -> Self {
        payload.reserve_exact(channel.len());
        payload.extend_from_slice(&channel);
        Self { offset: 0, bytes: payload.into(), channel_bytes: Some(channel.len()) }
    }
}

impl Node {
    /// Queues a message for every other member.
    pub fn relay(self: &Arc<Self>, message: Message) {
        let Some(catalog) = self.catalog.get().filter(|it| it.members.len() > 1) else { return };
        let (piece, mut queues) = (Piece::from(message), self.relay.queues.lock());
        for &node in catalog.members.keys().filter(|&&node| Some(node) != self.id()) {
            let queue = queues.entry(node).or_default();
            queue.push(piece.clone());
            if !std::mem::replace(&mut queue.has_courier, true) {
                tokio::spawn(self.clone().carry_to(node));
            }
        }
    }

    /// Waits until every reachable peer has nearly caught up.
    pub async fn wait_for_relay(&self) {
        while self.relay_backlog_bytes() > BACKLOG_BYTES {
            _ = timeout(RETRY_INTERVAL, self.relay.progress.notified()).await;
        }
    }

    /// Whether a message is on its way to a reachable peer.
    pub fn is_relaying(&self) -> bool {
        let queues = self.relay.queues.lock();
        queues.iter().any(|(node, queue)| queue.has_courier && self.is_reachable(node))
    }

    /// What the other nodes publish. It is given only once.
    pub fn relayed_messages(&self) -> Option<mpsc::Receiver<Vec<Message>>> {
        self.relay.unclaimed_arrivals.lock().take()
    }

    fn relay_backlog_bytes(&self) -> usize {
        let queues = self.relay.queues.lock();
        let live = queues.iter().filter(|(node, _)| self.is_reachable(node));
        live.map(|(_, queue)| queue.bytes).max().unwrap_or(0)
    }

    fn is_reachable(&self, node: &NodeId) -> bool {
        self.gossip.heard().get(node).is_some_and(|heard| heard.is_reachable())
    }

    /// Runs until the queue of `node` is empty.
    async fn carry_to(self: Arc<Self>, node: NodeId) {
        let mut has_failed = false;
        loop {
            let parcel = {
                let mut queues = self.relay.queues.lock();
                let queue = queues.entry(node).or_default();
                let parcel = queue.pack(self.relay.run).filter(|_| !has_failed);
                if parcel.is_none() {
                    let empty = Queue { parcels_sent: queue.parcels_sent, ..Queue::default() };
                    let missed = std::mem::replace(queue, empty);
                    if has_failed {
                        self.platform.workers.spawn(Box::new(move || drop(missed)));
                    }
                }
                parcel
            };
            self.relay.progress.notify_waiters();
            let Some(parcel) = parcel else { return };
            has_failed = !self.deliver_parcel(node, parcel).await;
        }
    }

    async fn deliver_parcel(&self, node: NodeId, parcel: Parcel) -> bool {
        let (request, deadline) = (Request::Relay(parcel), Instant::now() + PATIENCE);
        while let Err(error) = self.ask::<()>(node, &request, CALL_TIMEOUT).await {
            if Instant::now() >= deadline {
                tracing::warn!(%node, %error, "a node misses published messages");
                return false;
            }
            sleep(RETRY_INTERVAL).await;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use quorate_replication::wire;

    use super::*;

    #[test]
    fn messages_arrive_whole_and_in_order_when_parcels_are_repeated_or_lost() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let loses_parcels = seed % 2 == 1;
            let message = |number: u8| {
                let length = [0, 10, MAX_PARCEL_BYTES - 1, 3 * MAX_PARCEL_BYTES][rng.usize(..4)];
                Message { channel: vec![number], payload: vec![!number; length], is_sharded: false }
            };
            let sent: Vec<_> = (0..30).map(message).collect();
            let (mut queue, mut stream) = (Queue::default(), Stream::default());
            sent.iter().for_each(|message| queue.push(message.clone().into()));

            let mut received = Vec::new();
            while let Some(parcel) = queue.pack(1) {
                let bytes = wire::encode(&parcel);
                assert!(bytes.len() <= MAX_PARCEL_BYTES + OVERHEAD_BYTES);
                for _ in 0..rng.usize(usize::from(!loses_parcels)..3) {
                    received.extend(stream.unpack(wire::decode(&bytes).unwrap()));
                }
            }
            assert_eq!(queue.bytes, 0);
            assert!(loses_parcels || received == sent, "seed {seed}");
            assert!(received.is_sorted_by(|a, b| a.channel < b.channel), "seed {seed}");
            assert!(received.iter().all(|it| *it == sent[usize::from(it.channel[0])]));
        }
    }
}
