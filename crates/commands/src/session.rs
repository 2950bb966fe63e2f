//! What one connection has said about itself.

use quorate_keyspace::Message;
use quorate_resp::Protocol;

use crate::{Command, CommandError};

/// The longest name, library name or library version.
pub(crate) const MAX_LABEL_BYTES: usize = 4096;

/// One connection's state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub id: u64,
    pub authenticated: bool,
    /// Set by `QUIT`: send the replies so far, then close.
    pub closing: bool,
    /// The protocol of the connection's `Reply`, kept here too for `CLIENT LIST`.
    pub protocol: Protocol,
    /// Empty until the client gives one, as are the two below.
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    /// What its last command has published. The server takes and sends these.
    pub outgoing: Vec<Message>,
    /// How many commands are queued, between `MULTI` and `EXEC`.
    pub queued: Option<usize>,
    pub watched_keys: usize,
    /// Set by a command after which the round must end. The server clears it.
    pub ends_round: bool,
}

impl Session {
    pub fn new(id: u64, authenticated: bool) -> Self {
        Self {
            id,
            authenticated,
            closing: false,
            protocol: Protocol::Resp2,
            name: String::new(),
            library_name: String::new(),
            library_version: String::new(),
            outgoing: Vec::new(),
            queued: None,
            watched_keys: 0,
            ends_round: false,
        }
    }

    /// Whether commands on slots may run with no call of [`Session::admit`].
    pub fn is_plain(&self) -> bool {
        self.authenticated
    }

    /// Checks that the connection may run or queue `command` now.
    pub fn admit(&mut self, command: &Command) -> Result<(), CommandError> {
        if !self.authenticated && !command.allowed_before_auth() {
            return Err(CommandError::NoAuth);
        }
        Ok(())
    }
}
