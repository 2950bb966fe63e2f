//! One Lua state, and the code that it has compiled.

use std::collections::HashMap;

use mlua::{Function, IntoLuaMulti, Lua, LuaOptions, RegistryKey, StdLib, Table, Value};
use quorate_resp::{Reply, Request};

use crate::environment::CURRENT;
use crate::libraries::register::Declared;
use crate::sandbox::{self, Sandbox};
use crate::state::{State, with_room};
use crate::{Declaration, Environment, Failure, failure, to_reply};

/// Past this many scripts or libraries, all are compiled anew.
const MAX_COMPILED: usize = 4096;
/// An interpreter that holds more than this between runs is not worth keeping.
const MAX_IDLE_BYTES: usize = 32 << 20;
/// More than a string costs beyond its bytes, with its place in a table.
const STRING_OVERHEAD_BYTES: usize = 128;

/// What an interpreter runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Script,
    Function,
}

#[derive(Clone, Copy)]
pub struct Options {
    /// The most that the interpreter holds, garbage included.
    pub max_memory_bytes: usize,
    /// As `major.minor.patch`.
    pub redis_version: &'static str,
    /// Appends the text of a float in a command or a reply.
    pub write_double: fn(f64, &mut Vec<u8>),
}

/// A script or a library.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The same id must always come with the same code.
    pub id: u64,
    pub code: &'a [u8],
}

/// The keys and arguments of one run.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub request: Request<'a>,
    /// Where in the request the keys start. The arguments follow them.
    pub first_key: usize,
    pub key_count: usize,
}

enum Compiled {
    Script(RegistryKey),
    Library(Declared),
}

pub struct Interpreter {
    lua: Lua,
    sandbox: Sandbox,
    options: Options,
    compiled: HashMap<u64, Compiled>,
    /// What the libraries among those hold outside Lua.
    declared_bytes: usize,
    was_stopped: bool,
}

impl Interpreter {
    pub fn new(kind: Kind, options: Options) -> Self {
        let create = || -> mlua::Result<Self> {
            let libraries = StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS;
            let lua = Lua::new_with(libraries, LuaOptions::default())?;
            lua.set_app_data(State::new(options));
            let sandbox = Sandbox::install(&lua, kind)?;
            lua.set_memory_limit(options.max_memory_bytes)?;
            Ok(Self {
                lua,
                sandbox,
                options,
                compiled: HashMap::new(),
                declared_bytes: 0,
                was_stopped: false,
            })
        };
        create().expect("the sandbox takes no input")
    }

    /// Compiles a script, unless it has already.
    pub fn compile(&mut self, script: Source) -> Result<(), Failure> {
        self.script(script).map(drop)
    }

    /// Runs a script, and adds its result to `reply`. On failure, part of a reply may be left.
    pub fn run_script(
        &mut self,
        script: Source,
        call: Call,
        environment: &mut dyn Environment,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let body = self.script(script)?;
        self.within(environment, |this| this.answer(&this.sandbox.run_script, body, call, reply))
    }

    /// Runs a library's code, and gives the functions that it registers.
    pub fn load_library(
        &mut self,
        library: Source,
        environment: &mut dyn Environment,
    ) -> Result<Vec<Declaration>, Failure> {
        let body = self.parse(library.code, "@user_function")?;
        let declared = self.within(environment, |this| {
            State::of(&this.lua).run.declared = Some(Declared::default());
            this.enter(&this.sandbox.run_library, body)?;
            Ok(State::of(&this.lua).run.declared.take().unwrap_or_default())
        })?;
        let declarations = declared.declarations().cloned().collect();
        self.keep(library.id, Compiled::Library(declared));
        Ok(declarations)
    }

    /// Like [`Self::run_script`], for the function that a library registers as `name`.
    pub fn run_function(
        &mut self,
        (library, name): (Source, &str),
        call: Call,
        environment: &mut dyn Environment,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        if !self.compiled.contains_key(&library.id) {
            self.load_library(library, environment)?;
        }
        let callback = match &self.compiled[&library.id] {
            Compiled::Library(declared) => declared.callback(name),
            Compiled::Script(_) => None,
        };
        let missing = || mlua::Error::runtime("the library did not register the function again");
        let body = self.lua.registry_value(callback.ok_or_else(missing)?)?;
        self.within(environment, |this| this.answer(&this.sandbox.run_function, body, call, reply))
    }

    /// Whether to keep it for another run. A library that was stopped may be halfway through a
    /// change of its own variables.
    pub fn is_worth_keeping(&self) -> bool {
        let is_small =
            || self.lua.used_memory() <= MAX_IDLE_BYTES.min(self.options.max_memory_bytes / 4);
        !self.was_stopped && (is_small() || self.lua.gc_collect().is_ok() && is_small())
    }

    fn script(&mut self, script: Source) -> Result<Function, Failure> {
        if let Some(Compiled::Script(key)) = self.compiled.get(&script.id) {
            return Ok(self.lua.registry_value(key)?);
        }
        let body = self.parse(script.code, "@user_script")?;
        self.keep(script.id, Compiled::Script(self.lua.create_registry_value(&body)?));
        Ok(body)
    }

    fn parse(&self, code: &[u8], name: &str) -> mlua::Result<Function> {
        sandbox::compile(&self.lua, code, name, self.sandbox.globals.clone())
    }

    fn keep(&mut self, id: u64, compiled: Compiled) {
        if self.compiled.len() >= MAX_COMPILED || self.declared_bytes > MAX_IDLE_BYTES {
            self.compiled.clear();
            self.declared_bytes = 0;
            self.lua.expire_registry_values();
        }
        if let Compiled::Library(declared) = &compiled {
            self.declared_bytes += declared.bytes;
        }
        self.compiled.insert(id, compiled);
    }

    /// Makes `run` one run, of which nothing is left for the next.
    fn within<T>(
        &mut self,
        environment: &mut dyn Environment,
        run: impl FnOnce(&Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let result = CURRENT.set(environment, || run(self));
        if State::of(&self.lua).end_run().is_stopped {
            self.was_stopped = true;
            return Err(Failure::Stopped);
        }
        result
    }

    fn answer(
        &self,
        start: &Function,
        body: Function,
        call: Call,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let Call { request, first_key, key_count } = call;
        let list = |range: std::ops::Range<usize>| -> mlua::Result<Table> {
            self.lua.create_sequence_from(range.map(|at| mlua::LuaString::wrap(request.get(at))))
        };
        let bytes = request.byte_len() + request.len() * STRING_OVERHEAD_BYTES;
        let (keys, arguments) = with_room(&self.lua, &self.options, bytes, || {
            let first_argument = first_key + key_count;
            Ok((list(first_key..first_argument)?, list(first_argument..request.len())?))
        })?;
        let result = self.enter(start, (body, keys, arguments))?;
        to_reply::write(&self.lua, &result, reply)
    }

    fn enter(&self, start: &Function, arguments: impl IntoLuaMulti) -> Result<Value, Failure> {
        let (succeeded, result): (bool, Value) = start.call(arguments)?;
        if succeeded {
            return Ok(result);
        }
        // Lua calls no handler when it is out of memory.
        let recorded = State::of(&self.lua).run.failure.take();
        Err(recorded.map_or_else(|| failure::describe(&self.lua, result, false), Ok)?)
    }
}
