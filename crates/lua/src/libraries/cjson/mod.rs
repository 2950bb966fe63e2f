//! The `cjson` library. Its JSON is not the standard's: strings are any bytes, and numbers may be
//! hexadecimal or infinite. Scripts also depend on its messages, so no JSON library can stand in.

mod decode;
mod encode;

use std::ops::RangeInclusive;
use std::sync::Arc;

use mlua::{Function, Lua, Result, Table, Value};
use parking_lot::Mutex;

use crate::MAX_DEPTH;
use crate::arguments::{Arguments, define};
use crate::state::State;

/// The field of a metatable that makes its table an array, even an empty one.
const ARRAY_MARK: &str = "__is_cjson_array";

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    /// Whether an array with too many holes becomes an object, instead of an error.
    converts_sparse: bool,
    sparse_ratio: i32,
    /// An array up to this long never has too many holes.
    sparse_safe: i32,
    encode_max_depth: i32,
    decode_max_depth: i32,
    precision: i32,
    keeps_buffer: bool,
    encodes_invalid_numbers: bool,
    invalid_numbers_are_null: bool,
    decodes_invalid_numbers: bool,
    marks_arrays: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            converts_sparse: false,
            sparse_ratio: 2,
            sparse_safe: 10,
            encode_max_depth: MAX_DEPTH as i32,
            decode_max_depth: MAX_DEPTH as i32,
            precision: 14,
            keeps_buffer: true,
            encodes_invalid_numbers: false,
            invalid_numbers_are_null: false,
            decodes_invalid_numbers: true,
            marks_arrays: false,
        }
    }
}

/// One copy of the library.
#[derive(Clone)]
struct Instance {
    /// The global copy has none: its settings last for one run.
    own_settings: Option<Arc<Mutex<Settings>>>,
}

impl Instance {
    fn with_settings<T>(&self, lua: &Lua, apply: impl FnOnce(&mut Settings) -> T) -> T {
        match &self.own_settings {
            Some(settings) => apply(&mut settings.lock()),
            None => apply(&mut State::of(lua).run.json),
        }
    }

    /// Defines a function of `count` arguments, which may read and change the settings.
    fn option<R: mlua::IntoLuaMulti>(
        &self,
        (lua, library): (&Lua, &Table),
        (name, count): (&str, usize),
        apply: impl Fn(&Arguments, &mut Settings) -> Result<R> + Send + 'static,
    ) -> Result<()> {
        let instance = self.clone();
        define(lua, library, name, move |args| {
            if args.len() > count {
                return Err(args.bad(count + 1, "found too many arguments"));
            }
            instance.with_settings(args.lua, |settings| apply(&args, settings))
        })
    }
}

type Field<T> = fn(&mut Settings) -> &mut T;

const SWITCHES: [(&str, Field<bool>); 3] = [
    ("encode_keep_buffer", |settings| &mut settings.keeps_buffer),
    ("decode_invalid_numbers", |settings| &mut settings.decodes_invalid_numbers),
    ("decode_array_with_array_mt", |settings| &mut settings.marks_arrays),
];

const INTEGERS: [(&str, i32, Field<i32>); 3] = [
    ("encode_max_depth", i32::MAX, |settings| &mut settings.encode_max_depth),
    ("decode_max_depth", i32::MAX, |settings| &mut settings.decode_max_depth),
    ("encode_number_precision", 14, |settings| &mut settings.precision),
];

pub(super) fn library(lua: &Lua) -> Result<Table> {
    for (library, name) in [("_G", "getmetatable"), ("string", "format")] {
        let function: Function = lua.globals().get::<Table>(library)?.get(name)?;
        lua.set_named_registry_value(name, function)?;
    }
    build(lua, &Instance { own_settings: None })
}

fn build(lua: &Lua, instance: &Instance) -> Result<Table> {
    let library = lua.create_table_from([("_NAME", "cjson"), ("_VERSION", "2.1.0")])?;
    library.raw_set("null", Value::NULL)?;
    define(lua, &library, "new", |args| {
        build(args.lua, &Instance { own_settings: Some(Arc::default()) })
    })?;
    type Convert = fn(&Arguments, Settings) -> Result<Value>;
    for (name, convert) in [("encode", encode::encode as Convert), ("decode", decode::decode)] {
        let instance = instance.clone();
        define(lua, &library, name, move |args| match args.len() {
            1 => convert(&args, instance.with_settings(args.lua, |settings| *settings)),
            _ => Err(args.bad(1, "expected 1 argument")),
        })?;
    }

    let place = (lua, &library);
    for (name, field) in SWITCHES {
        instance.option(place, (name, 1), move |args, settings| switch(args, field(settings)))?;
    }
    for (name, most, field) in INTEGERS {
        instance.option(place, (name, 1), move |args, settings| {
            integer(args, 1, 1..=most, field(settings))
        })?;
    }
    instance.option(place, ("encode_sparse_array", 3), |args, settings| {
        Ok((
            switch(args, &mut settings.converts_sparse)?,
            integer(args, 2, 0..=i32::MAX, &mut settings.sparse_ratio)?,
            integer(args, 3, 0..=i32::MAX, &mut settings.sparse_safe)?,
        ))
    })?;
    instance.option(place, ("encode_invalid_numbers", 1), invalid_numbers)?;
    Ok(library)
}

/// Sets `value` from the first argument, unless that is nil, and gives it.
fn switch(args: &Arguments, value: &mut bool) -> Result<bool> {
    match args.get(1) {
        Value::Nil => {}
        Value::Boolean(given) => *value = given,
        _ => match args.string(1)?.to_string_lossy().as_str() {
            word @ ("on" | "off") => *value = word == "on",
            word => return Err(args.bad(1, format_args!("invalid option '{word}'"))),
        },
    }
    Ok(*value)
}

fn integer(
    args: &Arguments,
    position: usize,
    range: RangeInclusive<i32>,
    value: &mut i32,
) -> Result<i32> {
    let given = args.integer_or(position, *value)?;
    if !range.contains(&given) {
        let (least, most) = range.into_inner();
        return Err(args.bad(1, format_args!("expected integer between {least} and {most}")));
    }
    *value = given;
    Ok(given)
}

/// A switch with a third position, `"null"`.
fn invalid_numbers(args: &Arguments, settings: &mut Settings) -> Result<Value> {
    let given = args.get(1);
    if given.as_string().is_some_and(|word| word == "null") {
        settings.invalid_numbers_are_null = true;
    } else if !given.is_nil() {
        switch(args, &mut settings.encodes_invalid_numbers)?;
        settings.invalid_numbers_are_null = false;
    }
    if settings.invalid_numbers_are_null {
        return args.lua.create_string("null").map(Value::String);
    }
    Ok(Value::Boolean(settings.encodes_invalid_numbers))
}

/// One of Lua's own functions, as it was before the sandbox was built.
fn builtin(lua: &Lua, name: &str) -> Result<Function> {
    lua.named_registry_value(name)
}
