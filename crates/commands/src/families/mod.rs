//! The commands. Each file holds the rows of one family, and their handlers.

mod client;
mod cluster;
mod connection;
mod expire;
mod info;
mod introspection;
mod key;
mod scan;
mod server;
mod string;

use crate::Command;

pub(crate) const FAMILIES: &[&[Command]] = &[
    string::set::COMMANDS,
    string::get::COMMANDS,
    string::range::COMMANDS,
    string::counter::COMMANDS,
    string::increx::COMMANDS,
    string::lcs::COMMANDS,
    key::COMMANDS,
    expire::COMMANDS,
    scan::COMMANDS,
    connection::COMMANDS,
    client::COMMANDS,
    server::COMMANDS,
    info::COMMANDS,
    cluster::COMMANDS,
    introspection::COMMANDS,
];

/// The words that rows and handlers are written in.
mod prelude {
    pub(super) use quorate_keyspace::{NodeView, View};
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
