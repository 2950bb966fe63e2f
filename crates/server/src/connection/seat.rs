//! Runs commands on a group that a round has taken.

use std::ops::Range;
use std::time::Duration;

use quorate_cluster::{Caller, Effect, SlotGroup};
use quorate_commands::{Budget, Command, Cost, Deferral, Handler, Room, resolve};
use quorate_keyspace::{Keyspace, Slot};
use quorate_replication::{BatchNumber, Turn};
use quorate_resp::{Reply, Request};
use tokio::time::Instant;

use super::desk::Desk;
use crate::Server;

/// A connection that has kept the event loop for this long lets others run.
const MAX_SITTING: Duration = Duration::from_millis(2);
/// A request past either size runs off the event loop.
const LARGE_REQUEST_BYTES: usize = 1 << 20;
const LARGE_REQUEST_ARGUMENTS: usize = 1024;
/// The keys of this many commands are fetched into the processor's cache together.
const LOOK_AHEAD: usize = 16;

pub(super) fn is_large(request: Request) -> bool {
    request.byte_len() > LARGE_REQUEST_BYTES || request.len() > LARGE_REQUEST_ARGUMENTS
}

pub(super) struct Seat {
    pub turn: Turn,
    /// The index of the round's claim on this group.
    pub claim: usize,
    pub caller: Caller,
    /// What the group was found to have room for, if it was taken for writes.
    pub room: Option<Room>,
    pub taken_at: Instant,
}

/// A request for a command with a [`Handler::Slot`].
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub command: &'static Command,
    pub slot: Slot,
    pub request: usize,
}

impl Seat {
    pub fn suits(&mut self, slot: Slot, may_write: bool) -> bool {
        self.turn.machine::<SlotGroup>().keyspace().owned().contains(slot)
            && (self.room.is_some() || !may_write)
    }

    pub fn is_overdue(&self) -> bool {
        self.taken_at.elapsed() >= MAX_SITTING
    }

    pub fn is_slow(&mut self, job: Job, request: Request) -> bool {
        job.is_slow(self.turn.machine::<SlotGroup>().keyspace(), request)
    }

    pub fn run_observed(
        &mut self,
        job: Job,
        budget: Budget,
        server: &Server,
        desk: &mut Desk,
    ) -> (Effect, Option<Deferral>) {
        let since = desk.begin_observing(server, budget != Budget::QUICK);
        let restated = desk.patience.as_ref().and_then(|patience| patience.request(job.request));
        let (open_batch, request) =
            (self.turn.open_batch(), restated.unwrap_or(desk.input.get(job.request)));
        let (effect, deferral) =
            job.run(self.turn.machine(), open_batch, self.caller, budget, request, &mut desk.reply);
        let since = since.filter(|_| matches!(deferral, None | Some(Deferral::Blocked(_))));
        desk.observe(server, job.command, job.request, since);
        (effect, deferral)
    }

    /// The path of a pipeline: runs `requests` for as long as they need nothing but this group,
    /// and `ran`, which hears of each and of the output's new length, asks for more.
    pub fn run_while_quick(
        &mut self,
        desk: &mut Desk,
        mut requests: Range<usize>,
        mut ran: impl FnMut(Job, Effect, usize) -> bool,
    ) {
        let (open_batch, group) = (self.turn.open_batch(), self.turn.machine::<SlotGroup>());
        let Desk { input, reply, .. } = desk;
        loop {
            let mut jobs = [None; LOOK_AHEAD];
            for (place, index) in jobs.iter_mut().zip(&mut requests) {
                *place = Job::plan(input.get(index), index)
                    .filter(|job| job.suits(group.keyspace(), self.room));
                if place.is_none() {
                    break;
                }
            }
            let planned = jobs.iter().map_while(|job| *job);
            // Nearly every command has a key first, and a wrong guess costs only time.
            group
                .keyspace()
                .prefetch(planned.clone().map(|job| (job.slot, input.get(job.request).get(1))));
            for job in planned {
                let request = input.get(job.request);
                if job.is_slow(group.keyspace(), request) {
                    return;
                }
                let (effect, deferral) =
                    job.run(group, open_batch, self.caller, Budget::QUICK, request, reply);
                if deferral.is_some() || !ran(job, effect, reply.len()) {
                    return;
                }
            }
            if jobs[LOOK_AHEAD - 1].is_none() || self.taken_at.elapsed() >= MAX_SITTING {
                return;
            }
        }
    }
}

impl Job {
    /// Gives `None` for anything but a small, well-formed request on one slot.
    #[inline(always)]
    fn plan(request: Request, index: usize) -> Option<Self> {
        let command = resolve(request).ok()?;
        if !matches!(command.handler, Handler::Slot(_)) || is_large(request) {
            return None;
        }
        Some(Self { command, slot: command.slot(request).ok()?, request: index })
    }

    #[inline]
    fn suits(self, keyspace: &Keyspace, room: Option<Room>) -> bool {
        let fits = |room: Room| room == Room::AMPLE || room.admit(self.command).is_ok();
        keyspace.owned().contains(self.slot) && (!self.command.is_write() || room.is_some_and(fits))
    }

    #[inline]
    fn is_slow(self, keyspace: &Keyspace, request: Request) -> bool {
        let reads_large_value = || {
            self.command.cost_of(request) == Cost::Value
                && self.command.keys(request).any(|key| keyspace.holds_long_value(self.slot, key))
        };
        self.command.cost == Cost::Unbounded || (keyspace.has_long_values() && reads_large_value())
    }

    #[inline(always)]
    fn run(
        self,
        group: &mut SlotGroup,
        open_batch: BatchNumber,
        caller: Caller,
        budget: Budget,
        request: Request,
        reply: &mut Reply,
    ) -> (Effect, Option<Deferral>) {
        let Handler::Slot(handler) = &self.command.handler else {
            unreachable!("a job is on a slot")
        };
        let mut deferral = None;
        let effect = group.run(open_batch, self.slot, caller, |view| {
            deferral = handler.attempt(view, request, budget, reply).err();
        });
        (effect, deferral)
    }
}
