//! What a running script can ask of the server.

use quorate_resp::{Reply, Request};
use scoped_tls_hkt::scoped_thread_local;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
}

pub trait Environment {
    /// Runs a command, and adds its one reply, which may be an error.
    fn call(&mut self, request: Request, reply: &mut Reply);

    /// Whether the script's client may run a command. A request that names none gives an error.
    fn may_call(&mut self, request: Request) -> Result<bool, String>;

    fn log(&mut self, level: LogLevel, text: &str);

    /// Asked every few microseconds. After a yes, no `pcall` keeps the script going.
    fn should_stop(&mut self) -> bool;
}

scoped_thread_local! {
    /// The environment of the script that this thread is running. The functions that scripts call
    /// are made once, so they cannot borrow it.
    pub(crate) static mut CURRENT: for<'a> &'a mut (dyn Environment + 'a)
}
