//! `TOPIC READY`: waiting as `XREADGROUP` does, without taking anything.

use std::time::Duration;

use quorate_types::stream::Id;

use super::read::parse_timeout;
use super::{Reader, Reading};
use crate::families::prelude::*;
use crate::{Wait, Want};

/// A missing key or group counts as ready, since a read would answer at once.
pub(crate) fn ready(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, group, now) = (args.bytes()?, args.bytes()?, view.now());
    let timeout_ms = match args.keyword() {
        None => None,
        Some(word) if word.upper() == b"BLOCK" && args.len() == 1 => {
            Some(parse_timeout(args.bytes()?, now)?)
        }
        Some(_) => return Err(CommandError::Syntax),
    };
    let (sources, group) = (vec![(key.into(), Id::MAX)], Some(group.into()));
    let reading = Reading { sources, group, claim_ms: None, least: 1 };
    let ready_at = reading.ready_at(view, Reader::new(args.budget()).access)?;
    if let Some(ms) = timeout_ms.filter(|_| ready_at > now) {
        let timeout = (ms > 0).then(|| Duration::from_millis(ms));
        let mut wait = Wait::for_want(Want::Entries(reading), [key], timeout);
        wait.retry_at = ready_at;
        return Err(wait.into());
    }
    reply.count((ready_at <= now).into());
    Ok(())
}
