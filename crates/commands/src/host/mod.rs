//! What commands need to know about the server that runs them, as plain data.

mod messaging;
mod operating;
mod scripting;

use std::sync::Arc;
use std::time::Duration;

pub use self::messaging::*;
pub use self::operating::*;
pub use self::scripting::*;
use crate::{Registry, Session, Topology};

/// The server, as `Handler::Connection` commands see it. No method may block.
pub trait Host: Messaging + Operating + Scripting {
    /// The time since the Unix epoch.
    fn now(&self) -> Duration;

    fn topology(&self) -> Topology;

    /// The latest version that this node knows of.
    fn registry(&self) -> Arc<Registry>;

    /// Where other nodes reach this one, as `host:port`.
    fn peer_address(&self) -> String;

    fn requires_password(&self) -> bool;

    /// Asked only when a password is required. The comparison should take constant time.
    fn password_matches(&self, password: &[u8]) -> bool;

    /// Every open connection, in any order.
    fn clients(&self) -> Vec<Client>;

    /// One open connection. Worth overriding when it need not list them all.
    fn client(&self, id: u64) -> Option<Client> {
        self.clients().into_iter().find(|client| client.session.id == id)
    }

    fn statistics(&self) -> Statistics;

    /// This node's own values of settings such as `port`, which `CONFIG GET` gives as their defaults.
    fn settings(&self) -> Vec<(&'static str, String)>;

    /// How many copies, the leader's included, every acknowledged write is synced on.
    fn synced_copies(&self) -> usize;
}

/// One connection, for `CLIENT LIST`.
#[derive(Clone, Debug)]
pub struct Client {
    /// A copy taken after the connection's latest `Handler::Connection` command.
    pub session: Session,
    pub local_address: String,
    pub age: Duration,
    pub idle: Duration,
    /// Memory held by its input and output buffers.
    pub buffer_bytes: usize,
    pub activity: Activity,
}
