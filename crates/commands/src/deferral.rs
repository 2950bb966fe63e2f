//! The ways in which a command is put off: it needs a thread of its own, blocks from the disk, or
//! data to arrive.

use std::time::Duration;

use quorate_keyspace::{Kind, UnixMillis, View};
use quorate_resp::{Reply, Requests};
use quorate_types::Cold;
use quorate_types::stream::Access;

use crate::families::stream::Reading;
use crate::{CommandError, long_double};

/// Why a command has to run again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deferral {
    /// It needs more than its [`Budget`].
    TooSlow,
    Cold(Cold),
    Blocked(Box<Wait>),
}

/// How many elements a command may handle where it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget(usize);

impl Budget {
    /// Less than a millisecond of work.
    pub const QUICK: Self = Self(2048);
    /// Any work that can be counted, but no wait for the disk.
    pub const IN_MEMORY: Self = Self(usize::MAX - 1);
    pub const UNLIMITED: Self = Self(usize::MAX);

    /// Pays for handling `elements`. It can fail, and so comes before a command's first change.
    #[inline]
    pub(crate) fn spend(&mut self, elements: usize) -> Result<(), CommandError> {
        if self.0 != usize::MAX {
            self.0 =
                self.0.checked_sub(elements).ok_or(CommandError::Deferred(Deferral::TooSlow))?;
        }
        Ok(())
    }
}

/// What a blocking command wants of its keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Want {
    /// That any holds a value of this kind.
    Value(Kind),
    Entries(Reading),
}

impl Want {
    /// After a change to `key`: the instant from which the command is worth running again.
    pub fn ready_at(&self, key: &[u8], view: &mut View) -> UnixMillis {
        view.count_lookups(false);
        let ready_at = match self {
            Self::Value(kind) if view.get(key).is_some_and(|it| it.value.kind() == *kind) => None,
            Self::Value(_) => Some(UnixMillis::NEVER),
            Self::Entries(reading) => reading.ready_at(view, Access::Warm).ok(),
        };
        ready_at.unwrap_or(view.now())
    }
}

/// What a blocking command waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub want: Want,
    /// When it is worth running again, if nothing changes before.
    pub retry_at: UnixMillis,
    /// The request to run from now on in place of the one that was sent.
    pub again: Option<Restated>,
    /// The request that answers once the wait is over, or where there can be none.
    pub last_try: Option<Restated>,
    pub keys: Vec<Box<[u8]>>,
    /// `None` is for ever.
    pub timeout: Option<Duration>,
    /// Whether, where it cannot wait, it answers with a missing string instead of a missing list.
    gives_string: bool,
}

/// The words of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restated(pub(crate) Vec<Vec<u8>>);

impl Restated {
    /// It is the only one in them.
    pub fn to_requests(&self) -> Requests {
        let mut requests = Requests::default();
        requests.push(&self.0);
        requests
    }
}

impl Wait {
    pub(crate) fn new<'a>(
        kind: Kind,
        keys: impl IntoIterator<Item = &'a [u8]>,
        timeout: Option<Duration>,
    ) -> Self {
        Self::for_want(Want::Value(kind), keys, timeout)
    }

    pub(crate) fn for_want<'a>(
        want: Want,
        keys: impl IntoIterator<Item = &'a [u8]>,
        timeout: Option<Duration>,
    ) -> Self {
        let mut keys: Vec<Box<[u8]>> = keys.into_iter().map(Box::from).collect();
        keys.sort_unstable();
        keys.dedup();
        let (retry_at, again, last_try) = (UnixMillis::NEVER, None, None);
        Self { want, retry_at, again, last_try, keys, timeout, gives_string: false }
    }

    pub(crate) fn for_string(self) -> Self {
        Self { gives_string: true, ..self }
    }

    /// Parses a timeout in seconds.
    pub(crate) fn timeout(text: &[u8], now: UnixMillis) -> Result<Option<Duration>, CommandError> {
        let seconds = long_double::parse(text).ok_or(CommandError::TimeoutNotAFloat)?;
        let millis = long_double::to_millis(seconds).ok_or(CommandError::TimeoutOutOfRange)?;
        match millis {
            ..0 => Err(CommandError::NegativeTimeout),
            0 => Ok(None),
            _ if millis.checked_add(now.0).is_none() => Err(CommandError::TimeoutOutOfRange),
            _ => Ok(Some(Duration::from_millis(millis as u64))),
        }
    }

    pub(crate) fn answer_at_once(&self, reply: &mut Reply) {
        if self.gives_string { reply.null() } else { reply.null_array() }
    }
}

impl From<Wait> for CommandError {
    fn from(wait: Wait) -> Self {
        Self::Deferred(Deferral::Blocked(Box::new(wait)))
    }
}
