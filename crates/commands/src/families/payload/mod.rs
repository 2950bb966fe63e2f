//! `DUMP`, `RESTORE` and `MIGRATE`, whose payloads are those of Redis.

mod decode;
mod encode;
pub(super) mod migrate;
mod stream;

use std::time::Duration;

use quorate_keyspace::{Expiry, UnixMillis};

use self::decode::Decoded;
use super::prelude::*;
use crate::deadline::TimeForm;
use crate::error::PayloadError;

const RESTORE_USAGE: &str =
    "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]";

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &[
    Group::Generic.of([
        Command::read("dump", Exactly(2), &[Read.at(1)], dump).tips(&[Unstable])
            .doc("key", "Gives a key's value in Redis's RDB format."),
    ])[0],
    Group::Generic.of([
        restore_row("restore").doc(RESTORE_USAGE, "Creates a key from what DUMP gave."),
    ])[0],
    restore_row("restore-asking").flags(&[Asking]).category(Category::Keyspace)
        .doc(RESTORE_USAGE, "RESTORE, as the MIGRATE of a Redis Cluster sends it."),
];

const fn restore_row(name: &'static str) -> Command {
    Command::write(name, AtLeast(4), &const { [Replace.at(1)] }, restore)
        .flags(&[DenyOom])
        .category(Category::Dangerous)
}

fn dump(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    match view.get(args.bytes()?) {
        Some(item) => reply.bulk(encode::payload(item.value, args.budget())?),
        None => reply.null(),
    }
    Ok(())
}

#[derive(Default)]
struct Options {
    replace: bool,
    is_absolute: bool,
    idle: Option<Duration>,
    frequency: Option<u8>,
}

impl Options {
    fn parse(args: &mut Args) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"REPLACE" => options.replace = true,
                b"ABSTTL" => options.is_absolute = true,
                b"IDLETIME" if options.frequency.is_none() => {
                    let seconds = args.integer()?.try_into().or(Err(PayloadError::IdleTime))?;
                    options.idle = Some(Duration::from_secs(seconds));
                }
                b"FREQ" if options.idle.is_none() => {
                    let frequency = args.integer()?.try_into().or(Err(PayloadError::Frequency))?;
                    options.frequency = Some(frequency);
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }

    fn deadline(&self, ttl: i64, now: UnixMillis) -> Result<Option<UnixMillis>, CommandError> {
        let form = if self.is_absolute { TimeForm::UnixMillis } else { TimeForm::Millis };
        let deadline = || form.deadline(ttl, now).ok_or(CommandError::InvalidExpireTime("restore"));
        (ttl != 0).then(deadline).transpose()
    }
}

fn restore(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, ttl, payload) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(&mut args)?;
    let old_kind = view.get(key).map(|item| item.value.kind());
    if old_kind.is_some() && !options.replace {
        return Err(PayloadError::BusyKey.into());
    }
    let ttl = crate::args::integer(ttl, "value")?;
    if ttl < 0 {
        return Err(PayloadError::Ttl.into());
    }
    let decoded = decode::value(view, payload, args.budget())?;
    let deadline = options.deadline(ttl, view.now())?;

    if deadline.is_some_and(|deadline| deadline <= view.now()) {
        super::key::delete(view, key);
        reply.ok();
        return Ok(());
    }
    let kind = decoded.kind();
    match decoded {
        Decoded::Collection(assembled) => view.install(key, assembled, deadline),
        Decoded::String(string) => {
            view.delete(key);
            view.set_string(key, &string, deadline.map_or(Expiry::Clear, Expiry::At));
        }
    }
    view.adopt_usage(key, options.idle, options.frequency);
    view.notify(EventClass::Generic, "restore", key);
    if let Some(old_kind) = old_kind {
        view.notify(EventClass::Overwritten, "overwritten", key);
        if old_kind != kind {
            view.notify(EventClass::TypeChanged, "type_changed", key);
        }
    }
    reply.ok();
    Ok(())
}
