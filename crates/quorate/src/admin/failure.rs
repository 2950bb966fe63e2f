//! How a command ends.

use ureq::http::StatusCode;

/// The exit statuses that `docs/admin.md` lists. clap gives 2 for bad flags.
#[derive(Clone, Copy)]
pub enum Status {
    Success = 0,
    NotDone = 1,
    Refused = 3,
    NoAnswer = 4,
    Degraded = 5,
    Unavailable = 6,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Nothing has changed.
    #[error("{cause}")]
    Refused { status: StatusCode, cause: String },
    /// The call reached no node.
    #[error("{0}")]
    Unsent(String),
    /// The call may have taken effect.
    #[error("{0}")]
    Unanswered(String),
}

impl Failure {
    pub fn status(&self) -> Status {
        match self {
            Self::Refused { .. } => Status::Refused,
            Self::Unsent(_) | Self::Unanswered(_) => Status::NoAnswer,
        }
    }
}
