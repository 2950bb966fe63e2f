//! `redis.register_function`, and the flags with which a script or a function describes itself.

use std::collections::BTreeMap;

use mlua::{Function, Lua, RegistryKey, Result, Table, Value};
use serde::{Deserialize, Serialize};

use crate::arguments::Arguments;
use crate::failure::error_reply;
use crate::state::State;

/// The most that a library's names and descriptions come to.
const MAX_DECLARED_BYTES: usize = 4 << 20;
/// About what a function costs beyond its name and description.
const FUNCTION_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    NoWrites,
    AllowOom,
    AllowStale,
    NoCluster,
    AllowCrossSlotKeys,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flags(u8);

impl Flags {
    const WORDS: [(Flag, &str); 5] = [
        (Flag::NoWrites, "no-writes"),
        (Flag::AllowOom, "allow-oom"),
        (Flag::AllowStale, "allow-stale"),
        (Flag::NoCluster, "no-cluster"),
        (Flag::AllowCrossSlotKeys, "allow-cross-slot-keys"),
    ];

    /// These and the flag called `word`, if there is one.
    pub fn with(self, word: &[u8]) -> Option<Self> {
        let (flag, _) = Self::WORDS.into_iter().find(|(_, known)| known.as_bytes() == word)?;
        Some(Self(self.0 | 1 << flag as u8))
    }

    pub fn has(self, flag: Flag) -> bool {
        self.0 & 1 << flag as u8 != 0
    }

    pub fn words(self) -> impl Iterator<Item = &'static str> + Clone {
        Self::WORDS.into_iter().filter_map(move |(flag, word)| self.has(flag).then_some(word))
    }
}

/// What a library says of one of its functions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: Flags,
}

/// The functions of one library.
#[derive(Default)]
pub(crate) struct Declared {
    functions: BTreeMap<String, (Declaration, RegistryKey)>,
    pub(crate) bytes: usize,
}

impl Declared {
    pub(crate) fn declarations(&self) -> impl Iterator<Item = &Declaration> {
        self.functions.values().map(|(declaration, _)| declaration)
    }

    pub(crate) fn callback(&self, name: &str) -> Option<&RegistryKey> {
        self.functions.get(name).map(|(_, callback)| callback)
    }
}

/// Whether a function or a library may be called this.
pub fn is_valid_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[derive(Default)]
struct Given {
    name: Option<Vec<u8>>,
    callback: Option<Function>,
    description: Option<Vec<u8>>,
    flags: Flags,
}

pub(super) fn register_function(args: Arguments) -> Result<()> {
    let lua = args.lua;
    if State::of(lua).run.declared.is_none() {
        return Err(refuse("redis.register_function can only be called on FUNCTION LOAD command"));
    }
    let Given { name, callback, description, flags } = match (args.len(), args.get(1)) {
        (1, Value::Table(fields)) => named(lua, &fields)?,
        (1, _) => Err(refuse(
            "calling redis.register_function with a single argument is only applicable to Lua \
             table (representing named arguments).",
        ))?,
        (2, name) => Given {
            name: Some(text(
                lua,
                name,
                "first argument to redis.register_function must be a string",
            )?),
            callback: Some(function(args.get(2), "second argument")?),
            ..Given::default()
        },
        _ => Err(refuse("wrong number of arguments to redis.register_function"))?,
    };
    let name =
        name.ok_or_else(|| refuse("redis.register_function must get a function name argument"))?;
    let callback =
        callback.ok_or_else(|| refuse("redis.register_function must get a callback argument"))?;
    if !is_valid_name(&name) {
        return Err(refuse(
            "Library names can only contain letters, numbers, or underscores(_) and must be at \
             least one character long",
        ));
    }

    let name = String::from_utf8_lossy(&name).into_owned();
    let callback = lua.create_registry_value(callback)?;
    let mut state = State::of(lua);
    let declared = state.run.declared.get_or_insert_default();
    declared.bytes += FUNCTION_BYTES + name.len() + description.as_ref().map_or(0, Vec::len);
    if declared.functions.contains_key(&name) {
        return Err(refuse("Function already exists in the library"));
    } else if declared.bytes > MAX_DECLARED_BYTES {
        return Err(refuse("too many functions in the library"));
    }
    declared.functions.insert(name.clone(), (Declaration { name, description, flags }, callback));
    Ok(())
}

fn named(lua: &Lua, fields: &Table) -> Result<Given> {
    let must_be_string =
        |field| format!("{field} argument given to redis.register_function must be a string");
    let mut given = Given::default();
    for field in fields.pairs::<Value, Value>() {
        let (key, value) = field?;
        let key =
            text(lua, key, "named argument key given to redis.register_function is not a string")?;
        match &key.to_ascii_lowercase()[..] {
            b"function_name" => {
                given.name = Some(text(lua, value, &must_be_string("function_name"))?);
            }
            b"description" => {
                given.description = Some(text(lua, value, &must_be_string("description"))?);
            }
            b"callback" => given.callback = Some(function(value, "callback argument given")?),
            b"flags" => given.flags = flags(&value)?,
            _ => return Err(refuse("unknown argument given to redis.register_function")),
        }
    }
    Ok(given)
}

fn flags(list: &Value) -> Result<Flags> {
    let Value::Table(list) = list else {
        return Err(refuse(
            "flags argument to redis.register_function must be a table representing function flags",
        ));
    };
    list.sequence_values::<Value>().try_fold(Flags::default(), |flags, word| {
        let word = word?.as_string().map(|word| word.as_bytes().to_ascii_lowercase());
        word.and_then(|word| flags.with(&word)).ok_or_else(|| refuse("unknown flag given"))
    })
}

fn text(lua: &Lua, value: Value, otherwise: &str) -> Result<Vec<u8>> {
    Ok(lua.coerce_string(value)?.ok_or_else(|| refuse(otherwise))?.as_bytes().to_vec())
}

fn function(value: Value, role: &str) -> Result<Function> {
    match value {
        Value::Function(function) => Ok(function),
        _ => Err(refuse(&format!("{role} to redis.register_function must be a function"))),
    }
}

fn refuse(reason: &str) -> mlua::Error {
    error_reply(format!("ERR {reason}"))
}
