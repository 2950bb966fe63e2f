//! The errors of `CLIENT`, pub/sub, `MONITOR` and `SLOWLOG`.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    #[error(
        "ERR Can't execute '{0}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are \
         allowed in this context"
    )]
    OnlyListening(&'static str),
    #[error("ERR {0} exceeds maximum allowed size ({1} bytes)")]
    TooLong(&'static str, usize),
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try {1} HELP.")]
    SubcommandSyntax(Box<str>, Box<str>),
    #[error("ERR Replica can't interact with the keyspace")]
    MonitorWithKeys,
    #[error("ERR MONITOR isn't allowed for DENY BLOCKING client")]
    MonitorInTransaction,
    #[error("ERR count should be greater than or equal to -1")]
    InvalidEntryCount,

    // Other connections.
    #[error("ERR No such client")]
    NoSuchClient,
    #[error("ERR No such user '{0}'")]
    NoSuchUser(Box<str>),
    #[error("ERR CLIENT PAUSE mode must be WRITE or ALL")]
    InvalidPauseMode,
    #[error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")]
    InvalidUnblockReason,

    // Tracking.
    #[error("ERR A client can only redirect to a single other client")]
    SecondRedirect,
    #[error("ERR The client ID you want redirect to does not exist")]
    NoSuchRedirect,
    #[error("ERR PREFIX option requires BCAST mode to be enabled")]
    PrefixWithoutBroadcast,
    #[error(
        "ERR You can't switch {0} before disabling tracking for this client, and then re-enabling \
         it with a different mode."
    )]
    ModeSwitch(&'static str),
    #[error("ERR OPTIN and OPTOUT are not compatible with BCAST")]
    OptionWithBroadcast,
    #[error("ERR You can't specify both OPTIN mode and OPTOUT mode")]
    OptInAndOut,
    #[error(
        "ERR Prefix '{prefix}' overlaps with {which} prefix '{other}'. Prefixes for a single client \
         must not overlap."
    )]
    PrefixOverlap { prefix: Box<str>, which: &'static str, other: Box<str> },
    #[error("ERR a connection may track at most {0} prefixes")]
    TooManyPrefixes(usize),
    #[error(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or \
         OPTOUT mode enabled"
    )]
    CachingWithoutTracking,
    #[error("ERR CLIENT CACHING {0} is only valid when tracking is enabled in {1} mode.")]
    CachingInWrongMode(&'static str, &'static str),
}
