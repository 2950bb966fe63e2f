//! Replies that the socket has not taken yet.

use std::collections::VecDeque;

use crate::clients::SMALL_BYTES;

/// The most that one write copies, so that it holds the event loop only briefly.
const MAX_WRITE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Outbox {
    buffers: VecDeque<Vec<u8>>,
    /// How much of the first buffer is sent.
    sent: usize,
    unsent: usize,
}

impl Outbox {
    pub fn len(&self) -> usize {
        self.unsent
    }

    /// Empties `replies`, and queues all but the first `sent` bytes. Those are zero unless the
    /// queue is empty.
    pub fn take(&mut self, replies: &mut Vec<u8>, sent: usize) {
        let rest = &replies[sent..];
        self.unsent += rest.len();
        match self.buffers.back_mut() {
            _ if rest.is_empty() => {}
            Some(last) if last.len() + rest.len() <= SMALL_BYTES => last.extend_from_slice(rest),
            _ => {
                self.sent += sent;
                self.buffers.push_back(std::mem::take(replies));
            }
        }
        replies.clear();
        replies.shrink_to(SMALL_BYTES / 2);
    }

    pub fn front(&self) -> &[u8] {
        let rest = self.buffers.front().map_or(&[][..], |first| &first[self.sent..]);
        &rest[..rest.len().min(MAX_WRITE_BYTES)]
    }

    /// Notes that `bytes` of the front were sent, and gives a buffer that this finishes.
    pub fn advance(&mut self, bytes: usize) -> Option<Vec<u8>> {
        self.sent += bytes;
        self.unsent -= bytes;
        let done = self.buffers.pop_front_if(|first| first.len() == self.sent)?;
        self.sent = 0;
        Some(done)
    }
}
