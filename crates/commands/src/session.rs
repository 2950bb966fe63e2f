//! What one connection has said about itself, and what that lets it do.

use std::sync::Arc;

use quorate_keyspace::Message;
use quorate_resp::{Protocol, Request};

use crate::error::ClientError;
use crate::switchboard::{Tracking, TrackingMode};
use crate::table::Flag;
use crate::{Command, CommandError, Cost, Handler, Mailbox};

/// The longest name, library name or library version.
pub(crate) const MAX_LABEL_BYTES: usize = 4096;
/// A round ends after this many small steps of publishing.
const MAX_ROUND_WORK: usize = 4096;
/// Ending more subscriptions than this at once is left to a worker.
const MANY_SUBSCRIPTIONS: usize = 1024;

/// One connection's state.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub id: u64,
    /// The client's end of the connection.
    pub address: Arc<str>,
    pub authenticated: bool,
    /// Set by `QUIT`: send the replies so far, then close.
    pub closing: bool,
    /// Empty until the client gives one, as are the two below.
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    /// What its last command has published. The server takes and sends these.
    pub outgoing: Vec<Message>,
    /// How many commands are queued, from `MULTI` until `EXEC` has run them.
    pub queued: Option<usize>,
    pub watched_keys: usize,
    /// Set by a command after which the round must end. The server clears it.
    pub ends_round: bool,
    /// What its messages have cost, in small steps, since the server last cleared this.
    pub publishing_work: usize,
    pub mailbox: Arc<Mailbox>,
    /// Whether its reads leave keys' recency and frequency as they are.
    pub no_touch: bool,
    /// Whether it is the last to be closed when the node has too much unread mail.
    pub no_evict: bool,
    pub is_monitor: bool,
    pub(crate) is_readonly: bool,
    pub(crate) replies: Replies,
    /// Whether the replies of the round under way will be dropped.
    pub(crate) is_muted: bool,
    pub(crate) tracking: Option<Arc<Tracking>>,
    /// What `CLIENT CACHING` said of the next command.
    pub(crate) caching: Option<bool>,
    has_queued_write: bool,
}

/// The modes of `CLIENT REPLY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Replies {
    #[default]
    On,
    Off,
    SkipNext,
    /// The request whose reply is skipped has begun.
    Skipping,
}

/// What a session asks of one round. A command that changes this ends its round.
#[derive(Clone, Copy)]
pub struct RoundTerms {
    /// Whether it may run only one request.
    pub is_single: bool,
    /// Whether its replies are dropped.
    pub is_muted: bool,
}

impl Session {
    pub fn new(id: u64, authenticated: bool) -> Self {
        Self { id, authenticated, ..Self::default() }
    }

    pub fn at(self, address: &str) -> Self {
        Self { address: address.into(), ..self }
    }

    /// The protocol of the connection's `Reply`.
    pub fn protocol(&self) -> Protocol {
        self.mailbox.protocol()
    }

    /// Whether commands on slots may run with no call of [`Session::admit`].
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.authenticated && !self.is_monitor && !self.is_only_listening()
    }

    /// Checks that the connection may run or queue `command` now.
    pub fn admit(&mut self, command: &Command) -> Result<(), CommandError> {
        if !self.authenticated && !command.allowed_before_auth() {
            return Err(CommandError::NoAuth);
        }
        let name = command.name();
        if self.is_only_listening()
            && !(name.ends_with("subscribe") || matches!(name, "ping" | "quit" | "reset"))
        {
            return Err(ClientError::OnlyListening(name).into());
        }
        if self.is_monitor && (command.has(Flag::ReadOnly) || may_write(command)) {
            return Err(ClientError::MonitorWithKeys.into());
        }
        self.has_queued_write =
            self.is_in_transaction() && (self.has_queued_write || may_write(command));
        Ok(())
    }

    /// Whether `CLIENT PAUSE WRITE` holds `command`.
    pub fn is_paused_as_write(&self, command: &Command) -> bool {
        may_write(command)
            || (self.is_in_transaction() && self.has_queued_write && command.name() == "exec")
    }

    /// Whether a request should run off the event loop.
    pub fn takes_long(&self, command: &Command, request: Request) -> bool {
        command.cost == Cost::Unbounded || (request.len() == 1 && self.has_many_subscriptions())
    }

    /// Whether anyone posts to its mailbox on its own account.
    pub fn is_listening(&self) -> bool {
        self.mailbox.subscription_count() > 0 || self.tracking.is_some() || self.is_monitor
    }

    pub fn has_many_subscriptions(&self) -> bool {
        self.mailbox.subscription_count() > MANY_SUBSCRIPTIONS
    }

    #[inline]
    pub fn begin_round(&mut self) -> RoundTerms {
        if self.replies == Replies::SkipNext {
            self.replies = Replies::Skipping;
        }
        self.is_muted = self.replies != Replies::On;
        let is_single = self.replies == Replies::Skipping || self.caching.is_some();
        RoundTerms { is_single, is_muted: self.is_muted }
    }

    /// Hears of a round's last command, if there is one of that name, even if it was refused.
    #[inline]
    pub fn end_round(&mut self, last: Option<&Command>) {
        if self.replies == Replies::Skipping {
            self.replies = Replies::On;
        }
        if self.caching.is_some()
            && !self.is_in_transaction()
            && !last.is_some_and(|command| command.name().starts_with("client|"))
        {
            self.caching = None;
        }
    }

    /// RESP2 cannot tell a message from a reply, so a subscriber may run few commands.
    #[inline]
    pub(crate) fn is_only_listening(&self) -> bool {
        self.mailbox.subscription_count() > 0 && self.protocol() == Protocol::Resp2
    }

    pub(crate) fn is_in_transaction(&self) -> bool {
        self.queued.is_some()
    }

    /// Whether the client may cache what `command` reads. A script's commands count, not its keys.
    pub(crate) fn tracks(&self, command: &Command) -> bool {
        let is_cached = self.tracking.as_ref().is_some_and(|tracking| match tracking.mode {
            TrackingMode::Reads => true,
            TrackingMode::OptIn => self.caching == Some(true),
            TrackingMode::OptOut => self.caching != Some(false),
            TrackingMode::Broadcast => false,
        });
        is_cached && command.has(Flag::ReadOnly) && matches!(command.handler, Handler::Slot(_))
    }

    pub(crate) fn add_publishing_work(&mut self, work: usize) {
        self.publishing_work += work;
        self.ends_round |= self.publishing_work > MAX_ROUND_WORK;
    }
}

/// Redis counts `PFCOUNT`, which may refresh a cache inside its value.
fn may_write(command: &Command) -> bool {
    command.may_write() || command.name() == "pfcount"
}
