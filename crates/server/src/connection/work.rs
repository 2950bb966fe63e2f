//! Runs what takes whole groups: a script, a transaction, or a command on all of a node's keys.
//!
//! It begins on the event loop, and moves to a worker as soon as it may be slow. A script always may.

use std::sync::Arc;
use std::time::Duration;

use quorate_cluster::{Caller, Effect, Groups, SlotGroup};
use quorate_commands::{Command, CommandError, Cost, Cursor, Handler, Room, Scope, resolve};
use quorate_keyspace::Slot;
use quorate_replication::{Outcome, Replica, Turn};
use tokio::time::Instant;

use super::desk::Desk;
use super::pass::{Pass, Stop};
use super::round::MAX_REPLY_BYTES;
use super::seat::{Seat, is_large};
use super::transaction::Execution;
use crate::Server;

/// The most scripts of a pipeline that one trip to a worker runs.
const MAX_SCRIPTS_AT_ONCE: usize = 64;
/// More watches than this are checked on a worker.
const QUICK_WATCHES: usize = 1024;

#[derive(Clone)]
pub(super) struct Work {
    pub command: &'static Command,
    pub slot: Option<Slot>,
    request: usize,
    /// For `EXEC`.
    execution: Option<Arc<Execution>>,
}

impl Work {
    /// Gives `None` for any other kind of request.
    pub fn of(
        command: &'static Command,
        slot: Option<Slot>,
        request: usize,
        desk: &Desk,
    ) -> Option<Self> {
        let execution = desk.executions.get(&request).cloned();
        let slot = execution.as_ref().map_or(slot, |execution| execution.transaction.slot());
        (execution.is_some() || matches!(command.handler, Handler::Node(_) | Handler::Compound(_)))
            .then_some(Self { command, slot, request, execution })
    }

    pub fn needs_every_group(&self) -> bool {
        self.slot.is_none()
            || self.execution.as_ref().is_some_and(|it| it.transaction.needs_every_group())
    }

    pub fn may_write(&self) -> bool {
        self.execution.as_ref().map_or(self.command.may_write(), |it| it.transaction.may_write())
    }

    pub fn fits(&self, room: Room) -> Result<(), CommandError> {
        self.execution.as_ref().map_or(room.admit(self.command), |it| it.transaction.fits(room))
    }

    /// The request at `index`, if it is a small script on the group of `turn`.
    fn next_script(index: usize, desk: &Desk, turn: &mut Turn) -> Option<Self> {
        let request = desk.input.get(index);
        let is_script =
            |it: &&Command| matches!(it.handler, Handler::Compound(_)) && !it.exports_data();
        let command = resolve(request).ok().filter(is_script).filter(|_| !is_large(request))?;
        let slot = command.slot_if_any(request).ok()??;
        let is_here = turn.machine::<SlotGroup>().keyspace().owned().contains(slot);
        is_here.then_some(Self { command, slot: Some(slot), request: index, execution: None })
    }
}

/// Work that holds its groups.
pub(super) struct Running {
    work: Work,
    server: Arc<Server>,
    replicas: Vec<Replica>,
    groups: Groups,
    room: Room,
    caller: Caller,
    reply_start: usize,
    observed_since: Option<Duration>,
    cursor: Option<Cursor>,
    is_done: bool,
    undone_by: Option<CommandError>,
}

impl Running {
    pub fn begin(
        work: Work,
        server: &Arc<Server>,
        desk: &Desk,
        replicas: Vec<Replica>,
        turns: Vec<Turn>,
        room: Room,
    ) -> Self {
        Self {
            work,
            server: server.clone(),
            replicas,
            groups: Groups::begin(turns),
            room,
            caller: desk.caller(server),
            reply_start: desk.reply.len(),
            observed_since: desk.begin_observing(server, false),
            cursor: None,
            is_done: false,
            undone_by: None,
        }
    }

