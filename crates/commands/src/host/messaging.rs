//! What commands ask of the server about its other connections.

use std::time::Duration;

use quorate_keyspace::Slot;
use quorate_resp::Request;

use crate::{Command, Session, Switchboard};

/// Who sent a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    Transaction,
    Script,
}

/// What `CLIENT PAUSE` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Paused {
    Writes,
    Everything,
}

/// How `CLIENT UNBLOCK` ends a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unblocking {
    Timeout,
    Error,
}

/// What a connection has been doing, for `CLIENT LIST`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub last_command: Option<&'static Command>,
    pub is_blocked: bool,
    pub commands: u64,
    pub rounds: u64,
    pub reads: u64,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    /// Input that is not yet a whole request.
    pub unparsed_bytes: usize,
    /// Output that the socket has not taken, apart from mail.
    pub unsent_bytes: usize,
}

impl Activity {
    #[inline]
    pub fn note_read(&mut self, bytes: usize) {
        self.reads += 1;
        self.received_bytes += bytes as u64;
    }

    #[inline]
    pub fn note_round(&mut self, last_command: Option<&'static Command>, commands: usize) {
        self.last_command = last_command;
        self.commands += commands as u64;
        self.rounds += 1;
    }
}

pub trait Messaging {
    fn switchboard(&self) -> &Switchboard;

    /// Hears that the switchboard may want other notices than before.
    fn refresh_interest(&self);

    /// Whether this node leads the group of `slot`.
    fn serves(&self, slot: Slot) -> bool;

    /// Holds the commands of this node's clients. A pause under way only gets longer or stricter.
    fn pause(&self, paused: Paused, duration: Duration);

    fn unpause(&self);

    /// Ends the wait of a blocked connection, and gives whether there was one.
    fn unblock(&self, id: u64, how: Unblocking) -> bool;

    /// Whether [`Messaging::observe`] must hear of every command of this connection.
    fn is_observing(&self, session: &Session) -> bool;

    /// Hears of a command that has just run, before any other can change what it read. A command
    /// that ran off the event loop is always reported.
    fn observe(
        &self,
        session: &mut Session,
        command: &'static Command,
        request: Request,
        origin: Origin,
        elapsed: Duration,
    );
}
