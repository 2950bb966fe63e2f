//! One client's connection: reads requests, has them run in rounds, and writes the replies.
//!
//! It goes on reading while replies are unsent, because many clients write a whole pipeline before
//! they read. [`crate::clients`] bounds the memory that this takes.

mod blocked;
mod claim;
mod desk;
mod mail;
mod node_command;
mod outbox;
mod pass;
mod registry_command;
mod round;
mod route;
mod seat;
mod slow;
mod topic;
mod transaction;
mod waits;
mod work;

use std::future::poll_fn;
use std::io;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use futures::{FutureExt, pending, poll};
use quorate_commands::{CommandError, resolve};
use quorate_replication::Socket;
use quorate_resp::{Limits, Reply};
use quorate_storage::HUGE_BYTES;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout};

use self::desk::Desk;
use self::outbox::Outbox;
use self::round::Round;
use crate::Server;
use crate::clients::{Entry, SMALL_BYTES};

/// The most requests that are parsed ahead of running them.
const MAX_PARSED_REQUESTS: usize = 1024;
const MIN_READ_BYTES: usize = 1 << 10;
/// The input buffer grows to this size for a client that keeps filling it.
const STREAMING_READ_BYTES: usize = 32 << 10;
/// A paused or closing connection is dropped after reading nothing for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn serve(
    server: Arc<Server>,
    mut socket: Box<dyn Socket>,
    address: String,
    is_authenticated: bool,
) {
    let Some(entry) = server.clients.add(address, is_authenticated) else {
        let mut reply = Reply::default();
        reply.error(CommandError::MaxClients);
        _ = socket.write_all(reply.bytes()).await;
        return;
    };
    let desk = Desk::new(entry.session.lock().clone());
    entry.mailbox.set_waker(poll_fn(|context| Poll::Ready(context.waker().clone())).await);
    let (outbox, round, was_filled, unsent_mail_bytes) = Default::default();
    let mut connection =
        Connection { server, socket, entry, desk, outbox, round, was_filled, unsent_mail_bytes };
    if let Err(error) = connection.run().await {
        tracing::debug!(%error, "a client's connection ended");
    }

    connection.discard_mail();
    connection.leave_switchboard().await;
    connection.server.gate.pay_for_socket().await;
    let Connection { server, entry, desk, outbox, .. } = connection;
    server.clients.remove(&entry);
    if desk.capacity_bytes() + outbox.len() > HUGE_BYTES {
        server.node.platform.workers.spawn(Box::new(move || drop((desk, outbox))));
    }
}

struct Connection {
    server: Arc<Server>,
    socket: Box<dyn Socket>,
    entry: Arc<Entry>,
    desk: Desk,
    outbox: Outbox,
    round: Round,
    /// Whether the last read took all the room that it was given.
    was_filled: bool,
    /// At most this much of the outbox is mail.
    unsent_mail_bytes: usize,
}