    /// Gives whether it is done, which it always is unless it must be quick.
    pub fn advance(&mut self, desk: &mut Desk, must_be_quick: bool) -> bool {
        let Work { command, slot, request, execution } = &self.work;
        let is_slow = match execution {
            Some(execution) => execution.watches.len() > QUICK_WATCHES,
            None => {
                command.cost == Cost::Unbounded || matches!(command.handler, Handler::Compound(_))
            }
        };
        if self.is_done || (must_be_quick && is_slow) {
            return self.is_done;
        }
        let Desk { input, reply, session, .. } = desk;
        if let Some(execution) = execution.as_ref().filter(|_| self.cursor.is_none())
            && !execution.watches.hold(&mut self.groups, self.caller.now)
        {
            reply.null_array();
            self.is_done = true;
            return true;
        }

        let leaderships: Vec<_> = self.groups.leaderships().cloned().collect();
        let is_abandoned = || leaderships.iter().any(|leadership| leadership.is_deposed());
        let mut data = self.groups.view(self.caller.now);
        let mut scope = Scope::new(&mut data, session, &*self.server, *slot);
        (scope.room, scope.is_abandoned) = (self.room, &is_abandoned);
        self.is_done = true;
        match (execution, command.handler) {
            (Some(execution), _) => {
                let transaction = &execution.transaction;
                self.is_done = transaction.run(&mut scope, &mut self.cursor, must_be_quick, reply);
            }
            (_, Handler::Compound(handler)) => handler.run(&mut scope, input.get(*request), reply),
            (_, Handler::Node(handler)) => handler.run(scope.data, input.get(*request), reply),
            _ => unreachable!("{command:?} takes no whole group"),
        }
        self.undone_by = scope.undone_by;
        self.is_done
    }

    /// Runs what is left, and gives back each group with the effect on it. Gives none if the work
    /// was undone.
    pub fn complete(mut self, desk: &mut Desk) -> Vec<(Turn, Effect)> {
        if !self.is_done {
            self.observed_since = self.observed_since.or(desk.begin_observing(&self.server, true));
            self.advance(desk, false);
        }
        desk.observe(&self.server, self.work.command, self.work.request, self.observed_since);
        let Some(error) = self.undone_by else {
            desk.publish(&self.server);
            return self.groups.finish(self.caller);
        };
        desk.reply.bytes_mut().truncate(self.reply_start);
        desk.reply.error(error);
        self.groups.undo(&self.replicas);
        Vec::new()
    }
}

impl Pass<'_> {
    /// Runs work on the group of its slot. A script takes along those after it and before `end`.
    pub async fn run_on_group(&mut self, work: Work, end: usize) -> Result<(), Stop> {
        let slot = work.slot.expect("it needs only one group");
        let mut seat = self.take_seat(slot, work.may_write()).await?;
        let (claim, room) = (seat.claim, seat.room.unwrap_or(Room::AMPLE));
        let replica = self.round.claims[claim].replica.clone();
        if work.execution.as_ref().is_some_and(|it| !it.watches.are_all_in(replica.group(), slot)) {
            return Err(CommandError::CrossSlot.into());
        }
        work.fits(room)?;
        if work.command.exports_data() && !commit_all(&replica, &mut seat.turn).await {
            return Err(CommandError::TryAgain.into());
        }

        let (server, mut start, has_room) =
            (self.server.clone(), self.desk.reply.len(), seat.room.is_some());
        let is_script = work.execution.is_none();
        let mut later =
            (work.request + 1..end).take(if is_script { MAX_SCRIPTS_AT_ONCE } else { 0 });
        let begin = move |work: Work, turn, desk: &Desk| {
            work.slot.inspect(|slot| server.node.meters.count_request(*slot));
            Running::begin(work, &server, desk, vec![replica.clone()], vec![turn], room)
        };
        let mut running = begin(work, seat.turn, self.desk);
        let is_done = running.advance(self.desk, true);
        let complete = move |desk: &mut Desk| {
            let mut ran = Vec::new();
            loop {
                let (request, may_write) = (running.work.request, running.work.may_write());
                let (mut turn, effect) = running.complete(desk).pop().unzip();
                ran.push((request, effect, may_write, desk.reply.len()));
                let next = later.next().filter(|_| desk.reply.len() < MAX_REPLY_BYTES);
                let next = next.and_then(|index| Work::next_script(index, desk, turn.as_mut()?));
                match (next.filter(|work| has_room || !work.may_write()), turn) {
                    (Some(work), Some(turn)) => running = begin(work, turn, desk),
                    (_, turn) => return (ran, turn),
                }
            }
        };
        let (ran, turn) = self.desk.work(self.server, !is_done, complete).await;

        for (request, effect, may_write, end) in ran {
            match effect {
                Some(effect) => {
                    self.round.hold_under(claim, request, start..end, effect, may_write)
                }
                None => self.round.hold(request, start..end),
            }
            start = end;
        }
        let (room, taken_at) =
            if is_done { (seat.room, seat.taken_at) } else { (None, Instant::now()) };
        let caller = self.desk.caller(self.server);
        self.seat = turn.map(|turn| Seat { turn, claim, caller, room, taken_at });
        Ok(())
    }
}

/// Gives whether all that `turn` holds has committed, and is the latest.
async fn commit_all(replica: &Replica, turn: &mut Turn) -> bool {
    turn.seal();
    let (leadership, batch) = (turn.leadership().clone(), turn.latest_batch());
    leadership.settle(batch).await.outcome(batch) == Outcome::Committed
        && replica.still_leads(&leadership).await
}
