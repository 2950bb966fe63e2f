//! What waits for one connection: output that answers no request of its own, and orders from others.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;

use parking_lot::Mutex;
use quorate_resp::{Protocol, Reply};

use super::Topic;

/// A connection with more mail than this unread is closed when the next letter comes.
pub const MAX_UNREAD_BYTES: usize = 32 << 20;
/// An empty mailbox keeps room for this many letters.
const RETAINED_LETTERS: usize = 256;

/// Why a connection must close.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It was killed or idle, or has closed by itself.
    Dismissed,
    TooFarBehind,
}

#[derive(Debug, Default)]
pub struct Mailbox {
    state: Mutex<State>,
    // These two repeat `state`, so that a connection without mail takes no lock.
    has_mail: AtomicBool,
    has_ended: AtomicBool,
    is_resp3: AtomicBool,
    /// By [`Topic`]. The end of a leadership changes them from outside the connection.
    pub(super) subscriptions: [AtomicUsize; 3],
    pub(super) transcript: super::monitor::Transcript,
}

#[derive(Debug, Default)]
struct State {
    letters: VecDeque<Arc<Letter>>,
    /// For the room in `letters`.
    charge: Option<Charge>,
    /// How much of the first letter has been taken.
    taken_bytes: usize,
    waiting_bytes: usize,
    /// Taken, but still in the connection's own buffers.
    unsent_bytes: usize,
    ending: Option<Ending>,
    waker: Option<Waker>,
}

impl Mailbox {
    /// `waker` hears of the first letter in an empty mailbox, and of the end.
    pub fn set_waker(&self, waker: Waker) {
        self.state.lock().waker = Some(waker);
    }

    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    #[inline]
    pub fn ending(&self) -> Option<Ending> {
        self.has_ended.load(Relaxed).then(|| self.state.lock().ending)?
    }

    /// Takes and gives no more mail, and has the connection close.
    pub fn end(&self, ending: Ending) {
        let mut state = self.state.lock();
        state.ending.get_or_insert(ending);
        self.has_mail.store(false, Relaxed);
        self.has_ended.store(true, Relaxed);
        state.waker.take().into_iter().for_each(Waker::wake);
    }

    /// Ends it and removes its mail, which may be slow to drop.
    pub fn clear(&self, ending: Ending) -> impl Send + use<> {
        self.end(ending);
        let mut state = self.state.lock();
        let empty = State { ending: state.ending, ..State::default() };
        std::mem::replace(&mut *state, empty)
    }

    /// The letters that wait, and their bytes.
    pub fn waiting(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.letters.len(), state.waiting_bytes)
    }

    /// Moves at most `max_bytes` to `output`, and so may stop inside a letter.
    pub fn take(&self, output: &mut Vec<u8>, mut max_bytes: usize) {
        let state = &mut *self.state.lock();
        while let Some(letter) = state.letters.front().filter(|_| max_bytes > 0) {
            let rest = &letter.bytes[state.taken_bytes..];
            let part = &rest[..rest.len().min(max_bytes)];
            output.extend_from_slice(part);
            max_bytes -= part.len();
            state.waiting_bytes -= part.len();
            state.taken_bytes += part.len();
            if part.len() == rest.len() {
                state.letters.pop_front();
                state.taken_bytes = 0;
            }
        }
        if state.letters.is_empty() {
            self.has_mail.store(false, Relaxed);
            if state.letters.capacity() > RETAINED_LETTERS {
                (state.letters, state.charge) = Default::default();
            }
        }
    }

    /// Says how much of what was taken the socket has yet to accept. It still counts as unread.
    pub fn set_unsent_bytes(&self, bytes: usize) {
        self.state.lock().unsent_bytes = bytes;
    }

    #[inline]
    pub fn subscription_count(&self) -> usize {
        self.subscriptions.iter().map(|count| count.load(Relaxed)).sum()
    }

    pub(crate) fn subscriptions(&self, topic: Topic) -> usize {
        self.subscriptions[topic as usize].load(Relaxed)
    }

    pub(crate) fn protocol(&self) -> Protocol {
        if self.is_resp3.load(Relaxed) { Protocol::Resp3 } else { Protocol::Resp2 }
    }

    pub(crate) fn set_protocol(&self, protocol: Protocol) {
        self.is_resp3.store(protocol == Protocol::Resp3, Relaxed);
    }

    pub(super) fn post(&self, letter: &Arc<Letter>) {
        let mut state = self.state.lock();
        if state.ending.is_some() {
            return;
        }
        if state.waiting_bytes + state.unsent_bytes > MAX_UNREAD_BYTES {
            drop(state);
            return self.end(Ending::TooFarBehind);
        }
        let capacity = state.letters.capacity();
        state.letters.push_back(letter.clone());
        state.waiting_bytes += letter.bytes.len();
        if state.letters.capacity() != capacity {
            let bytes = state.letters.capacity() * size_of::<Arc<Letter>>();
            state.charge = Some(letter.charge.postage.charge(bytes));
        }
        if state.letters.len() == 1 {
            self.has_mail.store(true, Relaxed);
            state.waker.iter().for_each(Waker::wake_by_ref);
        }
    }
}

