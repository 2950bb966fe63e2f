//! Every error that a command can answer with, worded for the wire. Those that only one family gives
//! are in its own file.

mod array;
mod bitmap;
mod client;
mod config;
mod geo;
mod hash;
mod list;
mod payload;
mod script;
mod set;
mod sorted_set;
mod stream;
mod topic;
mod transaction;

use quorate_keyspace::{MAX_KEY_BYTES, Slot, WrongType};
use quorate_resp::{MAX_REPLY_BYTES, ReplyTooLarge, Request};

pub(crate) use self::array::ArrayError;
pub(crate) use self::bitmap::BitmapError;
pub(crate) use self::client::ClientError;
pub(crate) use self::config::ConfigError;
pub(crate) use self::geo::GeoError;
pub(crate) use self::hash::HashError;
pub(crate) use self::list::ListError;
pub(crate) use self::payload::PayloadError;
pub(crate) use self::script::ScriptError;
pub(crate) use self::set::SetError;
pub(crate) use self::sorted_set::SortedSetError;
pub(crate) use self::stream::StreamError;
pub use self::topic::TopicError;
pub use self::transaction::TransactionError;
use crate::session::MAX_LABEL_BYTES;
use crate::{Deferral, MAX_REGISTRY_BYTES};

/// How much of a client's input an error repeats.
const QUOTED_BYTES: usize = 128;

