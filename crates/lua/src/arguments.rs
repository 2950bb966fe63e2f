//! The arguments of a function that scripts call, checked in the words of Lua's own library.

use std::fmt::Display;

use mlua::{Error, IntoLuaMulti, Lua, LuaString, MultiValue, Result, Table, Value};

use crate::failure::raise;

/// Positions count from 1, as in Lua's messages.
pub(crate) struct Arguments<'a> {
    pub(crate) lua: &'a Lua,
    pub(crate) values: MultiValue,
}

/// Puts a function in a library.
pub(crate) fn define<R: IntoLuaMulti>(
    lua: &Lua,
    library: &Table,
    name: &str,
    function: impl Fn(Arguments) -> Result<R> + Send + 'static,
) -> Result<()> {
    let function = move |lua: &Lua, values| function(Arguments { lua, values });
    library.raw_set(name, lua.create_function(function)?)
}

impl Arguments<'_> {
    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    /// Nil for one that was not given.
    pub(crate) fn get(&self, position: usize) -> Value {
        self.values.get(position - 1).cloned().unwrap_or_default()
    }

    pub(crate) fn number(&self, position: usize) -> Result<f64> {
        let number = self.lua.coerce_number(self.get(position))?;
        number.ok_or_else(|| self.expected(position, "number"))
    }

    /// A number, cut to 32 bits.
    pub(crate) fn integer(&self, position: usize) -> Result<i32> {
        Ok(truncate(self.number(position)?) as i32)
    }

    pub(crate) fn integer_or(&self, position: usize, default: i32) -> Result<i32> {
        if self.get(position).is_nil() { Ok(default) } else { self.integer(position) }
    }

    pub(crate) fn string(&self, position: usize) -> Result<LuaString> {
        let string = self.lua.coerce_string(self.get(position))?;
        string.ok_or_else(|| self.expected(position, "string"))
    }

    pub(crate) fn bad(&self, position: usize, reason: impl Display) -> Error {
        let name = self.lua.inspect_stack(0, |frame| frame.names().name.map(String::from));
        let name = name.flatten().unwrap_or_else(|| "?".into());
        raise(self.lua, format_args!("bad argument #{position} to '{name}' ({reason})"))
    }

    fn expected(&self, position: usize, kind: &str) -> Error {
        let found = self.values.get(position - 1).map_or("no value", type_name);
        self.bad(position, format_args!("{kind} expected, got {found}"))
    }
}

/// What Lua's `type` gives.
pub(crate) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Integer(_) => "number",
        Value::LightUserData(_) | Value::Error(_) => "userdata",
        value => value.type_name(),
    }
}

/// The value of a number, which mlua gives as an integer when it is whole.
pub(crate) fn as_number(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(number) => Some(number as f64),
        Value::Number(number) => Some(number),
        _ => None,
    }
}

/// Drops the fraction. What does not fit becomes the least integer, as it does in C on x86-64.
pub(crate) fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}
