//! What a client of a seeded run sends, and what the checker makes of the answers.

use quorate_checker::{Call, Outcome, Reply};
use quorate_keyspace::Slot;

use crate::client::Frame;

pub(crate) type Words = Vec<String>;

const NOT_APPLIED: [&str; 5] = ["MOVED", "TRYAGAIN", "CLUSTERDOWN", "NOSPACE", "EXECABORT"];

#[derive(Clone)]
pub(crate) struct Request {
    /// A key of its slot.
    pub key: String,
    /// Sent and answered a while before the rest.
    pub prelude: Vec<Words>,
    /// The last one's reply tells the outcome.
    pub commands: Vec<Words>,
    /// What it does to each of its keys, which always hold the same value. With none, only the
    /// replicas' digests check it.
    pub calls: Vec<(String, Call)>,
    /// The command that reads, or pops, what it writes.
    pub read: Words,
    /// Whether its keys may later vanish by themselves.
    pub expires: bool,
}

pub(crate) fn words(text: &str) -> Words {
    text.split(' ').map(str::to_owned).collect()
}

impl Request {
    /// The plain command for a call on a string.
    pub fn new(key: &str, call: Call) -> Self {
        let command = match &call {
            Call::Get => format!("GET {key}"),
            Call::Set(value) => format!("SET {key} {value}"),
            Call::Delete => format!("DEL {key}"),
            Call::Increment(amount) => format!("INCRBY {key} {amount}"),
            Call::Append(suffix) => format!("APPEND {key} {suffix}"),
            Call::CompareAndSet { expected, value } => format!("SET {key} {value} IFEQ {expected}"),
            Call::Push(_) | Call::Pop => unreachable!("a string is no queue"),
        };
        Self::unchecked(key, &command, &format!("GET {key}")).doing(call)
    }

    pub fn unchecked(key: &str, command: &str, read: &str) -> Self {
        let (commands, read) = (vec![words(command)], words(read));
        let (prelude, calls) = Default::default();
        Self { key: key.to_owned(), prelude, commands, calls, read, expires: false }
    }

    pub fn doing(self, call: Call) -> Self {
        Self { calls: vec![(self.key.clone(), call)], ..self }
    }

    pub fn in_transaction(mut self) -> Self {
        self.commands.insert(0, words("MULTI"));
        self.commands.push(words("EXEC"));
        self
    }

    pub fn reader(&self) -> Self {
        let call = if self.is_on_queue() { Call::Pop } else { Call::Get };
        let calls = self.calls.iter().map(|(key, _)| (key.clone(), call.clone())).collect();
        let commands = vec![self.read.clone()];
        Self { prelude: Vec::new(), commands, calls, expires: false, ..self.clone() }
    }

    pub fn slot(&self) -> Slot {
        Slot::of(self.key.as_bytes())
    }

    pub fn is_read(&self) -> bool {
        self.commands[0] == self.read && !self.is_on_queue()
    }

    pub fn is_on_queue(&self) -> bool {
        matches!(self.calls[..], [(_, Call::Push(_) | Call::Pop)])
    }

    /// `frames` answer the prelude and then the commands.
    ///
    /// # Panics
    /// If no correct server could have answered so.
    pub fn outcome(&self, frames: &[Frame], at: u64) -> Outcome {
        let last = frames.last().expect("a request has a command");
        let reply = match (last, last.error_code()) {
            (_, Some(code)) if NOT_APPLIED.contains(&code) => return Outcome::NotApplied,
            // A node whose disk fails under a read says so, and stops.
            (Frame::Error(text), _) if text.contains("a block of the stream cannot be read") => {
                return Outcome::NotApplied;
            }
            (_, Some("UNCERTAIN")) => return Outcome::Unknown,
            (Frame::Nil, _) if !self.prelude.is_empty() => return Outcome::NotApplied,
            (_, None) if self.calls.is_empty() => Some(Reply::Ok),
            _ => self.reply(last).filter(|reply| follows_its_watch(frames, reply)),
        };
        let reply = reply.unwrap_or_else(|| panic!("{:?} got {frames:?}", self.commands));
        Outcome::Returned { at, reply }
    }

    fn reply(&self, frame: &Frame) -> Option<Reply> {
        Some(match frame {
            Frame::Status(status) if status == "OK" => Reply::Ok,
            Frame::Nil => Reply::Nil,
            Frame::Integer(number) => Reply::Integer(*number),
            // A score is a double.
            Frame::Bulk(score) if self.commands[0][0] == "ZINCRBY" => {
                Reply::Integer(score.parse().ok()?)
            }
            Frame::Bulk(value) => Reply::Value(value.clone()),
            Frame::Array(popped) if self.is_on_queue() => return self.reply(popped.last()?),
            // One for each key. Any more answer a transaction's `PUBLISH`.
            Frame::Array(values) => {
                let values = values.get(..self.calls.len())?;
                return self.reply(values.first().filter(|_| values.is_sorted_by(PartialEq::eq))?);
            }
            _ => return None,
        })
    }
}

/// An increment that a watch lets through adds one to what was read under that watch.
fn follows_its_watch(frames: &[Frame], reply: &Reply) -> bool {
    match (frames, reply) {
        ([Frame::Status(_), Frame::Nil, ..], Reply::Integer(sum)) => *sum == 1,
        ([Frame::Status(_), Frame::Bulk(read), ..], Reply::Integer(sum)) => {
            *read == (sum - 1).to_string()
        }
        _ => true,
    }
}
