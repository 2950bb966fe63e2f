//! The errors of `DUMP` and `RESTORE`.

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
