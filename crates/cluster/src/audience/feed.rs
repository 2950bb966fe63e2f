//! Notices, held until the changes that they tell of have committed.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::Mutex;
use quorate_keyspace::{EventClasses, Notice};
use quorate_replication::{BatchNumber, Leadership};
use tokio::sync::{Notify, watch};

/// Which notices a node's groups make.
#[derive(Default)]
pub struct Interest {
    events: AtomicU32,
    is_tracking: AtomicBool,
}

impl Interest {
    pub fn set_events(&self, classes: EventClasses) {
        self.events.store(classes.0, Relaxed);
    }

    /// Whether to make a notice of each changed key.
    pub fn set_tracking(&self, is_tracking: bool) {
        self.is_tracking.store(is_tracking, Relaxed);
    }

    #[inline]
    pub(crate) fn events(&self) -> EventClasses {
        EventClasses(self.events.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_tracking(&self) -> bool {
        self.is_tracking.load(Relaxed)
    }
}

/// One leadership's notices, in order, each with the batch that it waits for. It has one reader.
#[derive(Default)]
pub struct Feed {
    held: Mutex<VecDeque<(BatchNumber, Vec<Notice>)>>,
    arrivals: Notify,
    /// The batch of the last notices that reached their listeners.
    delivered: watch::Sender<BatchNumber>,
}

impl Feed {
    pub(crate) fn push(&self, batch: BatchNumber, notices: &mut Vec<Notice>) {
        let mut held = self.held.lock();
        match held.back_mut() {
            Some((last, earlier)) if *last == batch => earlier.append(notices),
            _ => held.push_back((batch, std::mem::take(notices))),
        }
        self.arrivals.notify_one();
    }

    /// Waits until it holds a notice.
    pub async fn wait(&self) {
        while self.held.lock().is_empty() {
            self.arrivals.notified().await;
        }
    }

    /// Gives the notices of its first batch once that commits, or `None` if it has none or that
    /// batch does not commit in time. Dropping the future loses nothing. Once they are delivered,
    /// the reader calls [`Feed::note_delivery`].
    pub async fn next(&self, leadership: &Leadership) -> Option<Vec<Notice>> {
        let batch = self.held.lock().front()?.0;
        let committed = leadership.settle(batch).await.committed();
        let mut held = self.held.lock();
        held.front_mut().filter(|_| batch <= committed).map(|first| std::mem::take(&mut first.1))
    }

    pub fn note_delivery(&self) {
        let mut held = self.held.lock();
        let Some(&(batch, _)) = held.front() else { return };
        held.pop_front_if(|(_, later)| later.is_empty());
        drop(held);
        self.delivered.send_replace(batch);
    }

    /// Whether listeners have yet to hear of `batch`, or of one before it.
    pub fn is_behind(&self, batch: BatchNumber) -> bool {
        self.held.lock().front().is_some_and(|first| first.0 <= batch)
            && *self.delivered.borrow() < batch
    }

    /// Waits until it is not behind `batch`, which has committed.
    pub async fn catch_up(&self, batch: BatchNumber) {
        let mut deliveries = self.delivered.subscribe();
        while self.is_behind(batch) {
            _ = deliveries.changed().await;
        }
    }
}
