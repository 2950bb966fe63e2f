//! Gives each request what its kind of handler needs, and hands its reply to the round.

use std::ops::Range;
use std::sync::Arc;

use quorate_cluster::Effect;
use quorate_commands::{
    Budget, Command, CommandError, ConnectionHandler, Deferral, Handler, Messaging, Wait, resolve,
};
use quorate_keyspace::Slot;
use quorate_resp::Request;
use tokio::time::Instant;

use super::blocked::Blocked;
use super::desk::Desk;
use super::round::{MAX_REPLY_BYTES, Round};
use super::seat::{Job, Seat, is_large};
use super::work::Work;
use crate::Server;

/// A run of requests with no wait for a commit between them. It keeps a group while it can.
pub(super) struct Pass<'a> {
    pub server: &'a Arc<Server>,
    pub desk: &'a mut Desk,
    pub round: &'a mut Round,
    pub seat: Option<Seat>,
    /// How long a request may be held for want of a leader.
    pub deadline: Instant,
    /// Whether its requests have run before, in vain. Later ones may have begun a transaction.
    is_repair: bool,
}

/// Why a request has no reply yet.
pub(super) enum Stop {
    /// The requests before it must be settled first, or it has blocked.
    Barrier,
    Refused(CommandError),
}

impl From<CommandError> for Stop {
    fn from(error: CommandError) -> Self {
        Self::Refused(error)
    }
}

impl<'a> Pass<'a> {
    pub fn new(
        server: &'a Arc<Server>,
        desk: &'a mut Desk,
        round: &'a mut Round,
        deadline: Instant,
        is_repair: bool,
    ) -> Self {
        Self { server, desk, round, seat: None, deadline, is_repair }
    }

    pub fn may_go_on(&self) -> bool {
        let session = &self.desk.session;
        self.desk.reply.len() < MAX_REPLY_BYTES
            && !session.closing
            && (self.round.is_empty() || !session.ends_round)
    }

    /// Answers the first of `requests`, and any after it that come cheaply. Gives false if it
    /// answers none.
    #[inline]
    pub async fn execute(&mut self, requests: Range<usize>) -> bool {
        let (first, start) = (requests.start, self.desk.reply.len());
        self.desk.session.ends_round = false;
        match self.dispatch(requests).await {
            Ok(()) => {}
            Err(Stop::Barrier) => return false,
            Err(Stop::Refused(error)) => {
                let is_exec = self.desk.executions.contains_key(&first);
                self.desk.reply.error(if is_exec { error.for_exec() } else { error });
                self.hold(first, start);
            }
        }
        if self.seat.take_if(|seat| seat.is_overdue()).is_some() {
            tokio::task::yield_now().await;
        }
        true
    }

    /// Holds the reply from `start` on, which rests on no data.
    pub fn hold(&mut self, request: usize, start: usize) {
        self.round.hold(request, start..self.desk.reply.len());
    }

    #[inline]
    async fn dispatch(&mut self, requests: Range<usize>) -> Result<(), Stop> {
        let (index, start) = (requests.start, self.desk.reply.len());
        let request = self.desk.input.get(index);
        let command = resolve(request);
        let command = if self.is_repair || self.desk.executions.contains_key(&index) {
            command?
        } else {
            let command = command.and_then(|it| self.desk.session.admit(it).map(|()| it));
            let Some(command) = self.admit(index, command) else {
                self.hold(index, start);
                return Ok(());
            };
            command
        };
        let slot = match command.handler {
            Handler::Slot(_) => Some(self.find(index, move |it| command.slot(it)).await?),
            _ => self.find(index, move |it| command.slot_if_any(it)).await?,
        };
        match (command.handler, slot) {
            (Handler::Slot(_), Some(slot)) => {
                self.run_on_slot(Job { command, slot, request: index }, requests.end).await
            }
            _ => Box::pin(self.dispatch_rare(command, slot, requests)).await,
        }
    }

    async fn dispatch_rare(
        &mut self,
        command: &'static Command,
        slot: Option<Slot>,
        requests: Range<usize>,
    ) -> Result<(), Stop> {
        let (index, start) = (requests.start, self.desk.reply.len());
        let work = Work::of(command, slot, index, self.desk);
        match (command.handler, work, slot) {
            (_, Some(work), _) if !work.needs_every_group() => {
                return self.run_on_group(work, requests.end).await;
            }
            (Handler::Transaction(_), None, Some(slot)) => self.watch(command, slot, index).await?,
            (Handler::Topic(_), ..) => {
                self.round.has_met_topic = self.round.is_empty();
                return Err(Stop::Barrier);
            }
            // The rest see or change more than one claim covers.
            _ if !self.round.claims.is_empty() => return Err(Stop::Barrier),
            (_, Some(work), _) => work.run_on_node(self.server, self.desk, self.deadline).await?,
            (Handler::Connection(handler), ..) => {
                if let Some(slot) = slot.filter(|_| command.is_routed()) {
                    self.reach(slot).await?;
                }
                self.run_on_connection(command, handler, index).await;
            }
            (Handler::Registry(handler), ..) => {
                self.change_registry(command, handler, index).await?
            }
            _ => unreachable!("{command:?} has been run"),
        }
        self.hold(index, start);
        Ok(())
    }

