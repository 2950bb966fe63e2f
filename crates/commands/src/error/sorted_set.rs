//! The errors of sorted sets.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SortedSetError {
    #[error("ERR INCR option supports a single increment-element pair")]
    SeveralIncrements,
    #[error("ERR resulting score is not a number (NaN)")]
    ScoreNotANumber,
    #[error("ERR min or max is not a float")]
    BadScoreBound,
    #[error("ERR min or max not valid string range item")]
    BadMemberBound,
    #[error(
        "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX"
    )]
    LimitByRank,
    #[error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")]
    ScoresByMember,
    #[error("ERR at least 1 input key is needed for '{0}' command")]
    NoInputKeys(&'static str),
    #[error("ERR weight value is not a float")]
    BadWeight,
    #[error("ERR LIMIT can't be negative")]
    NegativeLimit,
}
