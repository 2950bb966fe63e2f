//! What a command works on, kept together so that it can move to another thread.

use quorate_commands::Session;
use quorate_resp::{Reply, RequestBuffer};

use crate::Server;

pub(super) struct Desk {
    pub input: RequestBuffer,
    pub reply: Reply,
    pub session: Session,
}

impl Desk {
    pub fn new(session: Session) -> Self {
        Self { input: RequestBuffer::default(), reply: Reply::default(), session }
    }

    pub fn capacity_bytes(&self) -> usize {
        self.input.capacity_bytes()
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
