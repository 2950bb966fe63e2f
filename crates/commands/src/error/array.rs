//! The errors of arrays.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArrayError {
    #[error("ERR invalid {0}")]
    Invalid(&'static str),
    #[error("ERR {0} must be positive")]
    NotPositive(&'static str),
    #[error("ERR {0} index overflow")]
    IndexOverflow(&'static str),
    #[error("ERR range exceeds maximum of {0} items")]
    RangeTooLong(u64),
    #[error("ERR unknown operation")]
    UnknownOperation,
    #[error("ERR MATCH requires a value argument")]
    MatchWithoutValue,
    #[error("ERR too many predicates, maximum is {0}")]
    TooManyPredicates(usize),
    #[error("ERR regular expression is too long, maximum is {0} bytes")]
    RegexTooLong(usize),
    #[error("ERR regular expression is empty")]
    EmptyRegex,
    #[error("ERR invalid regular expression: {0}")]
    InvalidRegex(&'static str),
    #[error("ERR regular expression backreferences are not supported")]
    Backreference,
}
