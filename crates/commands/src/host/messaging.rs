//! What commands ask of the server about its other connections.

use std::time::Duration;

use quorate_resp::Request;

use crate::{Command, Session};

/// Who sent a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Client,
    Transaction,
    Script,
}

pub trait Messaging {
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
