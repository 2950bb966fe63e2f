//! The arguments that `LMPOP`, `BLMPOP`, `ZMPOP` and `BZMPOP` share.

use std::iter::Take;
use std::time::Duration;

use quorate_keyspace::UnixMillis;
use quorate_resp::parse_integer;

use super::prelude::*;
use crate::Wait;

/// `numkeys key [key ...] end [COUNT count]`
pub(super) struct MultiPop<'a, E> {
    pub keys: Take<Args<'a>>,
    pub end: E,
    pub count: usize,
}

impl<'a, E> MultiPop<'a, E> {
    /// `end_named` is given a word in upper case.
    pub fn parse(
        mut args: Args<'a>,
        end_named: fn(&[u8]) -> Option<E>,
    ) -> Result<Self, CommandError> {
        let key_count = above_zero(args.bytes()?, "numkeys")?;
        let keys = args.split_off(key_count).ok_or(CommandError::Syntax)?;
        let end = args.keyword().and_then(|word| end_named(word.upper()));
        let end = end.ok_or(CommandError::Syntax)?;
        let mut count = None;
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"COUNT" if count.is_none() => count = Some(above_zero(args.bytes()?, "count")?),
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(Self { keys, end, count: count.unwrap_or(1) })
    }

    /// The same after a timeout, which comes first and is checked last.
    pub fn parse_blocking(
        mut args: Args<'a>,
        end_named: fn(&[u8]) -> Option<E>,
        now: UnixMillis,
    ) -> Result<(Self, Option<Duration>), CommandError> {
        let timeout = args.bytes()?;
        Ok((Self::parse(args, end_named)?, Wait::timeout(timeout, now)?))
    }
}

fn above_zero(text: &[u8], subject: &'static str) -> Result<usize, CommandError> {
    match parse_integer(text) {
        Some(value @ 1..) => Ok(value as usize),
        _ => Err(CommandError::NotAboveZero(subject)),
    }
}
