//! One client's connection: reads requests, has them run in rounds, and writes the replies.
//!
//! It goes on reading while replies are unsent, because many clients write a whole pipeline before
//! they read. [`crate::clients`] bounds the memory that this takes.

mod blocked;
mod claim;
mod desk;
mod node_command;
mod outbox;
mod pass;
mod registry_command;
mod round;
mod route;
mod seat;
mod transaction;
mod work;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use futures::{FutureExt, pending, poll};
use quorate_commands::CommandError;
use quorate_replication::Socket;
use quorate_resp::{Limits, Reply};
use quorate_storage::HUGE_BYTES;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout};

use self::blocked::{Blocked, Ending};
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
/// A client that sends more than this while it is blocked is dropped.
const MAX_BYTES_BEHIND_BLOCKED: usize = 1 << 30;
/// A paused or closing connection is dropped after reading nothing for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn serve(server: Arc<Server>, mut socket: Box<dyn Socket>, address: String) {
    let Some(entry) = server.clients.add(address, server.password_digest.is_none()) else {
        let mut reply = Reply::default();
        reply.error(CommandError::MaxClients);
        _ = socket.write_all(reply.bytes()).await;
        return;
    };
    let desk = Desk::new(entry.session.lock().clone());
    let (outbox, round) = Default::default();
    let mut connection =
        Connection { server, socket, entry, desk, outbox, round, was_filled: false };
    if let Err(error) = connection.run().await {
        tracing::debug!(%error, "a client's connection ended");
    }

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
                self.desk.reply.error(error);
                self.desk.session.closing = true;
            } else if !self.read().await? {
                self.desk.session.closing = true;
            }
            if self.desk.session.closing {
                self.send_replies()?;
                return self.close().await;
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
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

            let now = Instant::now();
            self.entry.touch(now);
            self.server.busy_connections.fetch_add(1, Relaxed);
            next = self.round.run(&self.server, &mut self.desk, next..count, now).await;
            self.server.busy_connections.fetch_sub(1, Relaxed);
            if let Some(blocked) = self.round.blocked.take() {
                next += usize::from(Box::pin(self.wait_while_blocked(*blocked)).await?);
            }
            unpaid_bytes = self.desk.reply.len();
            self.send_replies()?;
        }
        if unpaid_bytes > SMALL_BYTES {
            self.server.gate.pay(0, unpaid_bytes).await;
        }
        self.server.commands_processed.fetch_add(next as u64, Relaxed);
        let is_huge = self.desk.capacity_bytes() > HUGE_BYTES;
        self.desk.work(&self.server, is_huge, |desk| desk.input.consume()).await;
        self.account()
    }

    /// Goes on reading, so as to see the client leave. Gives whether the request is answered.
    async fn wait_while_blocked(&mut self, mut blocked: Blocked) -> io::Result<bool> {
        let ending = loop {
            if self.desk.input.unparsed_bytes() > MAX_BYTES_BEHIND_BLOCKED {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            self.make_room().await?;
            tokio::select! {
                biased;
                ending = blocked.wait() => break ending,
                is_open = self.fill() => if !is_open? {
                    self.desk.session.closing = true;
                    break Ending::Silent;
                },
            }
        };
        self.server.busy_connections.fetch_add(1, Relaxed);
        let is_answered = blocked.finish(ending, &mut self.desk).await;
        self.server.busy_connections.fetch_sub(1, Relaxed);
        Ok(is_answered)
    }

    /// Strangers get no share of the node's room for unsent replies.
    fn may_run(&self) -> bool {
        let unsent = self.outbox.len();
        self.server.clients.may_run(unsent)
            && (self.desk.session.authenticated || unsent <= SMALL_BYTES)
    }

    fn account(&self) -> io::Result<()> {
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

    /// Writes what the socket takes at once, and queues the rest.
    fn send_replies(&mut self) -> io::Result<()> {
        let replies = self.desk.reply.bytes_mut();
        let mut sent = 0;
        if self.outbox.len() == 0 && !replies.is_empty() && replies.len() <= HUGE_BYTES {
            sent = self.socket.write(replies).now_or_never().transpose()?.unwrap_or(0);
        }
        self.outbox.take(replies, sent);
        self.account()
    }

    async fn send_until(&mut self, is_done: impl Fn(&Self) -> bool) -> io::Result<()> {
        while !is_done(self) {
            let sent = timeout(STALL_TIMEOUT, self.socket.write(self.outbox.front())).await;
            self.note_sent(sent.map_err(|_| self.stalled())??).await?;
        }
        Ok(())
    }

    /// Sends what the socket takes now, and has the task woken when it takes more.
    async fn send_ready(&mut self) -> io::Result<()> {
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
        self.server.gate.pay(0, bytes).await;
        self.account()
    }

    /// Waits for input, and sends queued replies meanwhile. Gives false at the end of the input.
    async fn read(&mut self) -> io::Result<bool> {
        self.make_room().await?;
        self.fill().await
    }

    /// The same, once there is room. Dropping the future loses nothing.
    async fn fill(&mut self) -> io::Result<bool> {
        loop {
            self.send_ready().await?;
            let input = self.desk.input.bytes_mut();
            let Poll::Ready(bytes) = poll!(pin!(self.socket.read_buf(input))) else {
                self.wait_for_socket().await?;
                // Thousands of connections can wake at once, so each pays before its system call.
                self.server.gate.pay(0, 0).await;
                continue;
            };
            let bytes = bytes?;
            self.was_filled = input.len() == input.capacity();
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
