//! Runs the real node and server on a simulated clock, network and disk, and checks the guarantees.
//!
//! - `process`, `network` and `disk` stand in for the machine. `host` and `cluster` assemble them.
//! - `fault` lists what can go wrong, and `workload` what `traffic`'s clients ask for.
//! - `operator` changes the cluster's shape, and `ownership` watches the slots meanwhile.
//! - `seeded` draws a run from a seed, and `story` follows a script.
//!
//! All chance comes from the thread's `fastrand` generator, so a seed replays exactly.
//!
//! It leaves out RocksDB, the admin API, and races between threads: a worker's job runs whole.

mod client;
mod clock;
mod cluster;
mod disk;
mod fault;
mod host;
mod network;
mod operator;
mod ownership;
mod process;
mod request;
mod seeded;
mod story;
mod tally;
mod traffic;
mod workload;

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, anyhow};
use tracing_subscriber::EnvFilter;

pub use ownership::STEPS;
pub use seeded::{Failure, Report, run_seed};
pub use story::tell;
pub use tally::Tally;

thread_local! {
    /// One panic can lead to others, and the first is the cause.
    static FIRST_PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Seeds this thread's chance for `run`, and turns a panic anywhere in it into an error.
fn isolated<T>(seed: u64, run: impl FnOnce() -> Result<T>) -> Result<T> {
    static SET_UP: Once = Once::new();
    SET_UP.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            FIRST_PANIC.with_borrow_mut(|first| _ = first.get_or_insert_with(|| panic.to_string()));
            report(panic);
        }));
        if let Ok(filter) = EnvFilter::try_from_default_env() {
            let logs = tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false);
            logs.with_timer(clock::LogTime).with_writer(std::io::stderr).init();
        }
    });
    fastrand::seed(seed);
    FIRST_PANIC.take();
    let result = panic::catch_unwind(AssertUnwindSafe(run));
    match (FIRST_PANIC.take(), result) {
        (None, Ok(result)) => result,
        (panic, _) => Err(anyhow!("{}", panic.unwrap_or_default())),
    }
}

/// A runtime goes on after a task's panic, since shutting down from there can abort the process.
fn has_panicked() -> bool {
    FIRST_PANIC.with_borrow(Option::is_some)
}

fn pick<T>(choices: &[T], weight: impl Fn(&T) -> u32) -> &T {
    let mut rest = fastrand::u32(..choices.iter().map(&weight).sum::<u32>());
    let is_drawn = |choice: &&T| rest.checked_sub(weight(choice)).map(|less| rest = less).is_none();
    choices.iter().find(is_drawn).expect("the draw is below the sum of the weights")
}
