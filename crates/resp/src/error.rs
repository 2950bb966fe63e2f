//! The ways in which input can fail to be a request.

/// Input that cannot be parsed. The server sends it as an error and closes the connection.
///
/// `Display` is the wire text without the leading dash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("ERR Protocol error: invalid multibulk length")]
    InvalidArgumentCount,
    #[error("ERR Protocol error: invalid bulk length")]
    InvalidBulkLength,
    #[error("ERR Protocol error: unauthenticated multibulk length")]
    UnauthenticatedArgumentCount,
    #[error("ERR Protocol error: unauthenticated bulk length")]
    UnauthenticatedBulkLength,
    #[error("ERR Protocol error: too big mbulk count string")]
    ArgumentCountLineTooLong,
    #[error("ERR Protocol error: too big bulk count string")]
    BulkLengthLineTooLong,
    #[error("ERR Protocol error: expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
    #[error("ERR Protocol error: expected CRLF after bulk data")]
    UnterminatedBulk,
    #[error("ERR Protocol error: too big request")]
    RequestTooLarge,
    #[error("ERR Protocol error: too big inline request")]
    InlineTooLong,
    #[error("ERR Protocol error: unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("ERR Protocol error: this port speaks the Redis protocol, not HTTP")]
    Http,
}
