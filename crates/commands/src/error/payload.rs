//! The errors of `DUMP`, `RESTORE` and `MIGRATE`.

use quorate_rdb::{Error, MAX_EXPANDED_BYTES};

use super::CommandError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PayloadError {
    #[error("BUSYKEY Target key name already exists.")]
    BusyKey,
    #[error("ERR Invalid TTL value, must be >= 0")]
    Ttl,
    #[error("ERR Invalid IDLETIME value, must be >= 0")]
    IdleTime,
    #[error("ERR Invalid FREQ value, must be >= 0 and <= 255")]
    Frequency,
    #[error("ERR DUMP payload version or checksum are wrong")]
    Footer,
    #[error("ERR Bad data format")]
    Format,
    #[error("ERR payload exceeds maximum allowed size ({MAX_EXPANDED_BYTES} bytes)")]
    TooLarge,

    #[error("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string")]
    KeyBesideKeys,
    #[error("ERR MIGRATE is not allowed inside a script or a transaction")]
    Nested,
    #[error("IOERR error or timeout connecting to the client")]
    Connecting,
    #[error("IOERR error or timeout {0} to target instance")]
    Transfer(&'static str),
    #[error("ERR Target instance replied with error: {0}")]
    Target(Box<str>),
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        Self::Payload(match error {
            Error::Footer => PayloadError::Footer,
            Error::Format => PayloadError::Format,
            Error::TooLarge => PayloadError::TooLarge,
        })
    }
}
