//! The waits of a request that is blocked or paused. The connection goes on reading, so as to see
//! its client leave, and goes on sending mail.

use std::io;
use std::ops::Range;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;

use quorate_commands::{CommandError, Paused, Unblocking, resolve};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::Connection;
use super::blocked::{Blocked, Ending};
use crate::messaging::Pause;

/// A client that sends more than this while a request waits is dropped.
const MAX_BYTES_BEHIND: usize = 1 << 30;

impl Connection {
    /// Gives whether the request is answered.
    pub(super) async fn wait_while_blocked(&mut self, mut blocked: Blocked) -> io::Result<bool> {
        let ending = match self.wait_as_blocked(blocked.wait()).await? {
            Some(Ok(ending)) => ending,
            Some(Err(Unblocking::Timeout)) => Ending::TimedOut,
            Some(Err(Unblocking::Error)) => Ending::Failed(CommandError::Unblocked),
            None => Ending::Silent,
        };

        self.queue_mail()?;
        self.server.busy_connections.fetch_add(1, Relaxed);
        let is_answered = blocked.finish(ending, &mut self.desk).await;
        self.server.busy_connections.fetch_sub(1, Relaxed);
        Ok(is_answered)
    }

    /// Waits for `event`, unless `CLIENT UNBLOCK` comes first. Gives `None` if the client leaves.
    pub(super) async fn wait_as_blocked<T>(
        &mut self,
        event: impl Future<Output = T>,
    ) -> io::Result<Option<Result<T, Unblocking>>> {
        self.server.switchboard.release_invalidations(&self.desk.session);
        let (unblocker, mut unblocking) = oneshot::channel();
        *self.entry.unblocker.lock() = Some(unblocker);
        self.server.clients.blocked.fetch_add(1, Relaxed);
        let ending = self.wait_for(async {
            tokio::select! {
                biased;
                Ok(how) = &mut unblocking => Err(how),
                result = event => Ok(result),
            }
        });
        let ending = ending.await;
        self.server.clients.blocked.fetch_sub(1, Relaxed);
        self.entry.unblocker.lock().take();
        Ok(unblocking.try_recv().ok().map(Err).or(ending?))
    }

    /// Waits until `CLIENT PAUSE` lets the first of `requests` run, and gives those that may. Gives
    /// none if the client has left.
    pub(super) async fn wait_while_paused(
        &mut self,
        requests: Range<usize>,
    ) -> io::Result<Range<usize>> {
        let mut pauses = self.server.pause.subscribe();
        loop {
            let pause = *pauses.borrow_and_update();
            let Some(Pause { paused, until }) = pause.filter(|it| it.until > Instant::now()) else {
                // An `EXEC` on a worker may have begun another pause.
                let is_over = |pause: &mut Pause| pause.until <= Instant::now();
                self.server.pause.send_if_modified(|pause| pause.take_if(is_over).is_some());
                return Ok(requests);
            };
            let is_held = |&index: &usize| {
                let command = resolve(self.desk.input.get(index));
                paused == Paused::Everything
                    || command.is_ok_and(|it| self.desk.session.is_paused_as_write(it))
            };
            let free = requests.start..requests.clone().find(is_held).unwrap_or(requests.end);
            if !free.is_empty()
                || self.wait_for(timeout_at(until, pauses.changed())).await?.is_none()
            {
                return Ok(free);
            }
        }
    }

    /// Gives `None`, and has the connection close, if the client leaves first.
    async fn wait_for<T>(&mut self, event: impl Future<Output = T>) -> io::Result<Option<T>> {
        let mut event = pin!(event);
        loop {
            if self.desk.input.unparsed_bytes() > MAX_BYTES_BEHIND {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            self.make_room().await?;
            tokio::select! {
                biased;
                result = &mut event => return Ok(Some(result)),
                is_open = self.fill() => if !is_open? {
                    self.desk.session.closing = true;
                    return Ok(None);
                },
            }
        }
    }
}
