//! The errors of hashes.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HashError {
    #[error("ERR hash value is not an integer")]
    NotAnInteger,
    #[error("ERR hash value is not a float")]
    NotAFloat,
    #[error("ERR value is NaN or Infinity")]
    InfiniteIncrement,

    // `FIELDS`, where it has a fixed place.
    #[error("ERR Mandatory argument FIELDS is missing or not at the right position")]
    MisplacedFields,
    #[error("ERR Number of fields must be a positive integer")]
    CountNotPositive,
    #[error("ERR The `numfields` parameter must match the number of arguments")]
    CountMismatch,

    // `FIELDS`, among options.
    #[error("ERR missing FIELDS argument")]
    MissingFields,
    #[error("ERR FIELDS keyword specified multiple times")]
    RepeatedFields,
    #[error("ERR FIELDS requires at least numfields and one field argument")]
    EmptyFields,
    #[error("ERR Parameter `numFields` should be greater than 0")]
    CountNotAboveZero,
    #[error("ERR invalid number of fields")]
    InvalidCount,
    #[error("ERR wrong number of arguments")]
    TooFewFields,

    // Those options.
    #[error("ERR unknown argument: {0}")]
    UnknownArgument(Box<str>),
    #[error("ERR Multiple condition flags specified")]
    SeveralConditions,
    #[error("ERR Only one of FXX or FNX arguments can be specified")]
    SeveralPresences,
    #[error("ERR Only one of EX, PX, EXAT, PXAT or {0} arguments can be specified")]
    SeveralExpiries(&'static str),
    #[error("ERR missing expire time")]
    MissingTime,
    #[error("ERR invalid expire time, must be >= 0")]
    NegativeTime,
}
