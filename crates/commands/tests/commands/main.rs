//! Runs the command table in process, and holds it to a real `redis-server` found on `PATH`.

mod argument_types;
mod bits;
mod budgets;
mod differential;
mod field_expiry;
mod host;
mod local;
mod node;
mod payloads;
mod queues;
mod scripting;
mod stories;
mod table;
mod uniform_picks;
mod usage;

use quorate_differential::{Frame, Server, Words, redis, with_request, words};
