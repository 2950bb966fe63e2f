//! What clients asked, and what they were told.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    pub client: u32,
    pub key: String,
    pub call: Call,
    pub started: u64,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Call {
    /// Answered with `Value` or `Nil`.
    Get,
    /// Answered with `Ok`.
    Set(String),
    /// Answered with `Integer`: 1 if the key was there, or else 0.
    Delete,
    /// Answered with `Integer`: the new value.
    Increment(i64),
    /// Answered with `Integer`: the new length.
    Append(String),
    /// `SET key value IFEQ expected`, answered with `Ok` or `Nil`.
    CompareAndSet { expected: String, value: String },
    /// Adds an element, which no other push has, to a queue. Any reply acknowledges it.
    Push(String),
    /// Takes a queue's oldest element. Answered with `Value` or `Nil`.
    Pop,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Returned {
        at: u64,
        reply: Reply,
    },
    /// Refused, with the promise that it never takes effect.
    NotApplied,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Ok,
    Nil,
    Integer(i64),
    Value(String),
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Operation { client, call, started, .. } = self;
        match &self.outcome {
            Outcome::Returned { at, reply } => {
                write!(f, "{started}..{at} client {client}: {call:?} -> {reply:?}")
            }
            Outcome::NotApplied => write!(f, "{started}.. client {client}: {call:?} not applied"),
            Outcome::Unknown => write!(f, "{started}.. client {client}: {call:?} unknown"),
        }
    }
}
