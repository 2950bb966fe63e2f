//! The errors of topics.

use crate::families::topic::{MAX_NAME_BYTES, MAX_REQUEST_BYTES};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopicError {
    #[error("NOTOPIC No such topic")]
    Missing,
    #[error("BUSYTOPIC Topic name already exists")]
    Exists,
    #[error("ERR a topic's name is 1 to {MAX_NAME_BYTES} letters, digits and marks from . _ - :")]
    InvalidName,
    #[error("ERR the name of a group or consumer is 1 to {MAX_NAME_BYTES} bytes")]
    InvalidMember,
    #[error("ERR Invalid message ID for this topic")]
    InvalidId,
    #[error("ERR {0} must be between {1} and {2}")]
    NotBetween(&'static str, u64, u64),
    #[error("ERR TOPIC request exceeds maximum allowed size ({MAX_REQUEST_BYTES} bytes)")]
    TooLarge,
    #[error("ERR too many partitions are being read through this node")]
    TooManyReaders,
    /// A partition's own error, from its code on.
    #[error("{0}")]
    Partition(Box<str>),
}
