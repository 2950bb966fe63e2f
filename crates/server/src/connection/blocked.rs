//! A command that waits for data. Whoever brings the data runs it, under the same leadership.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use quorate_cluster::{Effect, Node, Served, SlotGroup, Waiter, Waiting};
use quorate_commands::{Budget, CommandError, Handler, Restated, Wait};
use quorate_keyspace::{Slot, View};
use quorate_resp::{Reply, Request, Requests};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::claim::{Claim, Verdict};
use super::desk::Desk;
use super::seat::{Job, Seat};
use crate::Server;

/// Names what a command waits for. Its key is secret, so no client can make two names collide.
static LANES: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// What a blocked command keeps when it has to run again.
pub(super) struct Patience {
    place: u64,
    deadline: Option<Instant>,
    /// The index of its request, and what runs in place of that.
    index: usize,
    restated: Option<Requests>,
}

impl Patience {
    pub fn request(&self, index: usize) -> Option<Request<'_>> {
        Some(self.restated.as_ref().filter(|_| index == self.index)?.get(0))
    }
}

pub(super) struct Blocked {
    waiting: Waiting,
    claim: Claim,
    /// That of finding nothing.
    effect: Effect,
    deadline: Option<Instant>,
    node: Arc<Node>,
    news: watch::Receiver<()>,
    slot: Slot,
    /// The latest epoch of the slot that its waiter can have seen.
    epoch: u64,
    last_try: Option<Restated>,
}

/// What a wait ends with, unless the command turns out to have been served.
pub(super) enum Ending {
    /// No reply: the command runs again, or its client has gone.
    Silent,
    TimedOut,
    Failed(CommandError),
}

impl Blocked {
    pub fn new(
        server: &Server,
        desk: &mut Desk,
        seat: &mut Seat,
        job: Job,
        Wait { want, retry_at, again, last_try, keys, timeout, .. }: Wait,
        claim: Claim,
        effect: Effect,
    ) -> Self {
        let patience = desk.patience.get_or_insert_with(|| Patience {
            place: server.blocked_commands.fetch_add(1, Relaxed),
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            index: job.request,
            restated: again.map(|again| again.to_requests()),
        });
        let Patience { place, deadline, .. } = *patience;
        let Handler::Slot(handler) = job.command.handler else {
            unreachable!("a job is on a slot")
        };
        let (mut request, protocol) = (Requests::default(), desk.reply.protocol());
        request.push(patience.request(job.request).unwrap_or(desk.input.get(job.request)).iter());
        let attempt = Box::new(move |view: &mut View| {
            let mut reply = Reply::default();
            reply.set_protocol(protocol);
            handler.attempt(view, request.get(0), Budget::IN_MEMORY, &mut reply).ok()?;
            Some(std::mem::take(reply.bytes_mut()))
        });
        let (group, node, slot) = (seat.turn.machine::<SlotGroup>(), server.node.clone(), job.slot);
        let lane = LANES.hash_one((&want, &keys));
        let ready_at = Box::new(move |key: &[u8], view: &mut View| want.ready_at(key, view));
        let waiter = Waiter { place, lane, keys, ready_at, retry_at, attempt };
        let waiting = group.wait(waiter, seat.caller.now);
        let epoch = group.keyspace().tenure(slot).epoch;
        Self { waiting, claim, effect, deadline, news: node.news(), node, slot, epoch, last_try }
    }

    /// Waits until it is served, its time is up, its leader stops serving or its slot moves.
    /// Dropping the future loses nothing.
    pub async fn wait(&mut self) -> Ending {
        let deadline = self.deadline;
        while self.claim.leadership.is_serving() && self.node.epoch_of(self.slot) <= self.epoch {
            tokio::select! {
                biased;
                () = self.waiting.until_ready(|| self.node.platform.world.now_ms()) => break,
                () = async { sleep_until(deadline.unwrap_or_else(Instant::now)).await },
                    if deadline.is_some() => return Ending::TimedOut,
                _ = self.news.changed() => {}
            }
        }
        Ending::Silent
    }

    /// Leaves the line, and gives whether the request now has its reply.
    pub async fn finish(self, ending: Ending, desk: &mut Desk) -> bool {
        match (self.waiting.leave(), ending) {
            (Some(Served { reply, effect }), _) => match self.claim.judge_alone(effect, true).await
            {
                Verdict::Send => desk.reply.bytes_mut().extend(reply),
                Verdict::Uncertain => desk.reply.error(CommandError::Uncertain),
                Verdict::Void => return false,
            },
            (None, Ending::Silent) => return false,
            (None, Ending::Failed(error)) => desk.reply.error(error),
            (None, Ending::TimedOut) if self.last_try.is_some() => {
                if let Some(patience) = &mut desk.patience {
                    patience.restated = self.last_try.map(|it| it.to_requests());
                }
                return false;
            }
            (None, Ending::TimedOut) => match self.claim.judge_alone(self.effect, false).await {
                Verdict::Send => desk.reply.null_array(),
                _ => return false,
            },
        }
        desk.patience = None;
        true
    }
}
