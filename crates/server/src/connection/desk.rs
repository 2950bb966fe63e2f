//! What a command works on, kept together so that it can move to another thread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use quorate_cluster::Caller;
use quorate_commands::{Command, Host, Messaging, Origin, Queue, Session};
use quorate_resp::{Reply, RequestBuffer};

use super::blocked::Patience;
use super::transaction::{Execution, Watches};
use crate::Server;

pub(super) struct Desk {
    pub input: RequestBuffer,
    pub reply: Reply,
    pub session: Session,
    /// Whether the copy of `session` that other connections see may be out of date.
    pub has_changed_session: bool,
    pub queue: Queue,
    pub watches: Watches,
    /// The transaction of each `EXEC` that may yet run, or run again, by its place in the input.
    pub executions: BTreeMap<usize, Arc<Execution>>,
    /// Set once the first unanswered request has blocked.
    pub patience: Option<Patience>,
}

impl Desk {
    pub fn new(session: Session) -> Self {
        let (input, reply, queue, watches, executions, patience) = Default::default();
        Self {
            input,
            reply,
            session,
            has_changed_session: true,
            queue,
            watches,
            executions,
            patience,
        }
    }

    pub fn capacity_bytes(&self) -> usize {
        self.input.capacity_bytes() + self.queue.capacity_bytes() + self.watches.bytes()
    }

    pub fn caller(&self, server: &Server) -> Caller {
        let Session { id: client, no_touch: leaves_no_trace, .. } = self.session;
        Caller { client, now: server.node.platform.world.now_ms(), leaves_no_trace }
    }

    /// Drops what was kept for requests that are now answered.
    pub fn forget_requests(&mut self, answered: Range<usize>) {
        if !answered.is_empty() {
            self.patience = None;
        }
        while let Some(first) = self.executions.first_entry().filter(|it| *it.key() < answered.end)
        {
            first.remove();
        }
    }

    /// When a command begins, if it must be reported once it has run.
    pub fn begin_observing(&self, server: &Server, is_slow: bool) -> Option<Duration> {
        (is_slow || server.is_observing(&self.session)).then(|| server.now())
    }

    pub fn observe(
        &mut self,
        server: &Server,
        command: &'static Command,
        request: usize,
        since: Option<Duration>,
    ) {
        if let Some(since) = since {
            let (request, elapsed) = (self.input.get(request), server.now().saturating_sub(since));
            server.observe(&mut self.session, command, request, Origin::Client, elapsed);
        }
    }

    /// Sends what a command has published and no batch holds back.
    pub fn publish(&mut self, server: &Server) {
        self.session.outgoing.drain(..).for_each(|message| _ = server.publish(message));
    }

    /// Runs `job` here, or on a worker if it would hold up the event loop.
    pub async fn work<T, F>(&mut self, server: &Server, is_slow: bool, job: F) -> T
    where
        T: Send + 'static,
        F: FnOnce(&mut Self) -> T + Send + 'static,
    {
        if !is_slow {
            return job(self);
        }
        let mut desk = std::mem::replace(self, Self::new(self.session.clone()));
        let result;
        (result, *self) = server.node.platform.workers.run(move || (job(&mut desk), desk)).await;
        result
    }
}
