//! Decides whether replies that one leader computed may be sent.
//!
//! A reply needs two things: the batch that it depends on has committed, and the leader still led
//! after computing it. A batch that was open at the time proves the second by committing, because
//! it could not have if another leader had already taken over. Otherwise the lease must.

use std::sync::Arc;

use quorate_cluster::{Effect, Feed, SlotGroup};
use quorate_replication::{BatchNumber, Leadership, Outcome, Progress, Replica, Turn, timing};
use tokio::time::timeout;

/// What one command's reply rests on.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    depends_on: BatchNumber,
    open_batch: BatchNumber,
    /// Whether the client asked for a change and got one. Deleting an expired key is not that.
    is_write: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Send,
    /// The command had no effect, and may run again.
    Void,
    Uncertain,
}

/// All of a round's commands under one leadership.
pub(super) struct Claim {
    pub replica: Replica,
    pub leadership: Arc<Leadership>,
    feed: Arc<Feed>,
    depends_on: BatchNumber,
    open_batch: BatchNumber,
    progress: Progress,
    /// The leader is known to have led while every batch up to this one was open.
    led_through: BatchNumber,
}

impl Claim {
    pub fn new(replica: &Replica, turn: &mut Turn) -> Self {
        let (depends_on, open_batch, progress, led_through) = Default::default();
        let (replica, leadership) = (replica.clone(), turn.leadership().clone());
        let feed = turn.machine::<SlotGroup>().feed();
        Self { replica, leadership, feed, depends_on, open_batch, progress, led_through }
    }

    #[inline]
    pub fn add(&mut self, effect: Effect, may_write: bool) -> Ticket {
        let Effect { open_batch, depends_on, changed_data } = effect;
        self.depends_on = self.depends_on.max(depends_on);
        self.open_batch = open_batch;
        Ticket { depends_on, open_batch, is_write: may_write && changed_data }
    }

    /// The verdict on a reply that is alone in this claim.
    pub async fn judge_alone(mut self, effect: Effect, may_write: bool) -> Verdict {
        let ticket = self.add(effect, may_write);
        self.settle().await;
        self.verdict(ticket)
    }

    /// Waits for what the replies need, and gives whether all of them may be sent.
    pub async fn settle(&mut self) -> bool {
        self.progress = self.leadership.settle(self.depends_on).await;
        self.led_through = self.progress.committed();
        if self.led_through < self.depends_on {
            return false;
        }
        // A client that knows of a write must not find older data in its cache. This also keeps
        // writers from running ahead of their notices.
        if self.feed.is_behind(self.depends_on) {
            _ = Box::pin(timeout(timing::HOLD, self.feed.catch_up(self.depends_on))).await;
        }
        if self.led_through < self.open_batch && self.replica.still_leads(&self.leadership).await {
            self.led_through = self.open_batch;
        }
        self.led_through >= self.open_batch
    }

    pub fn verdict(&self, ticket: Ticket) -> Verdict {
        match self.progress.outcome(ticket.depends_on) {
            Outcome::Committed if ticket.open_batch <= self.led_through => Verdict::Send,
            Outcome::Unknown if ticket.is_write => Verdict::Uncertain,
            _ => Verdict::Void,
        }
    }
}
