//! Where one group's readers on this node wait for a partition that has something for them.
//!
//! A lookout for each partition waits there with `TOPIC READY`, which takes nothing, and then offers
//! the partition. Offers and readers are both served in order, one to one, and only the reader takes
//! entries. So partitions are shared evenly, and no entry is taken for a reader that has its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use futures::future::join_all;
use quorate_commands::{Partition, Topic, TopicError};
use tokio::sync::{Mutex, Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::sleep;

use super::{is_passing, succeeded};
use crate::Server;
use crate::forward::Errand;

/// Each lookout keeps a connection open.
const MAX_LOOKOUTS: usize = 4096;
/// A line that nobody has used for this long is closed.
const LINGER: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// A node's room for lookouts.
pub(super) struct Lookouts(Arc<Semaphore>);

impl Default for Lookouts {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_LOOKOUTS)))
    }
}

pub(super) struct Line {
    /// The partition that a read which does not wait tries first.
    pub next: AtomicUsize,
    offers: Mutex<mpsc::Receiver<Offer>>,
    /// Lookouts begin when the first reader waits.
    has_waiter: Notify,
    was_used: AtomicBool,
}

/// A partition that was worth reading. Its lookout goes on when this is dropped.
pub(crate) struct Offer {
    pub(super) partition: usize,
    _pause: oneshot::Sender<()>,
}

impl Line {
    /// Dropping the future loses nothing.
    pub async fn next_offer(&self) -> Offer {
        self.has_waiter.notify_one();
        self.offers.lock().await.recv().await.expect("a line in use stays open")
    }
}

impl Server {
    pub(super) fn line(
        self: &Arc<Self>,
        topic: &Topic,
        group: &[u8],
    ) -> Result<Arc<Line>, TopicError> {
        let (name, mut lines) = ((topic.incarnation, group.to_vec()), self.topics.lines.lock());
        if let Some(line) = lines.get(&name) {
            line.was_used.store(true, Relaxed);
            return Ok(line.clone());
        }
        let room = self.topics.lookouts.0.clone();
        let room = room.try_acquire_many_owned(topic.partition_count as u32);
        let room = room.or(Err(TopicError::TooManyReaders))?;
        let (sender, offers) = mpsc::channel(topic.partition_count);
        let (next, has_waiter, was_used) = Default::default();
        let line = Arc::new(Line { next, offers: Mutex::new(offers), has_waiter, was_used });
        lines.insert(name, line.clone());
        let (topic, group) = (topic.clone(), group.to_vec());
        tokio::spawn(self.clone().keep_line(topic, group, line.clone(), sender, room));
        Ok(line)
    }

    async fn keep_line(
        self: Arc<Self>,
        topic: Topic,
        group: Vec<u8>,
        line: Arc<Line>,
        offers: mpsc::Sender<Offer>,
        _room: OwnedSemaphorePermit,
    ) {
        let look_out = async {
            line.has_waiter.notified().await;
            join_all(topic.partitions().map(|it| self.look_out(it, &group, &offers))).await;
        };
        let close_when_unused = async {
            loop {
                sleep(LINGER).await;
                let mut lines = self.topics.lines.lock();
                // Only the table and this task have it.
                if !line.was_used.swap(false, Relaxed) && Arc::strong_count(&line) == 2 {
                    return drop(lines.remove(&(topic.incarnation, group.clone())));
                }
            }
        };
        tokio::select! {
            biased;
            () = close_when_unused => {}
            () = look_out => {}
        }
    }

    async fn look_out(&self, partition: Partition, group: &[u8], offers: &mpsc::Sender<Offer>) {
        let words: [&[u8]; _] = [b"TOPIC", b"READY", &partition.key, group, b"BLOCK", b"0"];
        loop {
            match succeeded(self.forward_one(Errand::read(partition.slot, &words)).await) {
                Err(error) if is_passing(&error) => sleep(RETRY_INTERVAL).await,
                // Any other error is for a reader to meet.
                _ => {
                    let (_pause, taken) = oneshot::channel();
                    _ = offers.send(Offer { partition: partition.number, _pause }).await;
                    _ = taken.await;
                }
            }
        }
    }
}
