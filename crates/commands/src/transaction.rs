//! A connection's state between `MULTI` and `EXEC`, and the running of what it has queued.

use quorate_keyspace::Slot;
use quorate_resp::{MAX_REPLY_BYTES, Reply, Request, Requests};

use crate::error::TransactionError;
use crate::scope::Refusal;
use crate::table::Flag;
use crate::{Command, CommandError, Handler, Origin, Room, Scope, Session};

/// The most that one transaction queues.
pub const MAX_QUEUED_BYTES: usize = 1 << 30;
pub const MAX_WATCHED_KEYS: usize = 100_000;
/// A transaction past any of these sizes is not begun, or not continued, where it must be quick.
const QUICK_COMMANDS: usize = 64;
const QUICK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStep {
    Begin,
    Execute,
    Discard,
    Watch,
    Unwatch,
}

/// A connection's transaction, once it has begun one.
#[derive(Default)]
pub struct Queue(Option<Transaction>);

/// What a [`Queue`] makes of a request.
pub enum Admission {
    /// The request is answered.
    Answered,
    /// It is answered, and ends the connection's watches.
    Unwatch,
    /// The caller runs it. If it is `WATCH`, the caller also answers it.
    Run(&'static Command),
    /// It is `EXEC`, which uses up the connection's watches.
    Execute(&'static Command, Transaction),
}

/// The commands between `MULTI` and `EXEC`.
#[derive(Default)]
pub struct Transaction {
    commands: Vec<&'static Command>,
    requests: Requests,
    bytes: usize,
    slot: Option<Slot>,
    crosses_slots: bool,
    /// Whether a request was refused, so that none may run.
    is_spoiled: bool,
}

impl Queue {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    pub fn capacity_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |transaction| transaction.requests.capacity_bytes())
    }

    /// Takes each of a connection's requests once, with what it resolved to. `check` refuses a
    /// command that could not run here, given its slot.
    pub fn admit(
        &mut self,
        session: &mut Session,
        request: Request,
        command: Result<&'static Command, CommandError>,
        check: impl FnOnce(&Command, Option<Slot>) -> Result<(), CommandError>,
        reply: &mut Reply,
    ) -> Admission {
        let admission = match command {
            Ok(command) => self.take(command, request, check, reply),
            Err(error) if request.get(0).eq_ignore_ascii_case(b"exec") => {
                self.end(Err(error.for_exec()), reply)
            }
            Err(error) => self.spoil(error, reply),
        };
        session.queued = self.0.as_ref().map(|transaction| transaction.commands.len());
        admission
    }

    fn take(
        &mut self,
        command: &'static Command,
        request: Request,
        check: impl FnOnce(&Command, Option<Slot>) -> Result<(), CommandError>,
        reply: &mut Reply,
    ) -> Admission {
        use TransactionStep::*;
        let step = if let Handler::Transaction(step) = command.handler { Some(step) } else { None };
        match (step, &mut self.0) {
            (Some(Begin), None) => {
                self.0 = Some(Transaction::default());
                reply.ok();
            }
            (Some(Begin), Some(_)) => reply.error(TransactionError::Nested),
            (Some(Watch), Some(_)) => {
                match command.slot(request).and_then(|it| check(command, Some(it))) {
                    Ok(()) => reply.error(TransactionError::LateWatch),
                    Err(error) => return self.spoil(error, reply),
                }
            }
            (Some(Execute), None) => reply.error(TransactionError::NotBegun("EXEC")),
            (Some(Discard), None) => reply.error(TransactionError::NotBegun("DISCARD")),
            (Some(Discard), Some(_)) | (Some(Unwatch), None) => return self.end(Ok(()), reply),
            (Some(Execute), Some(transaction)) => {
                let error = match std::mem::take(transaction) {
                    Transaction { crosses_slots: true, .. } => CommandError::CrossSlot,
                    Transaction { is_spoiled: true, .. } => TransactionError::Spoiled.into(),
                    transaction => {
                        self.0 = None;
                        return Admission::Execute(command, transaction);
                    }
                };
                return self.end(Err(error), reply);
            }
            (_, None) => return Admission::Run(command),
            _ if command.ends_transaction() => {
                self.0 = None;
                return Admission::Run(command);
            }
            (_, Some(transaction)) => match transaction.queue(command, request, check) {
                Ok(()) => reply.simple("QUEUED"),
                Err(error) => return self.spoil(error, reply),
            },
        }
        Admission::Answered
    }

