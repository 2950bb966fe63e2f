//! The libraries that Redis adds to Lua's own.

mod bit;
pub(crate) mod cjson;
mod cmsgpack;
pub(crate) mod random;
pub(crate) mod redis;
pub(crate) mod register;
mod structure;

use mlua::{Lua, Result, Table};

use crate::Kind;

/// About as many values as Lua lets a function return.
const MAX_RESULTS: usize = 7900;

/// The libraries, by the names that scripts know them by.
pub(crate) fn globals(lua: &Lua, kind: Kind) -> Result<Table> {
    random::install(lua, &lua.globals().get("math")?)?;
    lua.create_table_from([
        ("bit", bit::library(lua)?),
        ("cjson", cjson::library(lua)?),
        ("cmsgpack", cmsgpack::library(lua)?),
        ("redis", redis::library(lua, kind)?),
        ("struct", structure::library(lua)?),
    ])
}
