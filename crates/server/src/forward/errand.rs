//! Requests on one slot that run as one: a single command, or a transaction.

use quorate_keyspace::Slot;
use quorate_resp::Reply;

pub(crate) struct Errand {
    pub(super) slot: Slot,
    pub(super) may_write: bool,
    requests: Reply,
    count: usize,
}

impl Errand {
    /// A command that changes nothing, and so may be sent twice.
    pub fn read(slot: Slot, words: &[&[u8]]) -> Self {
        Self { may_write: false, ..Self::write(slot, words) }
    }

    pub fn write(slot: Slot, words: &[&[u8]]) -> Self {
        Self::on(slot).then(words)
    }

    /// An errand that may write, and needs at least one command.
    pub fn on(slot: Slot) -> Self {
        Self { slot, may_write: true, requests: Reply::default(), count: 0 }
    }

    pub fn then(mut self, words: &[&[u8]]) -> Self {
        self.push(words, std::iter::empty());
        self
    }

    /// Adds a command. An errand of several is answered as `EXEC` is, or with its first refusal.
    pub fn push<'a>(&mut self, words: &[&[u8]], more: impl ExactSizeIterator<Item = &'a [u8]>) {
        self.requests.array(words.len() + more.len());
        words.iter().for_each(|word| self.requests.bulk(word));
        more.for_each(|word| self.requests.bulk(word));
        self.count += 1;
    }

    pub fn is_transaction(&self) -> bool {
        self.count > 1
    }

    pub(super) fn reply_count(&self) -> usize {
        if self.is_transaction() { self.count + 2 } else { 1 }
    }

    pub(super) fn encode(&self, bytes: &mut Vec<u8>) {
        if self.is_transaction() {
            bytes.extend_from_slice(b"*1\r\n$5\r\nMULTI\r\n");
        }
        bytes.extend_from_slice(self.requests.bytes());
        if self.is_transaction() {
            bytes.extend_from_slice(b"*1\r\n$4\r\nEXEC\r\n");
        }
    }
}
