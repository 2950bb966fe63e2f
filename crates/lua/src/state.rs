//! What the functions that scripts call keep beside the interpreter.

use mlua::{AppDataRefMut, Lua, Result};
use quorate_resp::{Protocol, Reply, Requests};

use crate::environment::CURRENT;
use crate::libraries::cjson;
use crate::libraries::random::Generator;
use crate::libraries::register::Declared;
use crate::{Failure, Options};

/// A buffer that has grown past this is freed when its script ends.
const KEPT_BUFFER_BYTES: usize = 64 << 10;

pub(crate) struct State {
    pub(crate) options: Options,
    /// The command that the script is calling.
    pub(crate) request: Requests,
    /// That command's reply, in the protocol that `redis.setresp` chose.
    pub(crate) reply: Reply,
    pub(crate) run: Run,
}

/// What lasts for one run.
#[derive(Default)]
pub(crate) struct Run {
    pub(crate) is_stopped: bool,
    /// The error that nothing caught.
    pub(crate) failure: Option<Failure>,
    /// The functions so far, while a library loads.
    pub(crate) declared: Option<Declared>,
    pub(crate) json: cjson::Settings,
    pub(crate) random: Option<Generator>,
}

impl State {
    pub(crate) fn new(options: Options) -> Self {
        Self { options, request: Requests::default(), reply: Reply::default(), run: Run::default() }
    }

    /// No Lua code may run while this is held.
    pub(crate) fn of(lua: &Lua) -> AppDataRefMut<'_, Self> {
        lua.app_data_mut().expect("every interpreter has a state")
    }

    pub(crate) fn end_run(&mut self) -> Run {
        self.reply.set_protocol(Protocol::Resp2);
        if self.request.capacity_bytes() + self.reply.bytes_mut().capacity() > KEPT_BUFFER_BYTES {
            (self.request, self.reply) = Default::default();
        }
        std::mem::take(&mut self.run)
    }

    /// Fails once the script must stop, and from then on.
    pub(crate) fn poll(&mut self) -> Result<()> {
        self.run.is_stopped = self.run.is_stopped || CURRENT.with(|it| it.should_stop());
        if self.run.is_stopped { Err(mlua::Error::runtime("stopped")) } else { Ok(()) }
    }
}

/// Bounds a walk over tables. One that reaches a table by many paths has no natural end.
pub(crate) struct Walk<'a> {
    pub(crate) lua: &'a Lua,
    steps: u32,
}

impl<'a> Walk<'a> {
    const STEPS_PER_POLL: u32 = 1024;

    pub(crate) fn new(lua: &'a Lua) -> Self {
        Self { lua, steps: 0 }
    }

    pub(crate) fn step(&mut self) -> Result<()> {
        self.steps = (self.steps + 1) % Self::STEPS_PER_POLL;
        if self.steps == 0 { State::of(self.lua).poll() } else { Ok(()) }
    }
}

/// Runs `build`, which allocates less than `bytes`. If those fit, it runs without the memory limit,
/// under which every allocation costs a protected call.
pub(crate) fn with_room<T>(
    lua: &Lua,
    options: &Options,
    bytes: usize,
    build: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if lua.used_memory().saturating_add(bytes) > options.max_memory_bytes {
        return build();
    }
    lua.set_memory_limit(0)?;
    let built = build();
    lua.set_memory_limit(options.max_memory_bytes)?;
    built
}

/// How long a string the script still has room for.
pub(crate) fn free_bytes(lua: &Lua) -> usize {
    State::of(lua).options.max_memory_bytes.saturating_sub(lua.used_memory())
}
