//! The Redis wire protocol, RESP2 and RESP3, from the server's side.
//!
//! A connection owns one [`RequestBuffer`] and one [`Reply`]. Requests are parsed where they were
//! read and replies are written where they will be sent from, so a request allocates nothing.
//! This crate does no I/O and knows no commands.

mod buffer;
mod error;
mod frame;
mod inline;
mod integer;
mod limits;
mod multibulk;
mod reply;
mod request;

pub use buffer::RequestBuffer;
pub use error::ProtocolError;
pub use frame::{BadFrame, Frame, FrameScanner};
pub use integer::parse_integer;
pub use limits::Limits;
pub use reply::{DeferredArray, MAX_REPLY_BYTES, Protocol, Reply, ReplyTooLarge};
pub use request::{Request, Requests, encode_request};
