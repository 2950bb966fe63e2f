//! The errors of lists, and of `SORT`.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListError {
    #[error("ERR index out of range")]
    IndexOutOfRange,
    #[error(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use \
         negative to start from the end of the list"
    )]
    ZeroRank,
    #[error("ERR {0} can't be negative")]
    Negative(&'static str),
    #[error(
        "ERR {0} option of SORT denied in Cluster mode when keys formed by the pattern may be in \
         different slots."
    )]
    PatternLeavesSlot(&'static str),
    #[error("ERR One or more scores can't be converted into double")]
    WeightNotAFloat,
}
