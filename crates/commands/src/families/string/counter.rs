//! Strings that hold numbers. A counter keeps its deadline, which rate limiters rely on.

use rustc_apfloat::Float;

use crate::args::integer;
use crate::families::prelude::*;
use crate::long_double::{self, LongDouble, MAX_FLOAT_BYTES};
use crate::table::{Flag, KeySpec};

const COUNTER: &[KeySpec] = &[ReadAndUpdate.at(1)];
const FLAGS: &[Flag] = &[DenyOom, Fast];

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::String.of([
    Command::write("incr", Exactly(2), COUNTER, incr).flags(FLAGS)
        .doc("key", "Adds one to a counter."),
    Command::write("decr", Exactly(2), COUNTER, decr).flags(FLAGS)
        .doc("key", "Takes one from a counter."),
    Command::write("incrby", Exactly(3), COUNTER, incrby).flags(FLAGS)
        .doc("key increment", "Adds an integer to a counter."),
    Command::write("decrby", Exactly(3), COUNTER, decrby).flags(FLAGS)
        .doc("key decrement", "Takes an integer from a counter."),
    Command::write("incrbyfloat", Exactly(3), COUNTER, incrbyfloat).flags(FLAGS)
        .doc("key increment", "Adds a float to a counter."),
]);

fn incr(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    add(view, args.bytes()?, 1, reply)
}

fn decr(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    add(view, args.bytes()?, -1, reply)
}

fn incrby(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    add(view, args.bytes()?, args.integer()?, reply)
}

fn decrby(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let increment = args.integer()?.checked_neg().ok_or(CommandError::DecrementOverflow)?;
    add(view, key, increment, reply)
}

fn add(view: &mut View, key: &[u8], increment: i64, reply: &mut Reply) -> Outcome {
    let next = stored_integer(view, key)?.checked_add(increment).ok_or(CommandError::Overflow)?;
    view.update_string(key, itoa::Buffer::new().format(next).as_bytes());
    view.notify(EventClass::String, "incrby", key);
    reply.integer(next);
    Ok(())
}

fn incrbyfloat(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let next = (stored_float(view, key)? + float(args.bytes()?, "value")?).value;
    if !next.is_finite() {
        return Err(CommandError::NotFinite);
    }
    let text = long_double::format(next);
    view.update_string(key, text.as_bytes());
    view.notify(EventClass::String, "incrbyfloat", key);
    reply.bulk(text);
    Ok(())
}

pub(super) fn stored_integer(view: &mut View, key: &[u8]) -> Result<i64, CommandError> {
    stored_number(view, key, |text| integer(text, "value"))
}

pub(super) fn stored_float(view: &mut View, key: &[u8]) -> Result<LongDouble, CommandError> {
    stored_number(view, key, |text| float(text, "value"))
}

/// A missing key holds zero.
fn stored_number<T>(
    view: &mut View,
    key: &[u8],
    parse: impl Fn(&[u8]) -> Result<T, CommandError>,
) -> Result<T, CommandError> {
    match view.string(key)? {
        None => parse(b"0"),
        // No number is this long, so get the parser's error without copying the string.
        Some(value) if value.len() > MAX_FLOAT_BYTES => parse(b""),
        Some(value) => parse(&value.contiguous()),
    }
}

/// Parses a float, which the error calls `subject`.
pub(super) fn float(text: &[u8], subject: &'static str) -> Result<LongDouble, CommandError> {
    long_double::parse(text).ok_or(CommandError::NotAFloat(subject))
}
