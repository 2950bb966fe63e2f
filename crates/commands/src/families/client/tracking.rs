//! The subcommands of `CLIENT` for client-side caching.

use std::sync::Arc;

use quorate_keyspace::MAX_KEY_BYTES;

use super::is_on;
use crate::args::Keyword;
use crate::error::{ClientError, quote};
use crate::families::prelude::*;
use crate::switchboard::{Tracking, TrackingMode};

/// The most prefixes of one connection.
const MAX_PREFIXES: usize = 1024;

/// The options of `CLIENT TRACKING`, as they were sent.
#[derive(Default)]
struct Options<'a> {
    tracking: Tracking,
    prefixes: Vec<&'a [u8]>,
    is_broadcast: bool,
    is_opt_in: bool,
    is_opt_out: bool,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>, host: &dyn Host) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"REDIRECT" if args.len() > 0 => {
                    if options.tracking.redirect.is_some() {
                        return Err(ClientError::SecondRedirect.into());
                    }
                    let id = args.integer()? as u64;
                    let target = host.client(id).ok_or(ClientError::NoSuchRedirect)?;
                    options.tracking.redirect = Some((id, target.session.mailbox));
                }
                b"PREFIX" => options.prefixes.push(args.bytes()?),
                b"BCAST" => options.is_broadcast = true,
                b"OPTIN" => options.is_opt_in = true,
                b"OPTOUT" => options.is_opt_out = true,
                b"NOLOOP" => options.tracking.no_loop = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }

    fn mode(&self, old: Option<TrackingMode>) -> Result<TrackingMode, ClientError> {
        use TrackingMode::*;
        if !self.is_broadcast && !self.prefixes.is_empty() {
            return Err(ClientError::PrefixWithoutBroadcast);
        }
        if old.is_some_and(|old| (old == Broadcast) != self.is_broadcast) {
            return Err(ClientError::ModeSwitch("BCAST mode on/off"));
        }
        match (self.is_broadcast, self.is_opt_in, self.is_opt_out) {
            (true, false, false) => Ok(Broadcast),
            (true, ..) => Err(ClientError::OptionWithBroadcast),
            (_, true, true) => Err(ClientError::OptInAndOut),
            (_, true, _) if old != Some(OptOut) => Ok(OptIn),
            (_, _, true) if old != Some(OptIn) => Ok(OptOut),
            (_, false, false) => Ok(Reads),
            _ => Err(ClientError::ModeSwitch("OPTIN/OPTOUT mode")),
        }
    }

    /// New prefixes are added to the old ones, and all else is replaced.
    fn apply_to(self, old: Option<&Tracking>) -> Result<Tracking, ClientError> {
        let mode = self.mode(old.map(|old| old.mode))?;
        let mut prefixes = old.map(|old| old.prefixes.clone()).unwrap_or_default();
        if prefixes.len() + self.prefixes.len() > MAX_PREFIXES {
            return Err(ClientError::TooManyPrefixes(MAX_PREFIXES));
        }
        for (index, prefix) in self.prefixes.iter().enumerate() {
            if prefix.len() > MAX_KEY_BYTES {
                return Err(ClientError::TooLong("prefix", MAX_KEY_BYTES));
            }
            let existing = prefixes.iter().map(|other| ("an existing", &other[..]));
            let later = self.prefixes[index + 1..].iter().map(|&other| ("another provided", other));
            let overlaps = |other: &[u8]| other.starts_with(prefix) || prefix.starts_with(other);
            if let Some((which, other)) = existing.chain(later).find(|it| overlaps(it.1)) {
                let (prefix, other) = (quote(prefix), quote(other));
                return Err(ClientError::PrefixOverlap { prefix, which, other });
            }
        }
        if self.is_broadcast && self.prefixes.is_empty() {
            prefixes.insert(Box::default());
        }
        prefixes.extend(self.prefixes.into_iter().map(Box::from));
        Ok(Tracking { mode, prefixes, ..self.tracking })
    }
}

pub(super) fn set(
    session: &mut Session,
    host: &dyn Host,
    mut args: Args,
    reply: &mut Reply,
) -> Outcome {
    let switch = args.bytes()?;
    let options = Options::parse(args, host)?;
    let caches = &host.switchboard().caches;
    if is_on(switch)? {
        let tracking = Arc::new(options.apply_to(session.tracking.as_deref())?);
        caches.start(session.id, session.mailbox.clone(), tracking.clone());
        session.tracking = Some(tracking);
    } else {
        caches.stop(session.id);
        (session.tracking, session.caching) = (None, None);
    }
    host.refresh_interest();
    session.ends_round = true;
    reply.ok();
    Ok(())
}

pub(super) fn caching(
    session: &mut Session,
    _: &dyn Host,
    mut args: Args,
    reply: &mut Reply,
) -> Outcome {
    let mode = session.tracking.as_ref().ok_or(ClientError::CachingWithoutTracking)?.mode;
    session.caching = Some(match (Keyword::new(args.bytes()?).upper(), mode) {
        (b"YES", TrackingMode::OptIn) => true,
        (b"NO", TrackingMode::OptOut) => false,
        (b"YES", _) => return Err(ClientError::CachingInWrongMode("YES", "OPTIN").into()),
        (b"NO", _) => return Err(ClientError::CachingInWrongMode("NO", "OPTOUT").into()),
        _ => return Err(CommandError::Syntax),
    });
    session.ends_round = true;
    reply.ok();
    Ok(())
}

pub(super) fn getredir(session: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.integer(redirect_id(session));
    Ok(())
}

pub(super) fn info(session: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let off = Tracking::default();
    let tracking = session.tracking.as_deref().unwrap_or(&off);
    let flags = [
        (if session.tracking.is_some() { "on" } else { "off" }, true),
        ("bcast", tracking.mode == TrackingMode::Broadcast),
        ("optin", tracking.mode == TrackingMode::OptIn),
        ("caching-yes", tracking.mode == TrackingMode::OptIn && session.caching.is_some()),
        ("optout", tracking.mode == TrackingMode::OptOut),
        ("caching-no", tracking.mode == TrackingMode::OptOut && session.caching.is_some()),
        ("noloop", tracking.no_loop),
        ("broken_redirect", has_broken_redirect(tracking)),
    ];
    let flags = flags.iter().filter(|flag| flag.1);
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.clone().count());
    flags.for_each(|flag| reply.bulk(flag.0));
    reply.bulk("redirect");
    reply.integer(redirect_id(session));
    reply.bulk("prefixes");
    reply.array(tracking.prefixes.len());
    tracking.prefixes.iter().for_each(|prefix| reply.bulk(prefix));
    Ok(())
}

/// -1 without tracking, and 0 without a redirect.
pub(super) fn redirect_id(session: &Session) -> i64 {
    let id = |tracking: &Tracking| tracking.redirect.as_ref().map_or(0, |it| it.0 as i64);
    session.tracking.as_deref().map_or(-1, id)
}

pub(super) fn has_broken_redirect(tracking: &Tracking) -> bool {
    tracking.redirect.as_ref().is_some_and(|(_, target)| target.ending().is_some())
}
