//! The two ways in which a command is put off: it needs a thread of its own, or data to arrive.

use std::time::Duration;

use quorate_keyspace::{Kind, UnixMillis};
use quorate_resp::Reply;

use crate::{CommandError, long_double};

/// Why a command has to run again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deferral {
    /// It needs more than its [`Budget`].
    TooSlow,
    Blocked(Box<Wait>),
}

/// How many elements a command may handle where it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget(usize);

impl Budget {
    /// Less than a millisecond of work.
    pub const QUICK: Self = Self(2048);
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

/// What a blocking command waits for: any of its keys to hold a value of one kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub kind: Kind,
    pub keys: Vec<Box<[u8]>>,
    /// `None` is for ever.
    pub timeout: Option<Duration>,
    /// Whether, where it cannot wait, it answers with a missing string instead of a missing list.
    gives_string: bool,
}

impl Wait {
    pub(crate) fn new<'a>(
        kind: Kind,
        keys: impl IntoIterator<Item = &'a [u8]>,
        timeout: Option<Duration>,
    ) -> Self {
        let mut keys: Vec<Box<[u8]>> = keys.into_iter().map(Box::from).collect();
        keys.sort_unstable();
        keys.dedup();
        Self { kind, keys, timeout, gives_string: false }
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
