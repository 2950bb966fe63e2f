//! Runs a connection's requests, and holds their replies until they may be sent.
//!
//! A round runs as many commands as it can without waiting, across groups, and then waits once.
//! If a leadership ends meanwhile, each reply is judged alone: sent, replaced by `UNCERTAIN`, or
//! computed again, which may redirect.

use std::ops::Range;
use std::sync::Arc;

use quorate_cluster::{Route, SlotGroup};
use quorate_commands::{CommandError, Handler, resolve};
use quorate_replication::{Outcome, timing};
use tokio::time::{Instant, timeout_at};

use super::claim::{Claim, Ticket, Verdict};
use super::desk::Desk;
use super::node_command::NodeJob;
use super::seat::{Job, Seat, is_large};
use crate::Server;
use crate::host::split_address;

/// A round ends once it holds this much output.
const MAX_REPLY_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Round {
    held: Vec<Held>,
    claims: Vec<Claim>,
}

/// One request's reply.
struct Held {
    request: usize,
    reply: Range<usize>,
    /// With the index of its claim, until it is settled.
    ticket: Option<(usize, Ticket)>,
}

/// Why a command has not run.
enum Stop {
    /// The commands before it must be settled first.
    Barrier,
    Refused(CommandError),
}

impl From<CommandError> for Stop {
    fn from(error: CommandError) -> Self {
        Self::Refused(error)
    }
}

impl Round {
    /// Answers some of `requests`, at least one, and gives the first that is left.
    pub async fn run(
        &mut self,
        server: &Arc<Server>,
        desk: &mut Desk,
        requests: Range<usize>,
        now: Instant,
    ) -> usize {
        let deadline = now + timing::HOLD;
        self.held.clear();
        let mut seat = None;
        let mut next = requests.start;
        while next < requests.end && desk.reply.len() < MAX_REPLY_BYTES && !desk.session.closing {
            let Some(held) = self.execute(server, desk, next, &mut seat, deadline).await else {
                break;
            };
            self.held.push(held);
            if let Some(seat) = seat.as_mut().filter(|_| next + 1 < requests.end) {
                self.run_on_seat(seat, desk, next + 1..requests.end);
            }
            next = requests.start + self.held.len();
        }
        drop(seat);
        if !self.settle().await {
            Box::pin(self.repair(server, desk, deadline)).await;
        }
        self.claims.clear();
        next
    }

    fn run_on_seat(&mut self, seat: &mut Seat, desk: &mut Desk, requests: Range<usize>) {
        let (claim, open_batch, mut start) = (seat.claim, seat.turn.open_batch(), desk.reply.len());
        if start >= MAX_REPLY_BYTES {
            return;
        }
        seat.run_while_quick(desk, requests, |job, effect, end| {
            let ticket = self.claims[claim].add(open_batch, effect, job.command.is_write());
            self.held.push(Held {
                request: job.request,
                reply: start..end,
                ticket: Some((claim, ticket)),
            });
            start = end;
            end < MAX_REPLY_BYTES
        });
    }

    async fn settle(&mut self) -> bool {
        match &mut self.claims[..] {
            [only] => only.settle().await,
            claims => futures::future::join_all(claims.iter_mut().map(Claim::settle))
                .await
                .iter()
                .all(|ok| *ok),
        }
    }

    /// Replaces the replies that may not be sent.
    async fn repair(&mut self, server: &Arc<Server>, desk: &mut Desk, deadline: Instant) {
        let mut void = self.judge(desk, 0..self.held.len());
        while !void.is_empty() {
            let (mut seat, mut done) = (None, 0);
            for &index in &void {
                let request = self.held[index].request;
                let Some(held) = self.execute(server, desk, request, &mut seat, deadline).await
                else {
                    break;
                };
                self.held[index] = held;
                done += 1;
            }
            drop(seat);
            self.settle().await;
            let mut again = self.judge(desk, void.drain(..done));
            if Instant::now() >= deadline {
                again.drain(..).for_each(|index| self.refuse(desk, index, CommandError::TryAgain));
            }
            void.splice(..0, again);
        }

        let ranges: Vec<_> = self.held.iter().map(|held| held.reply.clone()).collect();
        let reorder = move |desk: &mut Desk| {
            let replies = desk.reply.bytes_mut();
            *replies = ranges.into_iter().map(|range| &replies[range]).collect::<Vec<_>>().concat();
        };
        desk.work(server, desk.reply.len() > 4 * MAX_REPLY_BYTES, reorder).await;
    }

    /// Closes the claims, and gives those of `indexes` that should run again.
    fn judge(
        &mut self,
        desk: &mut Desk,
        indexes: impl DoubleEndedIterator<Item = usize>,
    ) -> Vec<usize> {
        let mut void = Vec::new();
        let mut is_uncertain = vec![false; self.claims.len()];
        for index in indexes.rev() {
            let Some((claim, ticket)) = self.held[index].ticket.take() else { continue };
            match self.claims[claim].verdict(ticket) {
                Verdict::Send => {}
                Verdict::Uncertain => {
                    is_uncertain[claim] = true;
                    self.refuse(desk, index, CommandError::Uncertain);
                }
                // Run again, it might see a write that came after it.
                Verdict::Void if is_uncertain[claim] => {
                    self.refuse(desk, index, CommandError::TryAgain)
                }
                Verdict::Void => void.push(index),
            }
        }
        self.claims.clear();
        void.reverse();
        void
    }

    fn refuse(&mut self, desk: &mut Desk, index: usize, error: CommandError) {
        let start = desk.reply.len();
        desk.reply.error(error);
        self.held[index].reply = start..desk.reply.len();
    }

