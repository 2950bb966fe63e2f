//! Setting, reading and removing a key's deadline.

use quorate_keyspace::{Expiry, UnixMillis};

use super::key::delete;
use super::prelude::*;
use crate::args::integer;
use crate::deadline::TimeForm;
use crate::error::quote;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Generic.of([
    Command::write("expire", AtLeast(3), &[Update.at(1)], expire).flags(&[Fast])
        .doc("key seconds [NX|XX|GT|LT]", "Sets a deadline in seconds from now."),
    Command::write("pexpire", AtLeast(3), &[Update.at(1)], pexpire).flags(&[Fast])
        .doc("key milliseconds [NX|XX|GT|LT]", "Sets a deadline in milliseconds from now."),
    Command::write("expireat", AtLeast(3), &[Update.at(1)], expireat).flags(&[Fast])
        .doc("key unix-seconds [NX|XX|GT|LT]", "Sets a deadline in Unix seconds."),
    Command::write("pexpireat", AtLeast(3), &[Update.at(1)], pexpireat).flags(&[Fast])
        .doc("key unix-milliseconds [NX|XX|GT|LT]", "Sets a deadline in Unix milliseconds."),
    Command::read("ttl", Exactly(2), &[Read.at(1)], ttl).flags(&[Fast]).tips(&[Unstable])
        .doc("key", "Gives the seconds that a key has left."),
    Command::read("pttl", Exactly(2), &[Read.at(1)], pttl).flags(&[Fast]).tips(&[Unstable])
        .doc("key", "Gives the milliseconds that a key has left."),
    Command::read("expiretime", Exactly(2), &[Read.at(1)], expiretime).flags(&[Fast])
        .doc("key", "Gives a deadline in Unix seconds."),
    Command::read("pexpiretime", Exactly(2), &[Read.at(1)], pexpiretime).flags(&[Fast])
        .doc("key", "Gives a deadline in Unix milliseconds."),
    Command::write("persist", Exactly(2), &[Update.at(1)], persist).flags(&[Fast])
        .doc("key", "Removes a deadline."),
]);

fn expire(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_deadline(TimeForm::Seconds, view, args, reply)
}

fn pexpire(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_deadline(TimeForm::Millis, view, args, reply)
}

fn expireat(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_deadline(TimeForm::UnixSeconds, view, args, reply)
}

fn pexpireat(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_deadline(TimeForm::UnixMillis, view, args, reply)
}

fn set_deadline(form: TimeForm, view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, time) = (args.bytes()?, args.bytes()?);
    let conditions = Conditions::parse(&mut args)?;
    let deadline = form.deadline(integer(time, "value")?, view.now());
    let deadline = deadline.ok_or(CommandError::InvalidExpireTime(args.command()))?;

    let allowed = view.get(key).is_some_and(|item| conditions.allow(item.deadline, deadline));
    if allowed {
        change_deadline(view, key, Expiry::At(deadline));
    }
    reply.integer(allowed.into());
    Ok(())
}

/// Deletes the key if its new deadline has already come. Gives whether listeners heard of it.
pub(super) fn change_deadline(view: &mut View, key: &[u8], expiry: Expiry) -> bool {
    let (deadline, event) = match expiry {
        Expiry::At(deadline) if deadline <= view.now() => return delete(view, key),
        Expiry::At(deadline) => (Some(deadline), "expire"),
        Expiry::Clear if view.get(key).is_some_and(|it| it.deadline.is_some()) => (None, "persist"),
        Expiry::Clear | Expiry::Keep => return false,
    };
    view.set_deadline(key, deadline);
    view.notify(EventClass::Generic, event, key);
    true
}

#[derive(Default)]
struct Conditions {
    if_none: bool,
    if_some: bool,
    if_later: bool,
    if_sooner: bool,
}

impl Conditions {
    fn parse(args: &mut Args) -> Result<Self, CommandError> {
        let mut stated = Self::default();
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"NX" => stated.if_none = true,
                b"XX" => stated.if_some = true,
                b"GT" => stated.if_later = true,
                b"LT" => stated.if_sooner = true,
                _ => return Err(CommandError::UnsupportedOption(quote(option.as_sent))),
            }
        }
        if stated.if_none && (stated.if_some || stated.if_later || stated.if_sooner) {
            return Err(CommandError::IncompatibleOptions("NX and XX, GT or LT"));
        }
        if stated.if_later && stated.if_sooner {
            return Err(CommandError::IncompatibleOptions("GT and LT"));
        }
        Ok(stated)
    }

    /// Having no deadline counts as later than any.
    fn allow(&self, old: Option<UnixMillis>, new: UnixMillis) -> bool {
        match old {
            None => !self.if_some && !self.if_later,
            Some(_) if self.if_none => false,
            Some(old) => (!self.if_later || new > old) && (!self.if_sooner || new < old),
        }
    }
}

fn ttl(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_deadline(TimeForm::Seconds, view, args, reply)
}

fn pttl(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_deadline(TimeForm::Millis, view, args, reply)
}

fn expiretime(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_deadline(TimeForm::UnixSeconds, view, args, reply)
}

fn pexpiretime(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_deadline(TimeForm::UnixMillis, view, args, reply)
}

fn show_deadline(form: TimeForm, view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    const NO_KEY: i64 = -2;
    const NO_DEADLINE: i64 = -1;
    reply.integer(match view.get(args.bytes()?).map(|item| item.deadline) {
        None => NO_KEY,
        Some(None) => NO_DEADLINE,
        Some(Some(deadline)) => form.express(deadline, view.now()),
    });
    Ok(())
}

fn persist(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.integer(change_deadline(view, args.bytes()?, Expiry::Clear).into());
    Ok(())
}
