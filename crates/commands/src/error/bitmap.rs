//! The errors of bitmaps and HyperLogLogs.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BitmapError {
    #[error("ERR The bit argument must be 1 or 0.")]
    NotABit,
    #[error("ERR BITOP NOT must be called with a single source key.")]
    NeedsOneSource,
    #[error("ERR BITOP {0} must be called with at least two source keys.")]
    NeedsTwoSources(Box<str>),
    #[error(
        "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but \
         i64 is."
    )]
    InvalidFieldType,
    #[error("ERR Invalid OVERFLOW type specified")]
    InvalidOverflow,
    #[error("ERR BITFIELD_RO only supports the GET subcommand")]
    ReadOnlyFields,

    #[error("WRONGTYPE Key is not a valid HyperLogLog string value.")]
    NotASketch,
    #[error("INVALIDOBJ Corrupted HLL object detected")]
    DamagedSketch,
    #[error("ERR The specified key does not exist")]
    MissingSketch,
    #[error("ERR HLL encoding is not sparse")]
    NotSparse,
    #[error("ERR Unknown PFDEBUG subcommand '{0}'")]
    UnknownDebugAction(Box<str>),
    #[error("ERR Argument must be ON or OFF")]
    NotOnOrOff,
    #[error("TESTFAILED {0}")]
    SelfTestFailed(&'static str),
}
