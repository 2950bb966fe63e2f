//! The command table and its handlers.
//!
//! The server hands a request to [`resolve`], routes it by the row that comes back, and runs the
//! row's [`Handler`]. A command is one row and one function, side by side in `families`.
//!
//! A handler parses, checks, changes, then replies, and nothing fails after its first change.
//! It reads no clock of its own, and does no I/O.

mod args;
mod deadline;
mod deferral;
mod double;
mod error;
mod families;
mod glob;
mod host;
mod long_double;
mod registry;
mod scope;
mod session;
mod switchboard;
mod table;
mod topology;
mod transaction;

pub use deferral::{Budget, Deferral, Restated, Wait, Want};
pub use error::{CommandError, TopicError, TransactionError};
pub use families::topic::{Partition, Topic, TopicAction, TopicRead, TopicRequest};
pub use host::*;
pub use registry::{MAX_REGISTRY_BYTES, Registry};
pub use scope::{Room, Scope};
pub use session::{RoundTerms, Session};
pub use switchboard::{Ending, MAX_UNREAD_BYTES, Mailbox, Notifications, Ran, Switchboard};
pub use table::{
    Command, CompoundHandler, ConnectionHandler, Cost, Handler, NodeHandler, RegistryHandler,
    SlotHandler, TopicHandler, commands, resolve,
};
pub use topology::{Topology, TopologyNode};
pub use transaction::{
    Admission, Cursor, MAX_QUEUED_BYTES, MAX_WATCHED_KEYS, Queue, Transaction, TransactionStep,
};

/// The Redis release whose behaviour the commands follow, and which clients are told they reached.
pub const REDIS_VERSION: &str = "8.8.0";
