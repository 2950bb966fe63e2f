//! The scripts that are running on a node, one at most for each group, and how they are killed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use quorate_lua::Kind;
use quorate_resp::Requests;

use crate::error::ScriptError;

/// `KILL` spares a younger script, which is most likely a bystander on another group.
const KILLABLE_AFTER: Duration = Duration::from_millis(100);

pub(super) struct Run {
    kind: Kind,
    pub(super) started_at: Duration,
    is_killed: AtomicBool,
    /// A function's name and request. Only one that takes a while bothers to set them.
    pub(super) call: OnceLock<(String, Requests)>,
}

impl Run {
    pub(super) fn is_killed(&self) -> bool {
        self.is_killed.load(Ordering::Relaxed)
    }

    fn has_lasted(&self, now: Duration, duration: Duration) -> bool {
        now.saturating_sub(self.started_at) >= duration
    }
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Running(Mutex<Vec<Arc<Run>>>);

impl Running {
    /// Lists a script for as long as `work` takes.
    pub(super) fn during<T>(&self, kind: Kind, now: Duration, work: impl FnOnce(&Run) -> T) -> T {
        let run = Run { kind, started_at: now, is_killed: false.into(), call: OnceLock::new() };
        let run = Arc::new(run);
        self.0.lock().push(run.clone());
        let result = work(&run);
        self.0.lock().retain(|other| !Arc::ptr_eq(other, &run));
        result
    }

    pub(super) fn overdue(&self, now: Duration, threshold: Duration) -> Option<Kind> {
        self.0.lock().first().filter(|run| run.has_lasted(now, threshold)).map(|run| run.kind)
    }

    pub(super) fn oldest_function(&self) -> Option<Arc<Run>> {
        self.0.lock().iter().find(|run| run.call.get().is_some()).cloned()
    }

    /// Kills all of one kind that are slow or past the busy `threshold`.
    pub(super) fn kill(
        &self,
        kind: Kind,
        now: Duration,
        threshold: Duration,
    ) -> Result<(), ScriptError> {
        let age = if threshold.is_zero() { KILLABLE_AFTER } else { threshold.min(KILLABLE_AFTER) };
        let mut outcome = Err(ScriptError::NotBusy);
        for run in self.0.lock().iter().filter(|run| run.has_lasted(now, age)) {
            if run.kind == kind {
                run.is_killed.store(true, Ordering::Relaxed);
                outcome = Ok(());
            } else if outcome.is_err() {
                outcome = Err(busy(run.kind));
            }
        }
        outcome
    }
}

pub(super) fn busy(kind: Kind) -> ScriptError {
    ScriptError::Busy(match kind {
        Kind::Script => "SCRIPT",
        Kind::Function => "FUNCTION",
    })
}
