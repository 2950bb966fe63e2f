//! A connection's watches, and the way of its requests through `MULTI` to `EXEC`.

use std::collections::HashMap;
use std::sync::Arc;

use quorate_cluster::{Groups, SlotGroup, Watch};
use quorate_commands::{
    Admission, Command, CommandError, Handler, MAX_WATCHED_KEYS, Transaction, TransactionError,
};
use quorate_keyspace::{Slot, UnixMillis};
use quorate_replication::Leadership;
use quorate_storage::GroupId;

use super::desk::Desk;
use super::pass::{Pass, Stop};
use super::route::check_route;
use super::seat::{Seat, is_large};
use crate::Server;

/// About what one watch takes beyond its key.
const WATCH_BYTES: usize = 160;

#[derive(Default)]
pub(super) struct Watches {
    by_key: HashMap<Arc<[u8]>, Watched>,
    bytes: usize,
}

struct Watched {
    watch: Watch,
    slot: Slot,
    epoch: u64,
    group: GroupId,
    leadership: Arc<Leadership>,
    existed: bool,
}

/// A transaction that `EXEC` has closed.
pub(super) struct Execution {
    pub transaction: Transaction,
    pub watches: Watches,
}

impl Watches {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether they may guard a transaction on `slot`, which is now in `group`.
    pub fn are_all_in(&self, group: GroupId, slot: Slot) -> bool {
        self.by_key.values().all(|watched| watched.group == group || watched.slot == slot)
    }

    /// Whether each key is as it was, under the leadership and epoch that it was watched under.
    pub fn hold(&self, groups: &mut Groups, now: UnixMillis) -> bool {
        if self.by_key.is_empty() {
            return true;
        }
        let is_current = |watched: &Watched| {
            groups.leaderships().any(|leadership| Arc::ptr_eq(leadership, &watched.leadership))
                && !watched.watch.has_seen_change()
        };
        if !self.by_key.values().all(is_current) {
            return false;
        }
        let mut data = groups.view(now);
        self.by_key.iter().all(|(key, watched)| {
            data.view(watched.slot).is_some_and(|(_, mut view)| {
                view.epoch() == watched.epoch && view.get(key).is_some() == watched.existed
            })
        })
    }
}

impl Desk {
    pub fn unwatch(&mut self) -> Watches {
        self.session.watched_keys = 0;
        std::mem::take(&mut self.watches)
    }
}

impl Pass<'_> {
    /// Gives the command to run now, unless the request is answered by being queued or refused.
    #[inline]
    pub fn admit(
        &mut self,
        index: usize,
        command: Result<&'static Command, CommandError>,
    ) -> Option<&'static Command> {
        let is_step = |command: &Command| matches!(command.handler, Handler::Transaction(_));
        match command {
            Ok(command) if !self.desk.queue.is_open() && !is_step(command) => Some(command),
            _ => self.queue(index, command),
        }
    }

    fn queue(
        &mut self,
        index: usize,
        command: Result<&'static Command, CommandError>,
    ) -> Option<&'static Command> {
        let (server, desk) = (self.server, &mut *self.desk);
        let check =
            |_: &Command, slot: Option<Slot>| slot.map_or(Ok(()), |it| check_route(server, it));
        let (request, resolved) = (desk.input.get(index), command.as_ref().ok().copied());
        let since = desk.begin_observing(server, false);
        desk.has_changed_session = true;
        match desk.queue.admit(&mut desk.session, request, command, check, &mut desk.reply) {
            Admission::Run(command) => return Some(command),
            Admission::Execute(command, transaction) => {
                let watches = desk.unwatch();
                desk.executions.insert(index, Arc::new(Execution { transaction, watches }));
                return Some(command);
            }
            Admission::Unwatch => drop(desk.unwatch()),
            Admission::Answered => {}
        }
        if let Some(step) = resolved.filter(|it| matches!(it.handler, Handler::Transaction(_))) {
            desk.observe(server, step, index, since);
        }
        None
    }

    /// Its reply shows no data, so it waits for no commit: a watch fails if its leadership does.
    pub async fn watch(
        &mut self,
        command: &'static Command,
        slot: Slot,
        index: usize,
    ) -> Result<(), Stop> {
        let request = self.desk.input.get(index);
        if self.desk.watches.len() + request.len() - 1 > MAX_WATCHED_KEYS {
            return Err(CommandError::from(TransactionError::TooManyWatches).into());
        }
        let is_large = is_large(request);
        let mut seat = self.take_seat(slot, false).await?;
        let group = self.round.claims[seat.claim].replica.group();
        let add = move |seat: &mut Seat, server: &Server, desk: &mut Desk| {
            let since = desk.begin_observing(server, false);
            for key in command.keys(desk.input.get(index)) {
                if desk.watches.by_key.contains_key(key) {
                    continue;
                }
                let (open_batch, leadership) =
                    (seat.turn.open_batch(), seat.turn.leadership().clone());
                let (machine, mut existed) = (seat.turn.machine::<SlotGroup>(), false);
                machine
                    .run(open_batch, slot, seat.caller, |view| existed = view.get(key).is_some());
                let (watch, epoch) = (machine.watch(key), machine.keyspace().tenure(slot).epoch);
                desk.watches.bytes += key.len() + WATCH_BYTES;
                let key = watch.key().clone();
                desk.watches
                    .by_key
                    .insert(key, Watched { watch, slot, epoch, group, leadership, existed });
            }
            desk.session.watched_keys = desk.watches.len();
            desk.reply.ok();
            desk.observe(server, command, index, since);
        };
        if is_large {
            ((), seat) = self.on_worker(seat, add).await;
        } else {
            add(&mut seat, self.server, self.desk);
        }
        self.seat = Some(seat);
        Ok(())
    }
}
