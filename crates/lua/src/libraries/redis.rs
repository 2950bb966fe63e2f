//! The `redis` library.

use mlua::{Lua, Result, Table, Value};
use quorate_resp::{Limits, Protocol};

use super::register;
use crate::arguments::{Arguments, as_number, define, truncate};
use crate::environment::CURRENT;
use crate::failure::{error_reply, error_table, until_nul};
use crate::state::{State, with_room};
use crate::{Kind, LogLevel, from_reply, sha1_hex};

const LOG_LEVELS: [(&str, LogLevel); 4] = [
    ("LOG_DEBUG", LogLevel::Debug),
    ("LOG_VERBOSE", LogLevel::Verbose),
    ("LOG_NOTICE", LogLevel::Notice),
    ("LOG_WARNING", LogLevel::Warning),
];
const REPLICATION_MODES: [(&str, i32); 5] =
    [("REPL_NONE", 0), ("REPL_AOF", 1), ("REPL_SLAVE", 2), ("REPL_REPLICA", 2), ("REPL_ALL", 3)];
/// The rest of a longer message is left out.
const MAX_LOGGED_BYTES: usize = 1024;

pub(super) fn library(lua: &Lua, kind: Kind) -> Result<Table> {
    let redis = always_present(lua)?;
    define(lua, &redis, "call", |args| call(&args)?.map_err(error_reply))?;
    define(lua, &redis, "pcall", |args| {
        call(&args)?.or_else(|text| error_table(args.lua, &text).map(Value::Table))
    })?;
    define(lua, &redis, "acl_check_cmd", acl_check_cmd)?;
    define(lua, &redis, "setresp", setresp)?;
    define(lua, &redis, "sha1hex", sha1hex)?;
    define(lua, &redis, "error_reply", |args| tagged_reply(&args, "err", with_code))?;
    define(lua, &redis, "status_reply", |args| tagged_reply(&args, "ok", <[u8]>::to_vec))?;
    define(lua, &redis, "set_repl", set_repl)?;
    for (name, value) in REPLICATION_MODES {
        redis.raw_set(name, value)?;
    }
    if kind == Kind::Script {
        // Effects are always what is replicated, and no script runs under a debugger.
        define(lua, &redis, "replicate_commands", |_| Ok(true))?;
        define(lua, &redis, "breakpoint", |_| Ok(false))?;
        define(lua, &redis, "debug", |_| Ok(()))?;
    }
    Ok(redis)
}

/// What a library's code sees of it.
pub(crate) fn while_loading(lua: &Lua) -> Result<Table> {
    let redis = always_present(lua)?;
    define(lua, &redis, "register_function", register::register_function)?;
    Ok(redis)
}

fn always_present(lua: &Lua) -> Result<Table> {
    let redis = lua.create_table()?;
    define(lua, &redis, "log", log)?;
    for (name, level) in LOG_LEVELS {
        redis.raw_set(name, level as i32)?;
    }
    let version = State::of(lua).options.redis_version;
    let parts = version.split('.').map(|part| part.parse::<i32>().expect("it is a version"));
    redis.raw_set("REDIS_VERSION", version)?;
    redis.raw_set("REDIS_VERSION_NUM", parts.fold(0, |number, part| number << 8 | part))?;
    Ok(redis)
}

/// Runs a command, and gives its reply or the text of its error.
fn call(args: &Arguments) -> Result<std::result::Result<Value, Vec<u8>>> {
    let state = &mut *State::of(args.lua);
    state.poll()?;
    if let Err(text) = build_request(args, state) {
        return Ok(Err(text.into()));
    }
    state.reply.bytes_mut().clear();
    CURRENT.with(|environment| environment.call(state.request.get(0), &mut state.reply));

    let mut reply = state.reply.bytes();
    if let [b'-', text @ .., b'\r', b'\n'] = reply {
        return Ok(Err(text.to_vec()));
    }
    let bytes = reply.len() * from_reply::MAX_EXPANSION;
    with_room(args.lua, &state.options, bytes, || from_reply::read(args.lua, &mut reply)).map(Ok)
}

