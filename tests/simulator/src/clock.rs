//! True time, which only the simulator sees. A run has its thread to itself.

use std::cell::Cell;
use std::fmt;

use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;

thread_local! {
    static NOW_MS: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn now_ms() -> u64 {
    NOW_MS.get()
}

pub(crate) fn set_ms(now_ms: u64) {
    NOW_MS.set(now_ms);
}

/// Stamps log lines with the time since the run began.
pub struct LogTime;

impl FormatTime for LogTime {
    fn format_time(&self, out: &mut Writer<'_>) -> fmt::Result {
        write!(out, "{:3}.{:03}", now_ms() / 1000, now_ms() % 1000)
    }
}
