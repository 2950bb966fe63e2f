//! Sets up an interpreter: the Rust half of `sandbox.lua`.

use mlua::chunk::ChunkMode;
use mlua::{Function, HookTriggers, IntoLuaMulti, Lua, MultiValue, Result, Table, Value, VmState};

use crate::arguments::{Arguments, define};
use crate::failure::{self, until_nul};
use crate::state::State;
use crate::{Kind, libraries, pattern};

pub(crate) const CHUNK_NAME: &str = "=sandbox";

/// About ten microseconds of work.
const INSTRUCTIONS_PER_POLL: u32 = 2000;
const BYTECODE_MARK: u8 = 0x1b;

/// What `sandbox.lua` gives.
pub(crate) struct Sandbox {
    pub(crate) globals: Table,
    pub(crate) run_script: Function,
    pub(crate) run_function: Function,
    pub(crate) run_library: Function,
}

impl Sandbox {
    pub(crate) fn install(lua: &Lua, kind: Kind) -> Result<Self> {
        let native = lua.create_table()?;
        define(lua, &native, "compile", load_string)?;
        define(lua, &native, "rehearse", pattern::rehearse)?;
        define(lua, &native, "poll", |args| State::of(args.lua).poll())?;
        define(lua, &native, "recover", |args| {
            State::of(args.lua).poll()?;
            failure::plain(args.lua, args.get(1), !args.get(2).is_nil())
        })?;
        define(lua, &native, "record", |args| {
            let failure = failure::describe(args.lua, args.get(1), true)?;
            State::of(args.lua).run.failure = Some(failure);
            Ok(())
        })?;

        let libraries = (libraries::globals(lua, kind)?, libraries::redis::while_loading(lua)?);
        let chunk = lua.load(include_str!("sandbox.lua")).set_name(CHUNK_NAME);
        let (globals, run_script, run_function, run_library) =
            chunk.call((native, libraries.0, libraries.1))?;

        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_POLL);
        lua.set_global_hook(triggers, |lua, _| State::of(lua).poll().map(|()| VmState::Continue))?;
        Ok(Self { globals, run_script, run_function, run_library })
    }
}

pub(crate) fn compile(lua: &Lua, code: &[u8], name: &str, globals: Table) -> Result<Function> {
    // After a space, bytecode is text with a syntax error.
    let spaced = (code.first() == Some(&BYTECODE_MARK)).then(|| [b" ", code].concat());
    let chunk = lua.load(spaced.as_deref().unwrap_or(code)).set_mode(ChunkMode::Text);
    chunk.set_name(name).set_environment(globals).into_function()
}

/// `loadstring`, with the globals as a third argument.
fn load_string(args: Arguments) -> Result<MultiValue> {
    let code = args.string(1)?;
    let name = if args.get(2).is_nil() { code.clone() } else { args.string(2)? };
    let name = String::from_utf8_lossy(until_nul(&name.as_bytes())).into_owned();
    match compile(args.lua, &code.as_bytes(), &name, args.lua.unpack(args.get(3))?) {
        Ok(function) => function.into_lua_multi(args.lua),
        Err(error) => {
            let message = failure::plain(args.lua, Value::Error(error.into()), false)?;
            (Value::Nil, message).into_lua_multi(args.lua)
        }
    }
}
