//! What scripts ask of the server.

pub use quorate_lua::{LogLevel, STACK_BYTES as SCRIPT_STACK_BYTES};

pub use crate::families::script::Scripts;

pub trait Scripting {
    fn scripts(&self) -> &Scripts;

    /// Writes what a script passed to `redis.log`.
    fn log(&self, level: LogLevel, text: &str);
}
