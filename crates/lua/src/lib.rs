//! The Lua 5.1 sandbox that scripts and functions run in. It knows no commands and no data: an
//! [`Environment`] runs what a script asks for, and says when it must stop.
//!
//! An [`Interpreter`] runs one script at a time, and keeps what it has compiled. A script can reach
//! no file and load no bytecode, and changes nothing that another script can see.

mod arguments;
mod environment;
mod failure;
mod from_reply;
mod interpreter;
mod libraries;
mod pattern;
mod sandbox;
mod state;
mod to_reply;

pub use environment::{Environment, LogLevel};
pub use failure::Failure;
pub use interpreter::{Call, Interpreter, Kind, Options, Source};
pub use libraries::register::{Declaration, Flag, Flags, is_valid_name};

/// The stack that a thread needs to run scripts. Lua nests up to 200 calls of C functions, each with
/// a buffer of 8 KiB, and the innermost may match a pattern or walk nested tables.
pub const STACK_BYTES: usize = 16 << 20;

/// How deeply tables may nest in a reply, in JSON and in MessagePack, and how many repeats and
/// captures a pattern may be in the middle of.
const MAX_DEPTH: usize = 1000;

/// The SHA-1 digest in lower-case hexadecimal, which names a script.
pub fn sha1_hex(bytes: &[u8]) -> String {
    sha1_smol::Sha1::from(bytes).digest().to_string()
}
