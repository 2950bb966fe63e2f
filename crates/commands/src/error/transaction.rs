//! The errors of `MULTI`, `EXEC` and `WATCH`.

use super::CommandError;
use crate::{MAX_QUEUED_BYTES, MAX_WATCHED_KEYS};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransactionError {
    #[error("ERR MULTI calls can not be nested")]
    Nested,
    #[error("ERR WATCH inside MULTI is not allowed")]
    LateWatch,
    #[error("ERR {0} without MULTI")]
    NotBegun(&'static str),
    #[error("ERR transaction exceeds maximum allowed size ({MAX_QUEUED_BYTES} bytes)")]
    TooLarge,
    #[error("ERR a connection may watch at most {MAX_WATCHED_KEYS} keys")]
    TooManyWatches,
    #[error("EXECABORT Transaction discarded because of previous errors.")]
    Spoiled,
    #[error("EXECABORT Transaction discarded because of: {0}")]
    Refused(Box<str>),
}

impl CommandError {
    /// The same, as the reason for which `EXEC` did not run. A redirect stays as it is.
    pub fn for_exec(self) -> Self {
        match self {
            Self::Moved { .. }
            | Self::CrossSlot
            | Self::ClusterDown
            | Self::TryAgain
            | Self::Uncertain
            | Self::Transaction(_) => self,
            _ => {
                let text = self.to_string();
                TransactionError::Refused(text.strip_prefix("ERR ").unwrap_or(&text).into()).into()
            }
        }
    }
}
