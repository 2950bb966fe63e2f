//! The node's scripts.

use quorate_commands::{CommandError, Scripting};

use crate::Server;

impl Scripting for Server {}

impl Server {
    /// The error for a request that waits for a group, if a script has run for too long.
    pub(crate) fn busy_error(&self) -> Option<CommandError> {
        None
    }
}