    fn end(&mut self, answer: Result<(), CommandError>, reply: &mut Reply) -> Admission {
        self.0 = None;
        match answer {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(error),
        }
        Admission::Unwatch
    }

    fn spoil(&mut self, error: CommandError, reply: &mut Reply) -> Admission {
        if let Some(transaction) = &mut self.0 {
            transaction.is_spoiled = true;
        }
        reply.error(error);
        Admission::Answered
    }
}

impl Command {
    /// Whether it runs even after `MULTI`, and ends the transaction and the watches.
    pub fn ends_transaction(&self) -> bool {
        matches!(self.name, "reset" | "quit")
    }
}

impl Transaction {
    fn queue(
        &mut self,
        command: &'static Command,
        request: Request,
        check: impl FnOnce(&Command, Option<Slot>) -> Result<(), CommandError>,
    ) -> Result<(), CommandError> {
        if command.has(Flag::NoMulti) || matches!(command.handler, Handler::Registry(_)) {
            return Err(CommandError::NotInTransaction);
        }
        let slot = command.slot_if_any(request)?;
        check(command, slot)?;
        if self.bytes + request.byte_len() > MAX_QUEUED_BYTES {
            return Err(TransactionError::TooLarge.into());
        }
        // Like Redis, it stores nothing more once it is bound to fail.
        if !self.is_spoiled {
            self.crosses_slots |= slot.is_some_and(|slot| *self.slot.get_or_insert(slot) != slot);
            self.bytes += request.byte_len();
            self.commands.push(command);
            self.requests.push(request.iter());
        }
        Ok(())
    }

    /// The slot of its keys, if it has any.
    pub fn slot(&self) -> Option<Slot> {
        self.slot
    }

    /// Whether it needs more than the group of its slot.
    pub fn needs_every_group(&self) -> bool {
        self.commands.iter().any(|command| matches!(command.handler, Handler::Node(_)))
    }

    pub fn may_write(&self) -> bool {
        self.commands.iter().any(|command| command.may_write())
    }

    pub fn fits(&self, room: Room) -> Result<(), CommandError> {
        self.commands.iter().try_for_each(|command| room.admit(command))
    }

    /// Runs its commands from where `cursor` stands, and gives whether they are done. Where it must
    /// be quick it may stop early, and the same cursor then goes on elsewhere.
    pub fn run(
        &self,
        scope: &mut Scope,
        cursor: &mut Option<Cursor>,
        must_be_quick: bool,
        reply: &mut Reply,
    ) -> bool {
        if must_be_quick && (self.commands.len() > QUICK_COMMANDS || self.bytes > QUICK_BYTES) {
            return false;
        }
        let cursor = cursor.get_or_insert_with(|| {
            reply.array(self.commands.len());
            Cursor { next: 0, reply_start: reply.len() }
        });
        scope.session.queued = Some(self.commands.len());
        while let Some(&command) =
            self.commands.get(cursor.next).filter(|_| scope.undone_by.is_none())
        {
            let (request, start) = (self.requests.get(cursor.next), reply.len());
            if matches!(command.handler, Handler::Transaction(_)) {
                reply.ok();
            } else if !must_be_quick {
                match scope.call(command, request, Origin::Transaction, reply) {
                    Ok(()) => {}
                    Err(Refusal::NotLocal) => reply.error(CommandError::CrossSlot),
                    Err(Refusal::Failed(error)) => reply.error(error),
                }
            } else if start - cursor.reply_start > QUICK_BYTES
                || !scope.call_if_quick(command, request, Origin::Transaction, reply)
            {
                return false;
            }
            // Every command runs, even when there is no room left for long replies.
            if reply.len() - cursor.reply_start > MAX_REPLY_BYTES && reply.len() - start > 128 {
                reply.bytes_mut().truncate(start);
                reply.error(CommandError::ReplyTooLarge);
            }
            cursor.next += 1;
        }
        scope.session.queued = None;
        true
    }
}

/// How far a transaction has run.
#[derive(Clone, Copy)]
pub struct Cursor {
    next: usize,
    reply_start: usize,
}
