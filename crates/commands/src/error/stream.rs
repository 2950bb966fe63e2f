//! The errors of streams.

use quorate_types::stream::Unreadable;

use crate::{CommandError, Deferral};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    #[error("ERR a block of the stream cannot be read")]
    Damaged,

    // Ids.
    #[error("ERR Invalid stream ID specified as stream command argument")]
    InvalidId,
    #[error("ERR invalid {0} ID for the interval")]
    EmptyInterval(&'static str),
    #[error("ERR The ID specified in XADD must be greater than 0-0")]
    ZeroId,
    #[error("ERR The ID specified in XADD is equal or smaller than the target stream top item")]
    IdNotAboveLast,
    #[error("ERR The stream has exhausted the last possible ID, unable to add more items")]
    IdsExhausted,
    #[error("ERR The ID specified in XSETID is smaller than {0}")]
    LastIdBelow(&'static str),
    #[error(
        "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the history \
         of this consumer by specifying a proper ID, or use the > ID to get new messages. The {0} \
         ID would just return an empty result set."
    )]
    NotForGroups(char),
    #[error(
        "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
         <consumer> option."
    )]
    NewOnlyForGroups,

    // Options.
    #[error("ERR syntax error, {0}")]
    Syntax(&'static str),
    #[error("ERR The {0} argument must be >= 0.")]
    Negative(&'static str),
    #[error("ERR {0} must be a positive integer")]
    NotPositive(&'static str),
    #[error("ERR {0} specified multiple times")]
    Repeated(&'static str),
    #[error("ERR {0} must be between 1 and {1} {2}")]
    NotBetween(&'static str, u32, &'static str),
    #[error("ERR At least one parameter must be specified")]
    NoSettings,
    #[error("ERR Unrecognized {0} option '{1}'")]
    Unrecognized(&'static str, Box<str>),
    #[error("ERR Invalid {0} argument for {1}")]
    InvalidArgument(&'static str, &'static str),
    #[error("ERR unknown subcommand or wrong number of arguments for '{1}'. Try {0} HELP.")]
    SubcommandSyntax(&'static str, Box<str>),
    #[error("ERR The {0} option is only supported by XREADGROUP. You called XREAD instead.")]
    OnlyForGroups(&'static str),
    #[error("ERR Missing GROUP option for XREADGROUP")]
    MissingGroup,
    #[error("ERR Unbalanced '{0}' list of streams: for each stream key an {1} must be specified.")]
    Unbalanced(&'static str, &'static str),
    #[error("ERR IDS option is required")]
    MissingIds,
    #[error("ERR The `numids` parameter must match the number of arguments")]
    TooFewIds,
    #[error("ERR number of IDs doesn't match numids")]
    TooFewReleasedIds,
    #[error("ERR mode must be SILENT, FAIL, or FATAL")]
    ReleaseMode,
    #[error("ERR Invalid RETRYCOUNT value, must be >= 0")]
    NegativeRetryCount,
    #[error("ERR COUNT must be > 0")]
    ClaimCount,

    // Adding.
    #[error("ERR Elements are too large to be stored")]
    EntryTooLarge,
    #[error("ERR entries_added must be positive")]
    NegativeEntriesAdded,
    #[error("ERR The entries_added specified in XSETID is smaller than the target stream length")]
    EntriesAddedBelowLength,
    #[error("ERR {0} ID must be non-empty")]
    EmptyName(&'static str),
    #[error("ERR No such message in stream")]
    NoSuchEntry,
    #[error("ERR IID already exists for this producer with a different stream ID")]
    TagTaken,

    // Groups.
    #[error("BUSYGROUP Consumer Group name already exists")]
    GroupExists,
    #[error("NOGROUP No such key '{key}' or consumer group '{group}'{context}")]
    NoKeyOrGroup { key: Box<str>, group: Box<str>, context: &'static &'static str },
    #[error("NOGROUP No such consumer group '{group}' for key name '{key}'")]
    NoGroup { key: Box<str>, group: Box<str> },
    #[error(
        "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
         use the MKSTREAM option to create an empty stream automatically."
    )]
    GroupNeedsKey,
    #[error("ERR value for ENTRIESREAD must be positive or -1")]
    EntriesRead,
    #[error("ERR The DEADLETTER key must not be the stream itself")]
    DeadLetterIsSource,
    #[error("WRONGTYPE The DEADLETTER key holds a value that is not a stream")]
    DeadLetterType,
}

impl From<Unreadable> for CommandError {
    fn from(error: Unreadable) -> Self {
        match error {
            Unreadable::Cold(cold) => Self::Deferred(Deferral::Cold(cold)),
            Unreadable::Damaged => StreamError::Damaged.into(),
        }
    }
}
