//! The errors of sets.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("ERR Number of keys can't be greater than number of args")]
    TooFewKeys,
    #[error("ERR LIMIT can't be negative")]
    NegativeLimit,
}
