//! The parts of the fake host.

mod messaging;
mod operating;
mod scripting;
