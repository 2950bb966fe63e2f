//! The node's scripts.

use quorate_commands::{CommandError, Host, LogLevel, Operating, Scripting, Scripts};

use crate::Server;

impl Scripting for Server {
    fn scripts(&self) -> &Scripts {
        &self.scripts
    }

    fn log(&self, level: LogLevel, text: &str) {
        match level {
            LogLevel::Debug | LogLevel::Verbose => tracing::debug!(text, "a script logged"),
            LogLevel::Notice => tracing::info!(text, "a script logged"),
            LogLevel::Warning => tracing::warn!(text, "a script logged"),
        }
    }
}

impl Server {
    /// The error for a request that waits for a group, if a script has run for too long.
    pub(crate) fn busy_error(&self) -> Option<CommandError> {
        self.scripts.busy_error(self.now(), self.config().busy_reply_threshold)
    }
}
