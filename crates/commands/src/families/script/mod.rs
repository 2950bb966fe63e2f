//! Lua scripts and functions.
//!
//! A node caches the scripts that it is sent. Function libraries live in the registry, so they are
//! durable and the same on every node.

mod cache;
mod eval;
mod function;
mod library;
mod run;
mod running;
mod shebang;
mod shelf;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use quorate_lua::{Interpreter, Kind, Options};

use self::cache::Cache;
pub(crate) use self::cache::MAX_SCRIPT_BYTES;
use self::library::Libraries;
pub(crate) use self::run::MAX_WRITTEN_BYTES;
use self::running::Running;
use super::prelude::*;
use crate::{REDIS_VERSION, Registry, double};

pub(super) const FILES: &[&[Command]] = &[eval::COMMANDS, function::COMMANDS];

const MAX_IDLE_INTERPRETERS: usize = 16;

const OPTIONS: Options = Options {
    max_memory_bytes: 512 << 20,
    redis_version: REDIS_VERSION,
    write_double: |value, text| text.extend_from_slice(double::format(value).as_str().as_bytes()),
};

/// A node's scripts, functions and interpreters. No lock is held while a script runs.
#[derive(Default)]
pub struct Scripts {
    cache: Mutex<Cache>,
    libraries: Mutex<Arc<Libraries>>,
    /// By [`Kind`]. The last is the one used most recently, which has the most compiled.
    idle: [Mutex<Vec<Interpreter>>; 2],
    running: Running,
    last_id: AtomicU64,
}

impl Scripts {
    /// The error for a request that has to wait, if a script has run for longer than `threshold`.
    pub fn busy_error(&self, now: Duration, threshold: Duration) -> Option<CommandError> {
        let kind = self.running.overdue(now, threshold).filter(|_| !threshold.is_zero())?;
        Some(running::busy(kind).into())
    }

    /// What `INFO` shows of scripts, by name.
    pub fn figures(&self, registry: &Registry) -> [(&'static str, usize); 3] {
        let libraries = self.libraries(registry);
        [
            ("number_of_cached_scripts", self.cache.lock().len()),
            ("number_of_functions", libraries.function_count()),
            ("number_of_libraries", libraries.iter().count()),
        ]
    }

    fn libraries(&self, registry: &Registry) -> Arc<Libraries> {
        let mut known = self.libraries.lock();
        if known.version() < registry.version {
            *known = Arc::new(known.updated(registry, || self.new_id()));
        }
        known.clone()
    }

    /// Names a piece of code to the interpreters.
    fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed)
    }

    fn with_interpreter<T>(&self, kind: Kind, work: impl FnOnce(&mut Interpreter) -> T) -> T {
        let idle = &self.idle[kind as usize];
        let taken = idle.lock().pop();
        let mut interpreter = taken.unwrap_or_else(|| Interpreter::new(kind, OPTIONS));
        let result = work(&mut interpreter);
        if interpreter.is_worth_keeping() {
            let mut idle = idle.lock();
            if idle.len() < MAX_IDLE_INTERPRETERS {
                idle.push(interpreter);
            }
        }
        result
    }

    fn free_interpreters(&self, kind: Kind) {
        let idle = std::mem::take(&mut *self.idle[kind as usize].lock());
        drop(idle);
    }
}

/// Whether `FLUSH` was given a mode that it knows, or none. Both modes do the same.
fn is_flush_mode(mut args: Args) -> bool {
    let mode = args.keyword();
    args.len() == 0 && mode.is_none_or(|mode| matches!(mode.upper(), b"SYNC" | b"ASYNC"))
}