/// Encoded output, shared by all the mailboxes that it is in.
#[derive(Debug)]
pub(super) struct Letter {
    bytes: Vec<u8>,
    charge: Charge,
}

/// Counts the memory of all of a node's mail.
#[derive(Clone, Debug, Default)]
pub(super) struct Postage(Arc<AtomicUsize>);

impl Postage {
    pub fn total_bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn letter(&self, protocol: Protocol, write: impl FnOnce(&mut Reply)) -> Arc<Letter> {
        let mut reply = Reply::default();
        reply.set_protocol(protocol);
        write(&mut reply);
        let bytes = std::mem::take(reply.bytes_mut());
        Arc::new(Letter { charge: self.charge(size_of::<Letter>() + bytes.capacity()), bytes })
    }

    /// Gives a way to post the same thing to many, which encodes it once for each protocol in use.
    pub fn circular<F: Fn(&mut Reply)>(&self, write: F) -> impl FnMut(&Mailbox) + use<'_, F> {
        let (mut resp2, mut resp3) = (None, None);
        move |mailbox| {
            let protocol = mailbox.protocol();
            let letter = if protocol == Protocol::Resp2 { &mut resp2 } else { &mut resp3 };
            mailbox.post(letter.get_or_insert_with(|| self.letter(protocol, &write)));
        }
    }

    fn charge(&self, bytes: usize) -> Charge {
        self.0.fetch_add(bytes, Relaxed);
        Charge { postage: self.clone(), bytes }
    }
}

#[derive(Debug)]
struct Charge {
    postage: Postage,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.postage.0.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_circular_is_held_once_and_comes_out_whole_in_any_steps() {
        let (postage, payload) = (Postage::default(), vec![b'x'; 100_000]);
        let mailboxes: Vec<_> = (0..50).map(|_| Mailbox::default()).collect();
        mailboxes.iter().for_each(postage.circular(|reply| reply.bulk(&payload)));
        assert!((100_000..110_000).contains(&postage.total_bytes()));

        for (step, mailbox) in mailboxes.iter().enumerate() {
            let mut output = Vec::new();
            while mailbox.has_mail() {
                mailbox.take(&mut output, 1 + step * 2500);
            }
            assert!(output == [b"$100000\r\n", &payload[..], b"\r\n"].concat());
        }
        drop(mailboxes);
        assert_eq!(postage.total_bytes(), 0);
    }

    #[test]
    fn mail_that_is_taken_but_unsent_counts_towards_the_limit() {
        let (postage, mailbox) = (Postage::default(), Mailbox::default());
        mailbox.set_unsent_bytes(MAX_UNREAD_BYTES);
        mailbox.post(&postage.letter(Protocol::Resp2, Reply::ok));
        assert_eq!(mailbox.ending(), None);
        mailbox.post(&postage.letter(Protocol::Resp2, Reply::ok));
        assert_eq!(mailbox.ending(), Some(Ending::TooFarBehind));
        drop(mailbox.clear(Ending::Dismissed));
        assert_eq!(postage.total_bytes(), 0);
    }
}
