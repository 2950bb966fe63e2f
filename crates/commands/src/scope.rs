//! Where a script or a transaction runs its commands.
//!
//! All of its writes go into one batch of one group, so a crash keeps all of them or none.

use std::time::Duration;

use quorate_keyspace::{NodeView, Slot};
use quorate_resp::{Reply, Request};

use crate::error::PayloadError;
use crate::{Budget, Command, CommandError, Cost, Deferral, Handler, Host, Origin, Session};

/// What a group has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    pub has_disk: bool,
    /// Whether a full disk still takes writes that add no data.
    pub has_reserve: bool,
    pub has_memory: bool,
}

impl Room {
    pub const AMPLE: Self = Self { has_disk: true, has_reserve: true, has_memory: true };

    /// What two groups both have room for.
    pub fn and(self, other: Self) -> Self {
        Self {
            has_disk: self.has_disk && other.has_disk,
            has_reserve: self.has_reserve && other.has_reserve,
            has_memory: self.has_memory && other.has_memory,
        }
    }

    #[inline]
    pub fn admit(self, command: &Command) -> Result<(), CommandError> {
        match self {
            Self { has_reserve: false, .. } if command.is_write() => Err(CommandError::DiskFull),
            Self { has_disk: false, .. } if command.may_grow() => Err(CommandError::DiskFull),
            Self { has_memory: false, .. } if command.may_grow() => Err(CommandError::OutOfMemory),
            _ => Ok(()),
        }
    }
}

/// Why a [`Scope`] did not run a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// Its keys are not among the scope's slots, or it would write to a second group.
    NotLocal,
    /// Its keys are in several slots or cannot be found, or it cannot run inside another command.
    Failed(CommandError),
}

/// The data and the connection of one script or transaction.
pub struct Scope<'a, 'data> {
    pub data: &'a mut NodeView<'data>,
    pub session: &'a mut Session,
    pub host: &'a dyn Host,
    /// The slot of the request's keys, if it has any.
    pub slot: Option<Slot>,
    /// The caller of [`Scope::call`] checks it, since a script that has written goes on regardless.
    pub room: Room,
    /// Whether nothing done here can commit any more. A long script then stops, and is undone.
    pub is_abandoned: &'a (dyn Fn() -> bool + Sync),
    /// Set to have every change undone. The error is then the whole reply.
    pub undone_by: Option<CommandError>,
    written_group: Option<usize>,
}

impl<'a, 'data> Scope<'a, 'data> {
    pub fn new(
        data: &'a mut NodeView<'data>,
        session: &'a mut Session,
        host: &'a dyn Host,
        slot: Option<Slot>,
    ) -> Self {
        let (room, is_abandoned) = (Room::AMPLE, &|| false);
        Self { data, session, host, slot, room, is_abandoned, undone_by: None, written_group: None }
    }

    /// Runs a request that resolved to `command`, and adds its reply, which may be an error.
    pub(crate) fn call(
        &mut self,
        command: &'static Command,
        request: Request,
        origin: Origin,
        reply: &mut Reply,
    ) -> Result<(), Refusal> {
        let observed_since = self.host.is_observing(self.session).then(|| self.host.now());
        match command.handler {
            Handler::Slot(handler) => {
                let slot = command.slot(request).map_err(Refusal::Failed)?;
                let (group, mut view) = self.data.view(slot).ok_or(Refusal::NotLocal)?;
                if command.is_write() && *self.written_group.get_or_insert(group) != group {
                    return Err(Refusal::NotLocal);
                }
                view.leaves_no_trace = self.session.no_touch;
                handler.run(&mut view, request, reply);
            }
            Handler::Node(handler) => handler.run(self.data, request, reply),
            Handler::Connection(handler) => {
                if let Some(slot) = command.slot_if_any(request).map_err(Refusal::Failed)? {
                    self.data.view(slot).ok_or(Refusal::NotLocal)?;
                }
                handler.run(self.session, self.host, request, reply);
                self.hold_messages();
            }
            Handler::Compound(_) if command.exports_data() => {
                return Err(Refusal::Failed(PayloadError::Nested.into()));
            }
            Handler::Compound(handler) => handler.run(self, request, reply),
            Handler::Registry(_) | Handler::Topic(_) | Handler::Transaction(_) => {
                return Err(Refusal::Failed(CommandError::NotInTransaction));
            }
        }
        self.observe(command, request, origin, observed_since);
        Ok(())
    }

    /// The same for a command that is sure to end soon. Gives false, having changed nothing but
    /// expired data, for any other.
    pub(crate) fn call_if_quick(
        &mut self,
        command: &'static Command,
        request: Request,
        origin: Origin,
        reply: &mut Reply,
    ) -> bool {
        let handler = match command.handler {
            _ if self.session.takes_long(command, request) => return false,
            Handler::Slot(handler) => handler,
            Handler::Connection(_) => return self.call(command, request, origin, reply).is_ok(),
            _ => return false,
        };
        let observed_since = self.host.is_observing(self.session).then(|| self.host.now());
        let found = command.slot(request).ok().and_then(|slot| self.data.view(slot));
        let Some((_, mut view)) = found else { return false };
        if command.cost_of(request) == Cost::Value
            && command.keys(request).any(|key| view.holds_long_value(key))
        {
            return false;
        }
        view.leaves_no_trace = self.session.no_touch;
        match handler.attempt(&mut view, request, Budget::QUICK, reply) {
            Ok(()) => {}
            Err(Deferral::Blocked(wait)) if wait.last_try.is_none() => wait.answer_at_once(reply),
            Err(_) => return false,
        }
        self.observe(command, request, origin, observed_since);
        true
    }

    fn observe(
        &mut self,
        command: &'static Command,
        request: Request,
        origin: Origin,
        since: Option<Duration>,
    ) {
        if let Some(since) = since {
            let elapsed = self.host.now().saturating_sub(since);
            self.host.observe(self.session, command, request, origin, elapsed);
        }
    }

    /// Nobody may hear of a message before the writes around it have committed.
    fn hold_messages(&mut self) {
        let own_group = self.slot.and_then(|slot| Some(self.data.view(slot)?.0));
        let group = self.written_group.or(own_group).unwrap_or(0);
        let messages = std::mem::take(&mut self.session.outgoing).into_iter();
        self.session.outgoing = messages.filter_map(|it| self.data.publish(group, it)).collect();
    }
}
