//! The differential fuzzer: random requests, a real Redis, and the comparison of what comes back.
//!
//! The tests of `quorate-commands` point it at the command table in process, and this package's
//! binary at a cluster. See `docs/differential.md`.

mod check;
mod compare;
mod connection;
mod frame;
mod generator;
mod grammar;
pub mod redis;
mod shrink;

pub use compare::{compare_data, compare_replies, start_afresh};
pub use connection::Connection;
pub use frame::Frame;
pub use generator::{Case, Generator, Step};
use quorate_resp::{Limits, Request, RequestBuffer, encode_request};
pub use shrink::shrink;

pub type Words = Vec<Vec<u8>>;

/// Either of the two servers under comparison.
pub trait Server {
    fn call(&mut self, request: &[Vec<u8>]) -> Frame;

    /// No command in it waits for data.
    fn pipeline(&mut self, requests: &[Words]) -> Vec<Frame> {
        requests.iter().map(|request| self.call(request)).collect()
    }

    fn run(&mut self, line: &str) -> Frame {
        self.call(&words(line))
    }

    /// The reply as `redis-cli` prints it.
    fn show(&mut self, line: &str) -> String {
        self.run(line).to_string()
    }
}

/// Splits a line as `redis-cli` does.
pub fn words(line: &str) -> Words {
    let mut buffer = RequestBuffer::default();
    buffer.bytes_mut().extend(format!("{line}\n").bytes());
    buffer.parse(&Limits::DEFAULT, 1).unwrap();
    buffer.get(0).iter().map(Vec::from).collect()
}

pub fn with_request<T>(words: &[Vec<u8>], run: impl FnOnce(Request) -> T) -> T {
    let mut buffer = RequestBuffer::default();
    *buffer.bytes_mut() = encode_request(words);
    buffer.parse(&Limits::DEFAULT, 1).unwrap();
    run(buffer.get(0))
}
