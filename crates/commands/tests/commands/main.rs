//! Runs the command table in process, and holds it to a real `redis-server` found on `PATH`.

mod differential;
mod field_expiry;
mod frame;
mod generator;
mod host;
mod local;
mod node;
mod redis;
mod stories;
mod table;
mod uniform_picks;

use frame::Frame;
use quorate_resp::{Limits, RequestBuffer};

type Words = Vec<Vec<u8>>;

/// Either of the two servers under comparison.
trait Server {
    fn call(&mut self, request: &[Vec<u8>]) -> Frame;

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