    /// Gives `None`, having done nothing, if earlier commands must be settled first.
    #[inline]
    async fn execute(
        &mut self,
        server: &Arc<Server>,
        desk: &mut Desk,
        request: usize,
        seat: &mut Option<Seat>,
        deadline: Instant,
    ) -> Option<Held> {
        let start = desk.reply.len();
        let ticket = match self.dispatch(server, desk, request, seat, deadline).await {
            Ok(ticket) => ticket,
            Err(Stop::Barrier) => return None,
            Err(Stop::Refused(error)) => {
                desk.reply.error(error);
                None
            }
        };
        Some(Held { request, reply: start..desk.reply.len(), ticket })
    }

    #[inline]
    async fn dispatch(
        &mut self,
        server: &Arc<Server>,
        desk: &mut Desk,
        index: usize,
        seat: &mut Option<Seat>,
        deadline: Instant,
    ) -> Result<Option<(usize, Ticket)>, Stop> {
        let request = desk.input.get(index);
        let command = resolve(request)?;
        if !desk.session.authenticated && !command.allowed_before_auth() {
            return Err(CommandError::NoAuth.into());
        }
        let is_large = is_large(request);
        match command.handler {
            Handler::Slot(_) => {
                let slot = if is_large {
                    *seat = None;
                    desk.work(server, true, move |desk| command.slot(desk.input.get(index))).await?
                } else {
                    command.slot(request)?
                };
                let job = Job { command, slot, request: index };
                if !seat.as_mut().is_some_and(|seat| seat.suits(job)) {
                    *seat = None;
                    *seat = Some(self.take_seat(server, job, deadline).await?);
                }
                Ok(Some(self.run_on_slot(server, desk, job, seat, is_large).await))
            }
            // These two see or change more than one claim covers.
            _ if !self.claims.is_empty() => Err(Stop::Barrier),
            Handler::Compound(_) | Handler::Registry(_) | Handler::Transaction(_) => {
                Err(CommandError::NotInTransaction.into())
            }
            Handler::Node(handler) => {
                let job = NodeJob { command, handler, request: index };
                Box::pin(job.run(server, desk, deadline)).await?;
                Ok(None)
            }
            Handler::Connection(handler) => {
                let host = server.clone();
                let run = move |desk: &mut Desk| {
                    handler.run(&mut desk.session, &*host, desk.input.get(index), &mut desk.reply);
                };
                desk.work(server, is_large, run).await;
                server.clients.update(&desk.session);
                Ok(None)
            }
        }
    }

    #[inline]
    async fn run_on_slot(
        &mut self,
        server: &Server,
        desk: &mut Desk,
        job: Job,
        seat: &mut Option<Seat>,
        is_large: bool,
    ) -> (usize, Ticket) {
        let taken = seat.as_mut().expect("the slot's group is taken");
        let effect = if is_large || taken.is_slow(job, desk.input.get(job.request)) {
            let mut moved = seat.take().expect("the slot's group is taken");
            moved.turn.seal();
            let (effect, moved) =
                desk.work(server, true, move |desk| (moved.run(job, desk), moved)).await;
            *seat = Some(Seat {
                now: server.node.platform.world.now_ms(),
                takes_writes: false,
                ..moved
            });
            effect
        } else {
            taken.run(job, desk)
        };
        let Seat { turn, claim, .. } = seat.as_ref().expect("the slot's group is taken");
        (*claim, self.claims[*claim].add(turn.open_batch(), effect, job.command.is_write()))
    }

    /// Takes the group that serves `slot` here, holding the request while no leader is known.
    async fn take_seat(
        &mut self,
        server: &Server,
        Job { command, slot, .. }: Job,
        deadline: Instant,
    ) -> Result<Seat, Stop> {
        let node = &server.node;
        let mut news = None;
        loop {
            let taken = match node.route(slot) {
                Route::Here(replica) => replica.turn().await.map(|turn| (replica, turn)),
                Route::Unknown => None,
                Route::Elsewhere(address) => {
                    let (host, port) = split_address(&address);
                    return Err(CommandError::Moved { slot, host, port }.into());
                }
            };
            let taken = taken.and_then(|(replica, mut turn)| {
                turn.machine::<SlotGroup>()
                    .keyspace()
                    .owned()
                    .contains(slot)
                    .then_some((replica, turn))
            });
            let Some((replica, turn)) = taken else {
                if !self.claims.is_empty() {
                    return Err(Stop::Barrier);
                }
                match &mut news {
                    // Looks once more, now that no news can be missed.
                    None => news = Some(node.news()),
                    Some(news) => {
                        _ = timeout_at(deadline, news.changed())
                            .await
                            .or(Err(CommandError::ClusterDown))?
                    }
                }
                continue;
            };

            let known =
                self.claims.iter().position(|claim| claim.replica.group() == replica.group());
            if known.is_some_and(|known| {
                !Arc::ptr_eq(&self.claims[known].leadership, turn.leadership())
            }) {
                return Err(Stop::Barrier);
            }
            if command.is_write() {
                if !node.has_room(replica) {
                    return Err(CommandError::DiskFull.into());
                }
                if let Some(batch) = turn.leadership().backlog() {
                    if !self.claims.is_empty() {
                        return Err(Stop::Barrier);
                    }
                    let leadership = turn.leadership().clone();
                    drop(turn);
                    if leadership.settle(batch).await.outcome(batch) == Outcome::Unknown {
                        return Err(CommandError::TryAgain.into());
                    }
                    continue;
                }
            }
            let claim = known.unwrap_or_else(|| {
                self.claims.push(Claim::new(replica, &turn));
                self.claims.len() - 1
            });
            return Ok(Seat {
                turn,
                claim,
                now: node.platform.world.now_ms(),
                takes_writes: command.is_write(),
            });
        }
    }
}
