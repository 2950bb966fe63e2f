//! Runs the command table in process, and holds it to a real `redis-server` found on `PATH`.

mod budgets;
mod differential;
mod field_expiry;
mod frame;
mod fuzz;
mod host;
mod local;
mod node;
mod payloads;
mod redis;
mod stories;
mod table;
mod uniform_picks;
mod usage;

use frame::Frame;
use quorate_resp::{Limits, Request, RequestBuffer, encode_request};

type Words = Vec<Vec<u8>>;

/// Either of the two servers under comparison.
trait Server {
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
fn words(line: &str) -> Words {
    let mut buffer = RequestBuffer::default();
    buffer.bytes_mut().extend(format!("{line}\n").bytes());
    buffer.parse(&Limits::DEFAULT, 1).unwrap();
    buffer.get(0).iter().map(Vec::from).collect()
}

fn with_request<T>(words: &[Vec<u8>], run: impl FnOnce(Request) -> T) -> T {
    let mut buffer = RequestBuffer::default();
    *buffer.bytes_mut() = encode_request(words);
    buffer.parse(&Limits::DEFAULT, 1).unwrap();
    run(buffer.get(0))
}