    /// Looks for the slot of a request, off the event loop if that is large.
    #[inline]
    async fn find<T: Send + 'static>(
        &mut self,
        index: usize,
        find: impl FnOnce(Request) -> T + Send + 'static,
    ) -> T {
        let request = self.desk.input.get(index);
        if !is_large(request) {
            return find(request);
        }
        self.seat = None;
        Box::pin(self.desk.work(self.server, true, move |desk| find(desk.input.get(index)))).await
    }

    async fn run_on_connection(
        &mut self,
        command: &'static Command,
        handler: ConnectionHandler,
        index: usize,
    ) {
        let request = self.desk.input.get(index);
        let is_slow = self.desk.session.takes_long(command, request) || is_large(request);
        if command.ends_transaction() {
            self.desk.unwatch();
        }
        let server = self.server.clone();
        let run = move |desk: &mut Desk| {
            let since = desk.begin_observing(&server, is_slow);
            handler.run(&mut desk.session, &*server, desk.input.get(index), &mut desk.reply);
            desk.observe(&server, command, index, since);
        };
        self.desk.work(self.server, is_slow, run).await;
        self.desk.has_changed_session = true;
        self.desk.publish(self.server);
    }

    #[inline]
    pub async fn take_seat_for(&mut self, job: Job) -> Result<Seat, Stop> {
        let seat = self.take_seat(job.slot, job.command.is_write()).await?;
        seat.room.map_or(Ok(()), |room| room.admit(job.command))?;
        Ok(seat)
    }

    /// Runs `job`, then the requests after it and before `end` for as long as they are quick.
    #[inline]
    async fn run_on_slot(&mut self, job: Job, end: usize) -> Result<(), Stop> {
        let mut seat = self.take_seat_for(job).await?;
        let (request, mut start) = (self.desk.input.get(job.request), self.desk.reply.len());
        let mut ran = None;
        if !is_large(request) && !seat.is_slow(job, request) {
            ran = Some(seat.run_observed(job, Budget::QUICK, self.server, self.desk));
        }
        let (effect, deferral) = match ran {
            Some(ran @ (_, None | Some(Deferral::Blocked(_)))) => ran,
            put_off => {
                let deferral = put_off.and_then(|(_, it)| it).unwrap_or(Deferral::TooSlow);
                let ran;
                (ran, seat) = Box::pin(self.run_slowly(job, seat, deferral)).await?;
                ran
            }
        };
        if let Some(Deferral::Blocked(wait)) = deferral {
            return Err(self.block(job, *wait, seat, effect));
        }

        let (round, claim, meters) = (&mut *self.round, seat.claim, &self.server.node.meters);
        let mut hold = |job: Job, effect: Effect, end: usize| {
            meters.count_request(job.slot);
            round.hold_under(claim, job.request, start..end, effect, job.command.is_write());
            start = end;
            end < MAX_REPLY_BYTES
        };
        if hold(job, effect, self.desk.reply.len())
            && job.request + 1 < end
            && self.desk.session.is_plain()
            && !self.server.is_observing(&self.desk.session)
        {
            seat.run_while_quick(self.desk, job.request + 1..end, hold);
        }
        self.seat = Some(seat);
        Ok(())
    }

    /// Runs `job` off the event loop, and lets earlier changes go ahead.
    pub async fn on_worker<T: Send + 'static>(
        &mut self,
        mut seat: Seat,
        job: impl FnOnce(&mut Seat, &Server, &mut Desk) -> T + Send + 'static,
    ) -> (T, Seat) {
        seat.turn.seal();
        let server = self.server.clone();
        let job = move |desk: &mut Desk| (job(&mut seat, &server, desk), seat);
        let (result, seat) = self.desk.work(self.server, true, job).await;
        let (caller, taken_at) = (self.desk.caller(self.server), Instant::now());
        (result, Seat { caller, room: None, taken_at, ..seat })
    }

    /// A command waits only when nothing before it is unsettled, and nothing after it has run.
    #[cold]
    fn block(&mut self, job: Job, wait: Wait, mut seat: Seat, effect: Effect) -> Stop {
        if self.is_repair {
            return CommandError::TryAgain.into();
        }
        if self.round.is_empty() {
            let claim = self.round.claims.swap_remove(seat.claim);
            let blocked = Blocked::new(self.server, self.desk, &mut seat, job, wait, claim, effect);
            self.round.blocked = Some(Box::new(blocked));
        }
        Stop::Barrier
    }
}
