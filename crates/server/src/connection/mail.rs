//! Moves a connection's mail to its socket, between the replies of one round and the next.
//!
//! Mail stays in the mailbox, shared with its other receivers, until the socket takes more. Before a
//! reply is written, all of it is copied out, so that no reply overtakes or splits a letter.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use quorate_commands::{Ending, MAX_UNREAD_BYTES, Mailbox};

use super::Connection;
use super::desk::Desk;
use crate::clients::SMALL_BYTES;

/// The most mail that one turn at the gate sends. It is more than publishers can bring in a turn.
const MAX_TURN_BYTES: usize = 4 << 20;
/// More letters than this are freed off the event loop.
const MANY_LETTERS: usize = 1024;

/// Only for the task that the mailbox wakes.
pub(super) async fn until_ended(mailbox: &Mailbox) {
    poll_fn(|_| if mailbox.ending().is_some() { Poll::Ready(()) } else { Poll::Pending }).await
}

impl Connection {
    /// Fails if the connection has been told to close.
    #[inline]
    pub(super) fn check_ending(&self) -> io::Result<()> {
        let Some(ending) = self.entry.mailbox.ending() else { return Ok(()) };
        if ending == Ending::TooFarBehind {
            tracing::warn!(
                client = self.desk.session.id,
                limit_bytes = MAX_UNREAD_BYTES,
                "closing a client that is too far behind its messages"
            );
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    /// Whether it has mail, and nothing else to send first.
    #[inline]
    pub(super) fn can_send_mail(&self) -> bool {
        self.entry.mailbox.has_mail() && self.outbox.len() == 0
    }

    /// Sends as much mail as the socket takes now, up to a bound.
    pub(super) async fn send_mail(&mut self) -> io::Result<()> {
        self.server.gate.pay(0, self.entry.mailbox.waiting().1).await;
        for _ in 0..MAX_TURN_BYTES / SMALL_BYTES {
            if !self.can_send_mail() {
                break;
            }
            self.send_replies()?;
        }
        Ok(())
    }

    /// Queues all the mail, so that a reply can follow.
    #[inline]
    pub(super) fn queue_mail(&mut self) -> io::Result<()> {
        if !self.entry.mailbox.has_mail() {
            return Ok(());
        }
        self.take_mail(usize::MAX);
        self.send_output()
    }

    pub(super) async fn leave_switchboard(&mut self) {
        let session = &self.desk.session;
        if session.is_listening() {
            let (server, is_slow) = (self.server.clone(), session.has_many_subscriptions());
            let leave = move |desk: &mut Desk| server.forget(&mut desk.session);
            self.desk.work(&self.server, is_slow, leave).await;
        }
    }

    pub(super) fn discard_mail(&self) {
        let (letters, _) = self.entry.mailbox.waiting();
        let mail = self.entry.mailbox.clear(Ending::Dismissed);
        if letters > MANY_LETTERS {
            self.server.discard(mail);
        }
    }

    /// Adds mail to the output.
    pub(super) fn take_mail(&mut self, max_bytes: usize) {
        let output = self.desk.reply.bytes_mut();
        let start = output.len();
        self.entry.mailbox.take(output, max_bytes);
        self.unsent_mail_bytes += output.len() - start;
    }

    #[inline]
    pub(super) fn account_for_mail(&mut self) {
        if self.unsent_mail_bytes > 0 {
            self.unsent_mail_bytes = self.unsent_mail_bytes.min(self.outbox.len());
            self.entry.mailbox.set_unsent_bytes(self.unsent_mail_bytes);
        }
    }
}
