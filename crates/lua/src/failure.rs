//! Errors, on their way from Rust into a script and from a script to its client.
//!
//! An error from Rust reaches Lua as an opaque value. Everything that can catch one passes it
//! through [`plain`], so a script only sees the strings and tables that it would see in Redis.

use mlua::debug::Debug;
use mlua::{Error, Lua, Result, Table, Value};

use crate::sandbox::CHUNK_NAME;

/// How far up from an error the script's own code is looked for.
const MAX_FOREIGN_FRAMES: usize = 5;
const NO_MEMORY: &str = "not enough memory";

/// Why a script gave no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Its environment told it to stop.
    Stopped,
    Syntax(String),
    /// An error that it did not catch. The message starts with a code, and the place is
    /// `source:line`.
    Raised {
        message: String,
        place: Option<String>,
    },
    ReplyTooLarge,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::SyntaxError { message, .. } => Self::Syntax(message),
            error => Self::Raised { message: format!("ERR {}", text(&error)), place: None },
        }
    }
}

/// An error reply, which a script sees as `{err = text}`.
#[derive(Debug, thiserror::Error)]
#[error("{}", String::from_utf8_lossy(.0))]
struct ErrorReply(Vec<u8>);

/// Raises an error reply, whose text starts with its code.
pub(crate) fn error_reply(text: impl Into<Vec<u8>>) -> Error {
    Error::external(ErrorReply(text.into()))
}

pub(crate) fn error_table(lua: &Lua, text: &[u8]) -> Result<Table> {
    lua.create_table_from([("err", lua.create_string(text)?)])
}

/// Raises a string that starts with the caller's place, as Lua's own functions do.
pub(crate) fn raise(lua: &Lua, message: impl std::fmt::Display) -> Error {
    let prefix = lua.inspect_stack(1, prefix_of).flatten().unwrap_or_default();
    Error::RuntimeError(format!("{prefix}{message}"))
}

pub(crate) fn no_memory() -> Error {
    Error::MemoryError(NO_MEMORY.into())
}

/// An error as a script sees it. While the stack `is_intact`, a mistake that the sandbox found is
/// blamed on the line that called it.
pub(crate) fn plain(lua: &Lua, error: Value, is_intact: bool) -> Result<Value> {
    let message = match &error {
        Value::Error(error) => match cause(error).downcast_ref() {
            Some(ErrorReply(text)) => return error_table(lua, text).map(Value::Table),
            None => lua.create_string(text(error))?,
        },
        Value::String(message) => message.clone(),
        _ => return Ok(error),
    };
    let bytes = message.as_bytes();
    let Some(rest) = without_sandbox_prefix(&bytes) else { return Ok(Value::String(message)) };
    let prefix = is_intact.then(|| in_script(lua, prefix_of)).flatten().unwrap_or_default();
    lua.create_string([prefix.as_bytes(), rest].concat()).map(Value::String)
}

/// Describes an error that nothing caught.
pub(crate) fn describe(lua: &Lua, error: Value, is_intact: bool) -> Result<Failure> {
    let as_text = |value: Value| -> Result<Option<String>> {
        let text = lua.coerce_string(value)?;
        Ok(text.map(|text| String::from_utf8_lossy(until_nul(&text.as_bytes())).into_owned()))
    };
    let message = match plain(lua, error, is_intact)? {
        Value::Table(table) => {
            as_text(table.raw_get("err")?)?.unwrap_or_else(|| "ERR unknown error".into())
        }
        Value::Boolean(value) => format!("ERR {value}"),
        value => {
            let kind = crate::arguments::type_name(&value);
            format!("ERR {}", as_text(value)?.as_deref().unwrap_or(kind))
        }
    };
    let place_of =
        |frame: &Debug| Some(format!("{}:{}", frame.source().source?, frame.current_line()?));
    Ok(Failure::Raised { message, place: is_intact.then(|| in_script(lua, place_of)).flatten() })
}

/// What C would take for the whole string.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn cause(error: &Error) -> &Error {
    match error {
        Error::CallbackError { cause: inner, .. } => cause(inner),
        error => error,
    }
}

fn text(error: &Error) -> String {
    match cause(error) {
        Error::RuntimeError(message) | Error::SyntaxError { message, .. } => message.clone(),
        Error::MemoryError(_) => NO_MEMORY.into(),
        Error::StackError => "stack overflow".into(),
        error => error.to_string(),
    }
}

fn prefix_of(frame: &Debug) -> Option<String> {
    Some(format!("{}:{}: ", frame.source().short_src?, frame.current_line()?))
}

fn without_sandbox_prefix(message: &[u8]) -> Option<&[u8]> {
    let rest = message.strip_prefix(&CHUNK_NAME.as_bytes()[1..])?.strip_prefix(b":")?;
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    rest[digits..].strip_prefix(b": ")
}

/// Looks at the innermost running function that the script wrote.
fn in_script(lua: &Lua, look: impl Fn(&Debug) -> Option<String>) -> Option<String> {
    let is_ours = |frame: &Debug| frame.source().source.is_some_and(|name| name == CHUNK_NAME);
    (1..=MAX_FOREIGN_FRAMES).find_map(|level| {
        lua.inspect_stack(level, |frame| if is_ours(frame) { None } else { look(frame) })?
    })
}