fn build_request(args: &Arguments, state: &mut State) -> std::result::Result<(), &'static str> {
    if args.len() == 0 {
        return Err("ERR Please specify at least one argument for this redis lib call");
    }
    let mut bytes = 0;
    for value in &args.values {
        match value {
            Value::String(string) => bytes += string.as_bytes().len(),
            Value::Integer(_) | Value::Number(_) => {}
            _ => return Err("ERR Lua redis lib command arguments must be strings or integers"),
        }
    }
    if bytes > Limits::DEFAULT.request_bytes as usize {
        return Err("ERR Lua redis lib command exceeds the maximum size of a request");
    }
    let write_double = state.options.write_double;
    state.request.clear();
    state.request.push_with(&args.values, |value, bytes| match value {
        Value::String(string) => bytes.extend_from_slice(&string.as_bytes()),
        // Adding zero drops the sign of a negative zero.
        number => write_double(as_number(number).unwrap_or_default() + 0.0, bytes),
    });
    Ok(())
}

fn acl_check_cmd(args: Arguments) -> Result<bool> {
    let state = &mut *State::of(args.lua);
    build_request(&args, state).map_err(error_reply)?;
    CURRENT.with(|environment| environment.may_call(state.request.get(0))).map_err(error_reply)
}

/// The one argument of `function`, as an integer. Anything but a number counts as zero.
fn only_integer(args: &Arguments, function: &str) -> Result<i64> {
    if args.len() != 1 {
        return Err(error_reply(format!("ERR redis.{function}() requires one argument.")));
    }
    Ok(truncate(args.lua.coerce_number(args.get(1))?.unwrap_or_default()))
}

fn setresp(args: Arguments) -> Result<()> {
    let protocol = match only_integer(&args, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(error_reply("ERR RESP version must be 2 or 3.")),
    };
    State::of(args.lua).reply.set_protocol(protocol);
    Ok(())
}

/// Every write is replicated whatever the mode, or a failover would lose it.
fn set_repl(args: Arguments) -> Result<()> {
    let mode = only_integer(&args, "set_repl")?;
    if REPLICATION_MODES.iter().any(|&(_, known)| mode == known.into()) {
        return Ok(());
    }
    Err(error_reply(
        "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
    ))
}

fn sha1hex(args: Arguments) -> Result<String> {
    if args.len() != 1 {
        return Err(error_reply("ERR wrong number of arguments"));
    }
    let text = args.lua.coerce_string(args.get(1))?;
    Ok(text.map_or_else(|| sha1_hex(b""), |text| sha1_hex(&text.as_bytes())))
}

fn tagged_reply(args: &Arguments, tag: &str, word: fn(&[u8]) -> Vec<u8>) -> Result<Table> {
    match args.get(1) {
        Value::String(text) if args.len() == 1 => {
            args.lua.create_table_from([(tag, args.lua.create_string(word(&text.as_bytes()))?)])
        }
        _ => error_table(args.lua, b"ERR wrong number or type of arguments"),
    }
}

/// The first of several words is taken for the error's code.
fn with_code(text: &[u8]) -> Vec<u8> {
    let text = until_nul(text);
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let (code, mut message) = match memchr::memchr(b' ', text) {
        Some(space) => (&text[..space], &text[space + 1..]),
        None => (&b"ERR"[..], text),
    };
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
        message = rest;
    }
    [code, b" ", message].concat()
}

fn log(args: Arguments) -> Result<()> {
    if args.len() < 2 {
        return Err(error_reply("ERR redis.log() requires two arguments or more."));
    }
    let level = args.lua.coerce_number(args.get(1))?;
    let level =
        level.ok_or_else(|| error_reply("ERR First argument must be a number (log level)."))?;
    let level = usize::try_from(truncate(level)).ok().and_then(|level| LOG_LEVELS.get(level));
    let &(_, level) = level.ok_or_else(|| error_reply("ERR Invalid log level."))?;

    let mut text = Vec::new();
    for position in 2..=args.len() {
        if let Some(word) = args.lua.coerce_string(args.get(position))? {
            text.extend((position > 2).then_some(b' '));
            let room = MAX_LOGGED_BYTES.saturating_sub(text.len());
            text.extend(word.as_bytes().iter().take(room));
        }
    }
    CURRENT.with(|environment| environment.log(level, &String::from_utf8_lossy(&text)));
    Ok(())
}
