//! Asks Linux not to interrupt another thread each time that one of the node's wakes.
//!
//! On an idle core this changes nothing. On busy ones, requests gather while the running thread
//! finishes its slice, and the node takes more of them for each context switch.

use nix::libc::{SCHED_BATCH, SCHED_OTHER, sched_getscheduler, sched_param, sched_setscheduler};

/// Applies to this thread and to those that it starts. It leaves alone a policy that the operator
/// chose, and a refusal costs only speed.
#[allow(unsafe_code)]
pub fn prefer_batches() {
    // SAFETY: Neither call keeps a pointer, and the parameter outlives the call that reads it.
    unsafe {
        if sched_getscheduler(0) == SCHED_OTHER {
            sched_setscheduler(0, SCHED_BATCH, &sched_param { sched_priority: 0 });
        }
    }
}
