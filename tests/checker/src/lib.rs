//! Judges whether a history of commands on strings and queues is linearizable, one key at a time.
//!
//! - Every key starts absent.
//! - Times come from one clock, in any unit. Operations whose times touch are concurrent.
//! - A write of unknown outcome takes effect once, at any time after it started, or never.
//! - A client's answered operations on one key take effect in the order of `started`, and then of
//!   their place in the history. So a pipeline is held to its order, and commands that race on
//!   separate connections need separate client numbers.
//!
//! The search is quickest when written values are unique, and increments are equal and positive.

mod history;
mod model;
mod queue;
mod string;
mod unknown;

use std::collections::BTreeMap;
use std::fmt;

pub use history::{Call, Operation, Outcome, Reply};

/// Counted in steps, not in time, so that a verdict is the same on every machine.
const DEFAULT_STEPS_PER_KEY: u64 = 20_000_000;

pub fn check(history: &[Operation]) -> Result<(), Violation> {
    check_within(history, DEFAULT_STEPS_PER_KEY)
}

/// Like [`check`], with another bound on the search.
pub fn check_within(history: &[Operation], steps_per_key: u64) -> Result<(), Violation> {
    let mut by_key = BTreeMap::<&str, Vec<&Operation>>::new();
    for operation in history {
        by_key.entry(&operation.key).or_default().push(operation);
    }
    for (key, mut operations) in by_key {
        operations.sort_by_key(|operation| operation.started);
        if let Err(reason) = judge(&operations, steps_per_key) {
            let history = operations.into_iter().cloned().collect();
            return Err(Violation { key: key.to_owned(), reason, history });
        }
    }
    Ok(())
}

/// `operations` are those of one key, in the order in which they started.
fn judge(operations: &[&Operation], steps: u64) -> Result<(), Reason> {
    let is_malformed = |operation: &&Operation| match operation.outcome {
        Outcome::Returned { at, .. } => at < operation.started,
        Outcome::NotApplied | Outcome::Unknown => false,
    };
    if let Some(index) = operations.iter().position(is_malformed) {
        return Err(Reason::Malformed { index });
    }
    if operations.iter().all(|it| matches!(it.call, Call::Push(_) | Call::Pop)) {
        queue::check(operations)
    } else {
        model::search(operations, steps)
    }
}

/// A key whose history was not shown to be linearizable.
#[derive(Clone, PartialEq, Eq)]
pub struct Violation {
    pub key: String,
    pub reason: Reason,
    /// The key's operations, in the order in which they started.
    pub history: Vec<Operation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// No order explains the replies. The one that got furthest could not place the operation at
    /// this index of [`Violation::history`].
    NotLinearizable { stuck_at: usize },
    /// The operation at this index returned before it started.
    Malformed { index: usize },
    /// The search ran out of steps, and so proves nothing. Ruling out every order is far harder
    /// than finding one, so a violation at `stuck_at` is still the likeliest cause.
    GaveUp { stuck_at: usize },
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verdict, marked) = match self.reason {
            Reason::NotLinearizable { stuck_at } => ("is not linearizable", stuck_at),
            Reason::Malformed { index } => ("has a reply before its request", index),
            Reason::GaveUp { stuck_at } => ("had no valid order when the search gave up", stuck_at),
        };
        writeln!(f, "the history of key {:?} {verdict}:", self.key)?;
        for (index, operation) in self.history.iter().enumerate() {
            let mark = if marked == index { "=>" } else { "  " };
            writeln!(f, "{mark} {operation}")?;
        }
        Ok(())
    }
}

/// As `Display`, so that `unwrap` prints a history that can be read.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Violation {}
