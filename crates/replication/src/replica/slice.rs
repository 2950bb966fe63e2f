//! Keeps bulk data from holding the event loop.
//!
//! tokio looks at timers and sockets only every few dozen polls, and counts a poll that copies a
//! megabyte like any other. So tasks that move entries give way by the bytes that they have moved.

use std::sync::Arc;

use bytes::Bytes;
use quorate_storage::{HUGE_BYTES, Workers};

const SLICE_BYTES: usize = 256 << 10;

/// The bytes that a task has moved since it last gave way.
#[derive(Default)]
pub(super) struct Slice(usize);

impl Slice {
    pub fn add(&mut self, bytes: usize) {
        self.0 += bytes;
    }

    /// Lets timers, sockets and other tasks have a turn, if one is due.
    pub async fn give_way(&mut self) {
        if self.0 >= SLICE_BYTES {
            self.0 = 0;
            tokio::task::yield_now().await;
        }
    }
}

/// Shares a batch, which is freed by whichever task is last to let go of a fragment.
pub(super) fn share(batch: Vec<u8>, workers: &Arc<dyn Workers>) -> Bytes {
    if batch.capacity() < HUGE_BYTES {
        return batch.into();
    }
    Bytes::from_owner(Huge { bytes: batch, workers: workers.clone() })
}

struct Huge {
    bytes: Vec<u8>,
    workers: Arc<dyn Workers>,
}

impl AsRef<[u8]> for Huge {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Huge {
    fn drop(&mut self) {
        let bytes = std::mem::take(&mut self.bytes);
        self.workers.spawn(Box::new(move || drop(bytes)));
    }
}
