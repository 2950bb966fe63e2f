//! `INCREX`: a counter with bounds and a deadline, over integers or floats.

use quorate_keyspace::Expiry;
use rustc_apfloat::Float;

use super::counter::{float, stored_float, stored_integer};
use super::expiry::ExpiryOption;
use crate::args::integer;
use crate::families::expire::change_deadline;
use crate::families::prelude::*;
use crate::long_double::{self, LongDouble};

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::String.of([
    Command::write("increx", AtLeast(2), &[ReadAndUpdate.at(1)], increx).flags(&[DenyOom, Fast])
        .doc("key [BYFLOAT float|BYINT integer] [SATURATE] [LBOUND least] [UBOUND most] \
              [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|PERSIST] [ENX]",
             "Adds to a counter within bounds, and sets its deadline."),
]);

#[derive(Clone, Copy)]
enum Increment {
    Integer(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct Options<'a> {
    increment: Option<Increment>,
    /// The bounds are text until the increment has settled their type.
    least: Option<&'a [u8]>,
    most: Option<&'a [u8]>,
    saturate: bool,
    expiry: ExpiryOption<'a>,
    /// `ENX`: a deadline that is already there stays.
    keep_deadline: bool,
}

impl<'a> Options<'a> {
    /// Unlike `SET`, this command takes no option twice.
    fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            let no_expiry = matches!(options.expiry, ExpiryOption::Unstated);
            let persists = matches!(options.expiry, ExpiryOption::Persist);
            match option.upper() {
                b"BYINT" if options.increment.is_none() => {
                    let increment = integer(args.bytes()?, "Increment")?;
                    options.increment = Some(Increment::Integer(increment));
                }
                b"BYFLOAT" if options.increment.is_none() => {
                    let increment =
                        finite(float(args.bytes()?, "Increment")?, "BYFLOAT increment")?;
                    options.increment = Some(Increment::Float(increment));
                }
                b"LBOUND" if options.least.is_none() => options.least = Some(args.bytes()?),
                b"UBOUND" if options.most.is_none() => options.most = Some(args.bytes()?),
                b"SATURATE" if !options.saturate => options.saturate = true,
                b"ENX" if !options.keep_deadline && !persists => options.keep_deadline = true,
                b"PERSIST" if no_expiry && !options.keep_deadline => {
                    options.expiry = ExpiryOption::Persist;
                }
                other if no_expiry => options.expiry.state_time(other, args)?,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }
}

fn increx(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let options = Options::parse(&mut args)?;
    match options.increment.unwrap_or(Increment::Integer(1)) {
        Increment::Integer(increment) => add(view, key, increment, &options, &args, reply),
        Increment::Float(increment) => add(view, key, increment, &options, &args, reply),
    }
}

/// Replies with the counter and how far it moved.
fn add<N: Number>(
    view: &mut View,
    key: &[u8],
    increment: N,
    options: &Options,
    args: &Args,
    reply: &mut Reply,
) -> Outcome {
    let (lowest, highest) = N::limits();
    let least = options.least.map_or(Ok(lowest), |text| N::parse(text, "LBOUND"))?;
    let most = options.most.map_or(Ok(highest), |text| N::parse(text, "UBOUND"))?;
    if least > most {
        return Err(CommandError::BoundsCrossed);
    }
    if options.keep_deadline && matches!(options.expiry, ExpiryOption::Unstated) {
        return Err(CommandError::EnxWithoutExpiry);
    }
    let mut expiry = options.expiry.resolve(Expiry::Keep, view.now(), args)?;

    let current = N::stored(view, key)?;
    let next = match current.plus(increment) {
        Some(sum) if least <= sum && sum <= most => sum,
        _ if !options.saturate => {
            reply_pair(current, N::ZERO, reply);
            return Ok(());
        }
        Some(sum) if sum < least => least,
        None if increment < N::ZERO => least,
        _ => most,
    };
    let applied = next.change_from(current)?;
    if options.keep_deadline && view.get(key).is_some_and(|item| item.deadline.is_some()) {
        expiry = Expiry::Keep;
    }

    if !matches!(expiry, Expiry::At(deadline) if deadline <= view.now()) {
        view.update_string(key, next.text().as_bytes());
        view.notify(EventClass::String, N::EVENT, key);
    }
    change_deadline(view, key, expiry);
    reply_pair(next, applied, reply);
    Ok(())
}

fn reply_pair<N: Number>(value: N, applied: N, reply: &mut Reply) {
    reply.array(2);
    value.reply(reply);
    applied.reply(reply);
}

fn finite(number: LongDouble, subject: &'static str) -> Result<LongDouble, CommandError> {
    if number.is_finite() { Ok(number) } else { Err(CommandError::Infinite(subject)) }
}

/// What differs between the two kinds of counter.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const EVENT: &str;
    fn limits() -> (Self, Self);
    fn parse(text: &[u8], subject: &'static str) -> Result<Self, CommandError>;
    fn stored(view: &mut View, key: &[u8]) -> Result<Self, CommandError>;
    /// The sum, unless it overflows.
    fn plus(self, increment: Self) -> Option<Self>;
    fn change_from(self, earlier: Self) -> Result<Self, CommandError>;
    fn text(self) -> String;
    fn reply(self, reply: &mut Reply);
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: &str = "incrby";

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn parse(text: &[u8], subject: &'static str) -> Result<Self, CommandError> {
        integer(text, subject)
    }

    fn stored(view: &mut View, key: &[u8]) -> Result<Self, CommandError> {
        stored_integer(view, key)
    }

    fn plus(self, increment: Self) -> Option<Self> {
        self.checked_add(increment)
    }

    fn change_from(self, earlier: Self) -> Result<Self, CommandError> {
        self.checked_sub(earlier).ok_or(CommandError::AppliedOverflow)
    }

    fn text(self) -> String {
        self.to_string()
    }

    fn reply(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Float::ZERO;
    const EVENT: &str = "incrbyfloat";

    fn limits() -> (Self, Self) {
        (-Self::largest(), Self::largest())
    }

    fn parse(text: &[u8], subject: &'static str) -> Result<Self, CommandError> {
        float(text, subject)
    }

    fn stored(view: &mut View, key: &[u8]) -> Result<Self, CommandError> {
        finite(stored_float(view, key)?, "value")
    }

    fn plus(self, increment: Self) -> Option<Self> {
        Some((self + increment).value).filter(|sum| sum.is_finite())
    }

    fn change_from(self, earlier: Self) -> Result<Self, CommandError> {
        self.plus(-earlier).ok_or(CommandError::AppliedInfinite)
    }

    fn text(self) -> String {
        long_double::format(self)
    }

    fn reply(self, reply: &mut Reply) {
        reply.double(&self.text());
    }
}