impl Connection {
    async fn run(&mut self) -> io::Result<()> {
        loop {
            let parsed = if self.desk.session.authenticated {
                self.desk.input.parse(&Limits::DEFAULT, MAX_PARSED_REQUESTS)
            } else {
                self.desk.input.parse(&Limits::UNAUTHENTICATED, 1)
            };
            if !self.desk.input.is_empty() {
                self.answer_parsed().await?;
            } else if let Err(error) = parsed {
                self.queue_mail()?;
                self.desk.reply.error(error);
                self.desk.session.closing = true;
            } else if !self.read().await? {
                self.desk.session.closing = true;
            }
            if self.desk.session.closing {
                self.send_output()?;
                return self.close().await;
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.leave_switchboard().await;
        self.queue_mail()?;
        self.send_until(|connection| connection.outbox.len() == 0).await?;
        self.socket.shutdown().await?;
        // Closing with input unread would reset the connection, and discard replies on their way.
        let mut unread = vec![0; 4 * MIN_READ_BYTES];
        let discard = async {
            while self.socket.read(&mut unread).await? > 0 {
                self.server.gate.pay(0, unread.len()).await;
            }
            Ok(())
        };
        timeout(STALL_TIMEOUT, discard).await?
    }

    async fn answer_parsed(&mut self) -> io::Result<()> {
        let (mut next, count) = (0, self.desk.input.len());
        let mut unpaid_bytes = 0;
        while next < count && !self.desk.session.closing {
            self.send_ready().await?;
            if !self.may_run() {
                self.send_until(Self::may_run).await?;
            }
            self.server.gate.pay(count - next, unpaid_bytes).await;

            let mut requests = next..count;
            if self.server.pause.borrow().is_some() {
                requests = Box::pin(self.wait_while_paused(requests)).await?;
            }
            if !requests.is_empty() {
                next = self.run_round(requests).await?;
            }
            unpaid_bytes = self.desk.reply.len();
            self.send_replies()?;
            self.server.switchboard.release_invalidations(&self.desk.session);
            if self.desk.session.publishing_work > 0 {
                Box::pin(self.server.pace_publisher(&mut self.desk.session)).await;
            }
        }
        if unpaid_bytes > SMALL_BYTES {
            self.server.gate.pay(0, unpaid_bytes).await;
        }
        self.server.commands_processed.fetch_add(next as u64, Relaxed);
        let is_huge = self.desk.capacity_bytes() > HUGE_BYTES;
        self.desk.work(&self.server, is_huge, |desk| desk.input.consume()).await;
        self.account()
    }

    /// Leaves the replies unsent, and gives the first request that has none.
    #[inline]
    async fn run_round(&mut self, mut requests: Range<usize>) -> io::Result<usize> {
        self.check_ending()?;
        self.queue_mail()?;
        let (terms, first, now) = (self.desk.session.begin_round(), requests.start, Instant::now());
        if terms.is_single {
            requests.end = first + 1;
        }
        self.entry.touch(now);
        self.server.switchboard.hold_invalidations(&self.desk.session);
        self.server.busy_connections.fetch_add(1, Relaxed);
        let mut next = self.round.run(&self.server, &mut self.desk, requests.clone(), now).await;
        self.server.busy_connections.fetch_sub(1, Relaxed);
        self.server.node.meters.time_requests(next - first, now.elapsed());
        if std::mem::take(&mut self.round.has_met_topic) {
            next += Box::pin(self.run_topic_command(next..requests.end)).await?;
        }
        self.server.show_commands(&self.desk.session);

        let last = resolve(self.desk.input.get(first.max(next.saturating_sub(1)))).ok();
        self.entry.activity.lock().note_round(last, next - first);
        if let Some(blocked) = self.round.blocked.take()
            && Box::pin(self.wait_while_blocked(*blocked)).await?
        {
            self.entry.activity.lock().commands += 1;
            next += 1;
        }
        if next > first {
            self.desk.session.end_round(last);
        }
        if std::mem::take(&mut self.desk.has_changed_session) {
            self.entry.session.lock().clone_from(&self.desk.session);
        }
        if terms.is_muted {
            self.desk.reply.bytes_mut().clear();
        }
        Ok(next)
    }

    /// Strangers get no share of the node's room for unsent replies.
    fn may_run(&self) -> bool {
        let unsent = self.outbox.len();
        self.server.clients.may_run(unsent)
            && (self.desk.session.authenticated || unsent <= SMALL_BYTES)
    }

    fn account(&mut self) -> io::Result<()> {
        self.account_for_mail();
        let unsent = self.outbox.len();
        if self.server.clients.account(&self.entry, self.desk.capacity_bytes() + unsent, unsent) {
            return Ok(());
        }
        tracing::warn!(
            client = self.desk.session.id,
            "closing a client: buffers are at their limit"
        );
        Err(io::ErrorKind::OutOfMemory.into())
    }

    /// Sends the replies, and with them some mail. A write's own invalidations thus come with its reply.
    fn send_replies(&mut self) -> io::Result<()> {
        if self.can_send_mail() {
            self.take_mail(SMALL_BYTES);
        }
        self.send_output()
    }

    /// Writes what the socket takes at once, and queues the rest.
    fn send_output(&mut self) -> io::Result<()> {
        let replies = self.desk.reply.bytes_mut();
        let mut sent = 0;
        if self.outbox.len() == 0 && !replies.is_empty() && replies.len() <= HUGE_BYTES {
            sent = self.socket.write(replies).now_or_never().transpose()?.unwrap_or(0);
            self.entry.activity.lock().sent_bytes += sent as u64;
        }
        self.outbox.take(replies, sent);
        self.account()
    }

    async fn send_until(&mut self, is_done: impl Fn(&Self) -> bool) -> io::Result<()> {
        while !is_done(self) {
            let sent = tokio::select! {
                biased;
                () = mail::until_ended(&self.entry.mailbox) => return self.check_ending(),
                sent = timeout(STALL_TIMEOUT, self.socket.write(self.outbox.front())) => sent,
            };
            self.note_sent(sent.map_err(|_| self.stalled())??).await?;
        }
        Ok(())
    }

    /// Sends what the socket takes now, and has the task woken when it takes more.
    async fn send_ready(&mut self) -> io::Result<()> {
        if self.can_send_mail() {
            Box::pin(self.send_mail()).await?;
        }
        while self.outbox.len() > 0
            && let Poll::Ready(sent) = poll!(pin!(self.socket.write(self.outbox.front())))
        {
            self.note_sent(sent?).await?;
        }
        Ok(())
    }

    fn stalled(&self) -> io::Error {
        tracing::warn!(
            client = self.desk.session.id,
            "closing a client that does not read its replies"
        );
        io::ErrorKind::TimedOut.into()
    }

    async fn note_sent(&mut self, bytes: usize) -> io::Result<()> {
        if let Some(done) = self.outbox.advance(bytes).filter(|done| done.capacity() > HUGE_BYTES) {
            self.server.node.platform.workers.spawn(Box::new(move || drop(done)));
        }
        self.entry.activity.lock().sent_bytes += bytes as u64;
        self.entry.touch(Instant::now());
        self.server.gate.pay(0, bytes).await;
        self.account()
    }

    /// Waits for input, and sends queued replies meanwhile. Gives false at the end of the input.
    async fn read(&mut self) -> io::Result<bool> {
        self.make_room().await?;
        self.entry.activity.lock().unparsed_bytes = self.desk.input.unparsed_bytes();
        self.entry.set_awaiting_input(true);
        let is_open = self.fill().await;
        self.entry.set_awaiting_input(false);
        is_open
    }

    /// The same, once there is room. Dropping the future loses nothing.
    async fn fill(&mut self) -> io::Result<bool> {
        loop {
            self.send_ready().await?;
            let input = self.desk.input.bytes_mut();
            let Poll::Ready(bytes) = poll!(pin!(self.socket.read_buf(input))) else {
                self.check_ending()?;
                if self.can_send_mail() {
                    continue;
                }
                self.wait_for_socket().await?;
                // Thousands of connections can wake at once, so each pays before its system call.
                self.server.gate.pay(0, 0).await;
                continue;
            };
            let bytes = bytes?;
            self.was_filled = input.len() == input.capacity();
            self.entry.activity.lock().note_read(bytes);
            if bytes >= STREAMING_READ_BYTES / 2 {
                self.server.gate.pay(0, bytes).await;
            }
            return Ok(bytes > 0);
        }
    }

    /// Waits for the task to be woken. A client that sits on the room that others need is dropped.
    async fn wait_for_socket(&mut self) -> io::Result<()> {
        if self.outbox.len() <= SMALL_BYTES {
            pending!();
            return Ok(());
        }
        let mut stall = pin!(sleep(STALL_TIMEOUT));
        _ = poll!(&mut stall);
        pending!();
        if stall.is_elapsed() && !self.may_run() { Err(self.stalled()) } else { Ok(()) }
    }

    /// Room grows with the bytes that have arrived, never with a length that they declare.
    async fn make_room(&mut self) -> io::Result<()> {
        let input = self.desk.input.bytes_mut();
        let (length, capacity) = (input.len(), input.capacity());
        let wants_more = self.was_filled && capacity < STREAMING_READ_BYTES;
        if capacity - length >= MIN_READ_BYTES / 2 && !wants_more {
            return Ok(());
        }
        let more =
            capacity - length + (capacity / 2).max(MIN_READ_BYTES).max(capacity.min(HUGE_BYTES));
        let grow = move |desk: &mut Desk| desk.input.bytes_mut().reserve_exact(more);
        self.desk.work(&self.server, capacity > HUGE_BYTES, grow).await;
        self.account().inspect_err(|_| {
            let mut reply = Reply::default();
            reply.error("OOM The node's client buffers are at their limit");
            if self.outbox.len() == 0 {
                _ = self.socket.write(reply.bytes()).now_or_never();
            }
        })
    }
}