/// Why a command failed. `Display` is the wire text without the leading dash.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    /// Never sent: the server runs the command again.
    #[error("ERR the command was put off")]
    Deferred(Deferral),

    #[error(transparent)]
    Array(#[from] ArrayError),
    #[error(transparent)]
    Bitmap(#[from] BitmapError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Geo(#[from] GeoError),
    #[error(transparent)]
    Hash(#[from] HashError),
    #[error(transparent)]
    List(#[from] ListError),
    #[error(transparent)]
    Payload(#[from] PayloadError),
    #[error(transparent)]
    Script(#[from] ScriptError),
    #[error(transparent)]
    Set(#[from] SetError),
    #[error(transparent)]
    SortedSet(#[from] SortedSetError),
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Transaction(#[from] TransactionError),

    // Routing and the state of the node.
    #[error("MOVED {slot} {host}:{port}")]
    Moved { slot: Slot, host: String, port: u16 },
    #[error("CROSSSLOT Keys in request don't hash to the same slot")]
    CrossSlot,
    #[error("CLUSTERDOWN The cluster is down")]
    ClusterDown,
    #[error("TRYAGAIN The slot is not being served right now, and the command was not applied")]
    TryAgain,
    #[error("UNCERTAIN The write may or may not have been applied")]
    Uncertain,
    #[error("NOSPACE The disk is nearly full, and the write was not applied")]
    DiskFull,
    #[error("OOM command not allowed when used memory > 'maxmemory'.")]
    OutOfMemory,
    #[error("UNBLOCKED client unblocked via CLIENT UNBLOCK")]
    Unblocked,
    #[error("ERR max number of clients reached")]
    MaxClients,

    // Finding the command.
    #[error("ERR unknown command {0}")]
    UnknownCommand(Box<str>),
    #[error("ERR unknown subcommand '{subcommand}'. Try {} HELP.", command.to_uppercase())]
    UnknownSubcommand { command: &'static str, subcommand: Box<str> },
    #[error("ERR wrong number of arguments for '{0}' command")]
    WrongArity(&'static str),

    #[error("ERR Command not allowed inside a transaction")]
    NotInTransaction,

    // Arguments in general.
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("ERR {0} should be greater than 0")]
    NotAboveZero(&'static str),
    #[error("ERR timeout is not a float or out of range")]
    TimeoutNotAFloat,
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR {0} is not an integer or out of range")]
    NotAnInteger(&'static str),
    #[error("ERR {0} is not a valid float")]
    NotAFloat(&'static str),
    #[error("ERR value is out of range, value must between {0} and {1}")]
    OutOfRange(i64, i64),
    #[error("ERR value is out of range")]
    ValueOutOfRange,
    #[error("ERR value is out of range, must be positive")]
    NotPositive,
    #[error("ERR {0} is not allowed in cluster mode")]
    NotInCluster(&'static str),
    #[error("ERR invalid numkeys value")]
    InvalidKeyCount,
    #[error("ERR wrong number of key-value pairs")]
    WrongPairCount,

    // Sizes.
    #[error("ERR key exceeds maximum allowed size ({MAX_KEY_BYTES} bytes)")]
    KeyTooLong,
    #[error("ERR client name or attribute exceeds maximum allowed size ({MAX_LABEL_BYTES} bytes)")]
    LabelTooLong,
    #[error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")]
    StringTooLong,
    #[error("ERR reply exceeds maximum allowed size ({MAX_REPLY_BYTES} bytes)")]
    ReplyTooLarge,
    #[error(
        "ERR functions, settings and topics exceed maximum allowed size ({MAX_REGISTRY_BYTES} bytes)"
    )]
    RegistryTooLarge,

    // Strings and counters.
    #[error("ERR offset is out of range")]
    OffsetOutOfRange,
    #[error("ERR increment or decrement would overflow")]
    Overflow,
    #[error("ERR decrement would overflow")]
    DecrementOverflow,
    #[error("ERR increment would produce NaN or Infinity")]
    NotFinite,
    #[error("ERR {0} cannot be Infinity")]
    Infinite(&'static str),
    #[error("ERR applied increment would overflow")]
    AppliedOverflow,
    #[error("ERR applied increment would be Infinity")]
    AppliedInfinite,
    #[error("ERR LBOUND can't be greater than UBOUND")]
    BoundsCrossed,
    #[error("ERR ENX flag requires an expiration")]
    EnxWithoutExpiry,
    #[error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")]
    InvalidCondition,
    #[error("ERR Key should be of string type if conditions are specified")]
    ConditionNeedsString,
    #[error("ERR must be exactly 16 hexadecimal characters")]
    InvalidDigest,
    #[error("ERR If you want both the length and indexes, please just use IDX.")]
    LcsLengthAndIndexes,
    #[error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")]
    LcsTooLarge,
    #[error("ERR The specified keys must contain string values")]
    LcsNeedsStrings,

    // Keys and deadlines.
    #[error("ERR no such key")]
    NoSuchKey,
    #[error("ERR source and destination objects are the same")]
    SameKey,
    #[error("ERR DB index is out of range")]
    NoSuchDatabase,
    #[error("ERR invalid cursor")]
    InvalidCursor,
    #[error("ERR NOVALUES option can only be used in HSCAN")]
    NoValuesOutsideHashScan,
    #[error("ERR invalid expire time in '{0}' command")]
    InvalidExpireTime(&'static str),
    #[error("ERR Unsupported option {0}")]
    UnsupportedOption(Box<str>),
    #[error("ERR {0} options at the same time are not compatible")]
    IncompatibleOptions(&'static str),

    // The handshake.
    #[error("NOAUTH Authentication required.")]
    NoAuth,
    #[error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO \
         <proto> AUTH <user> <pass> option can be used to authenticate the client and select the \
         RESP protocol version at the same time"
    )]
    HelloWithoutAuth,
    #[error("WRONGPASS invalid username-password pair or user is disabled.")]
    WrongPassword,
    #[error(
        "ERR AUTH <password> called without any password configured for the default user. Are you \
         sure your configuration is correct?"
    )]
    NoPasswordSet,
    #[error("NOPROTO unsupported protocol version")]
    UnsupportedProtocol,
    #[error("ERR Syntax error in HELLO option '{0}'")]
    HelloSyntax(Box<str>),
    #[error("ERR {0} cannot contain spaces, newlines or special characters.")]
    InvalidLabel(Box<str>),
    #[error("ERR Unrecognized option '{0}'")]
    UnrecognizedOption(Box<str>),
    #[error("ERR Unknown client type '{0}'")]
    UnknownClientType(Box<str>),
    #[error("ERR Invalid client ID")]
    InvalidClientId,
    #[error("ERR timeout is negative")]
    NegativeTimeout,
    #[error("ERR timeout is out of range")]
    TimeoutOutOfRange,

    // `CLUSTER` and `COMMAND`.
    #[error("ERR Invalid slot")]
    InvalidSlot,
    #[error("ERR Invalid slot or number of keys")]
    InvalidSlotOrCount,
    #[error("ERR Invalid command specified")]
    InvalidCommandSpecified,
    #[error("ERR The command has no key arguments")]
    NoKeyArguments,
    #[error("ERR Invalid number of arguments specified for command")]
    InvalidArgumentCountSpecified,
    #[error("ERR Invalid arguments specified for command")]
    InvalidArgumentsSpecified,
}

impl CommandError {
    #[cold]
    pub(crate) fn unknown_command(request: Request) -> Self {
        let mut text = format!("'{}'", quote(request.get(0)));
        if request.len() > 1 {
            text.push_str(", with args beginning with: ");
        }
        let end = text.len() + QUOTED_BYTES;
        for argument in request.iter().skip(1) {
            if text.len() >= end {
                break;
            }
            let shown = &argument[..argument.len().min(end - text.len())];
            text.push_str(&format!("'{}' ", quote(shown)));
        }
        Self::UnknownCommand(text.into())
    }
}

impl From<WrongType> for CommandError {
    fn from(_: WrongType) -> Self {
        Self::WrongType
    }
}

impl From<ReplyTooLarge> for CommandError {
    fn from(_: ReplyTooLarge) -> Self {
        Self::ReplyTooLarge
    }
}

/// The start of a client's argument, as text for an error.
pub(crate) fn quote(argument: &[u8]) -> Box<str> {
    let length = argument.iter().take(QUOTED_BYTES).take_while(|&&byte| byte != 0).count();
    String::from_utf8_lossy(&argument[..length]).into()
}
