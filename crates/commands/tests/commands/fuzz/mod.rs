//! The differential fuzzer. `shapes/README.md` says how to run it and how to add to it.

mod check;
mod compare;
mod generator;
mod grammar;
mod shrink;

pub use compare::{compare_data, compare_replies};
pub use generator::{Case, Generator, Step};
pub use shrink::shrink;
