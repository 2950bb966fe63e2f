//! The commands. Each file holds the rows of one family, and their handlers.

mod array;
mod bitmap;
mod client;
mod cluster;
pub(crate) mod config;
mod connection;
mod expire;
mod geo;
mod hash;
mod hyperloglog;
mod info;
mod introspection;
mod key;
mod list;
mod memory;
mod monitoring;
mod multi_pop;
mod payload;
mod picks;
mod pubsub;
mod scan;
pub(crate) mod script;
mod server;
mod set;
mod sort;
mod sorted_set;
pub(crate) mod stream;
mod string;
pub(crate) mod topic;
mod transaction;
mod weight;

use crate::Command;

/// The rows of each file, by directory.
pub(crate) const FAMILIES: &[&[&[Command]]] = &[
    string::FILES,
    array::FILES,
    bitmap::FILES,
    config::FILES,
    geo::FILES,
    hash::FILES,
    hyperloglog::FILES,
    list::FILES,
    pubsub::FILES,
    script::FILES,
    set::FILES,
    sort::FILES,
    sorted_set::FILES,
    stream::FILES,
    &[topic::COMMANDS],
    &[key::COMMANDS, expire::COMMANDS, scan::COMMANDS, transaction::COMMANDS],
    &[memory::COMMANDS, payload::COMMANDS, payload::migrate::COMMANDS],
    &[connection::COMMANDS, client::COMMANDS, monitoring::COMMANDS],
    &[server::COMMANDS, info::COMMANDS, cluster::COMMANDS, introspection::COMMANDS],
];

/// The words that rows and handlers are written in.
mod prelude {
    pub(super) use quorate_keyspace::{EventClass, NodeView, View};
    pub(super) use quorate_resp::Reply;

    pub(super) use crate::args::Args;
    pub(super) use crate::table::Access::*;
    pub(super) use crate::table::Arity::*;
    pub(super) use crate::table::Flag::*;
    pub(super) use crate::table::Tip::*;
    pub(super) use crate::table::{Category, Group};
    pub(super) use crate::{Command, CommandError, Cost, Host, Session};

    /// The flags of a command that needs no data to be loaded or fresh.
    pub(super) const ANY_TIME: &[crate::table::Flag] = &[Loading, Stale];

    /// A handler either writes its reply or returns an error.
    pub(super) type Outcome = Result<(), CommandError>;
}
