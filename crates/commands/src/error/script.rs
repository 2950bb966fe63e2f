//! The errors of scripts and functions.

use crate::MAX_REGISTRY_BYTES;
use crate::families::script::{MAX_SCRIPT_BYTES, MAX_WRITTEN_BYTES};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptError {
    // Starting one.
    #[error("NOSCRIPT No matching script. Please use EVAL.")]
    NoScript,
    #[error("ERR Function not found")]
    NoFunction,
    #[error("ERR Bad number of keys provided")]
    BadKeyCount,
    #[error("ERR Number of keys can't be negative")]
    NegativeKeyCount,
    #[error("ERR Number of keys can't be greater than number of args")]
    TooFewKeys,
    #[error("ERR script exceeds maximum allowed size ({MAX_SCRIPT_BYTES} bytes)")]
    TooLong,
    #[error("ERR Error compiling script (new function): {0}")]
    ScriptSyntax(Box<str>),
    #[error("ERR Invalid script shebang")]
    UnendedShebang,
    #[error("ERR Invalid engine in script shebang")]
    MalformedShebang,
    #[error("ERR Unexpected {0} in script shebang: {1}")]
    UnexpectedInShebang(&'static str, Box<str>),
    #[error("ERR Unknown lua shebang option: {0}")]
    UnknownShebangOption(Box<str>),
    #[error("ERR Can not run script on cluster, 'no-cluster' flag is set.")]
    NoCluster,
    #[error("ERR Can not execute a script with write flag using *_ro command.")]
    MayWrite,

    // The commands that it calls.
    #[error("ERR Unknown Redis command called from script")]
    UnknownCommand,
    #[error("ERR Wrong number of args calling Redis command from script")]
    WrongArity,
    #[error("ERR Invalid command passed to redis.acl_check_cmd()")]
    UnknownCommandToCheck,
    #[error("ERR Wrong number of args for redis.acl_check_cmd()")]
    WrongArityToCheck,
    #[error("ERR This Redis command is not allowed from script")]
    NotAllowed,
    #[error("ERR Write commands are not allowed from read-only scripts.")]
    ReadOnly,
    #[error("ERR Script attempted to access a non local key in a cluster node")]
    NotLocal,
    #[error(
        "ERR Command '{0}' in script attempted to access keys that don't hash to the same slot"
    )]
    CommandCrossesSlots(&'static str),
    #[error("ERR Script attempted to access keys that do not hash to the same slot")]
    CrossesSlots,

    // Its end.
    /// The text starts with a code.
    #[error("{0}")]
    Raised(Box<str>),
    #[error("ERR Script killed by user with SCRIPT KILL... script: {0}")]
    Killed(Box<str>),
    #[error("ERR script wrote more than {MAX_WRITTEN_BYTES} bytes, and its writes were undone")]
    WroteTooMuch,
    #[error("BUSY Redis is busy running a script. You can only call {0} KILL or SHUTDOWN NOSAVE.")]
    Busy(&'static str),
    #[error("NOTBUSY No scripts in execution right now.")]
    NotBusy,

    // `SCRIPT` and `FUNCTION`.
    #[error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")]
    ScriptFlushMode,
    #[error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")]
    FunctionFlushMode,
    #[error("ERR Use SCRIPT DEBUG YES/SYNC/NO")]
    DebugMode,
    #[error("ERR The Lua debugger is not supported")]
    NoDebugger,
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try FUNCTION HELP.")]
    TooManyArguments(Box<str>),
    #[error("ERR Unknown option given: {0}")]
    UnknownOption(Box<str>),
    #[error("ERR Unknown argument {0}")]
    UnknownArgument(Box<str>),
    #[error("ERR library name argument was not given")]
    NoPattern,
    #[error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")]
    RestorePolicy,
    #[error("ERR DUMP payload version or checksum are wrong")]
    PayloadFooter,
    #[error("ERR given type is not a function")]
    PayloadType,
    #[error("ERR Failed loading library payload")]
    PayloadDamaged,

    // Libraries.
    #[error("ERR Missing library metadata")]
    NoMetadata,
    #[error("ERR Invalid library metadata")]
    MalformedMetadata,
    #[error("ERR Invalid metadata value given: {0}")]
    UnknownMetadata(Box<str>),
    #[error("ERR Invalid metadata value, name argument was given multiple times")]
    NamedTwice,
    #[error("ERR Library name was not given")]
    Unnamed,
    #[error(
        "ERR Library names can only contain letters, numbers, or underscores(_) and must be at \
         least one character long"
    )]
    InvalidName,
    #[error("ERR Engine '{0}' not found")]
    UnknownEngine(Box<str>),
    #[error("ERR Error compiling function: {0}")]
    LibrarySyntax(Box<str>),
    #[error("ERR Error registering functions: {0}")]
    Registering(Box<str>),
    #[error("ERR No functions registered")]
    NoFunctions,
    #[error("ERR Library '{0}' already exists")]
    LibraryExists(Box<str>),
    #[error("ERR Library {0} already exists")]
    RestoredLibraryExists(Box<str>),
    #[error("ERR Function {0} already exists")]
    FunctionExists(Box<str>),
    #[error("ERR function libraries exceed maximum allowed size ({MAX_REGISTRY_BYTES} bytes)")]
    LibrariesTooLong,
    #[error("ERR Library not found")]
    NoLibrary,
}
