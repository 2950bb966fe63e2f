//! Reading and writing part of a string.

use std::ops::Range;

use quorate_keyspace::MAX_STRING_BYTES;

use crate::families::prelude::*;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::String.of([
    Command::write("append", Exactly(3), &[Extend.at(1)], append).flags(&[DenyOom, Fast])
        .doc("key value", "Adds bytes to the end of a string."),
    Command::write("setrange", Exactly(4), &[Update.at(1)], setrange).flags(&[DenyOom])
        .doc("key offset value", "Writes bytes at an offset, and fills any gap with zeros."),
    Command::read("getrange", Exactly(4), &[Read.at(1)], getrange).cost(Cost::Value)
        .doc("key start end", "Gives the bytes between two offsets, both included."),
    Command::read("substr", Exactly(4), &[Read.at(1)], getrange).cost(Cost::Value)
        .doc("key start end", "An old name for GETRANGE."),
]);

fn append(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, bytes) = (args.bytes()?, args.bytes()?);
    let offset = view.string(key)?.map_or(0, |value| value.len());
    check_fits(offset, bytes)?;
    reply.count(view.write_range(key, offset, bytes));
    view.notify(EventClass::String, "append", key);
    Ok(())
}

fn setrange(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, offset, bytes) = (args.bytes()?, args.integer()?, args.bytes()?);
    let offset = usize::try_from(offset).or(Err(CommandError::OffsetOutOfRange))?;

    let mut len = view.string(key)?.map_or(0, |value| value.len());
    if !bytes.is_empty() {
        check_fits(offset, bytes)?;
        len = view.write_range(key, offset, bytes);
        view.notify(EventClass::String, "setrange", key);
    }
    reply.count(len);
    Ok(())
}

fn check_fits(offset: usize, bytes: &[u8]) -> Outcome {
    let fits = offset.saturating_add(bytes.len()) <= MAX_STRING_BYTES;
    if fits { Ok(()) } else { Err(CommandError::StringTooLong) }
}

fn getrange(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, first, last) = (args.bytes()?, args.integer()?, args.integer()?);
    match view.string(key)?.filter(|_| !is_backwards(first, last)) {
        Some(value) => {
            let range = clamped_range(first, last, value.len());
            reply.bulk_pieces(range.len(), value.range(range));
        }
        None => reply.bulk(""),
    }
    Ok(())
}

/// Offsets that both count from the end select nothing if they cross, even before the start.
pub(crate) fn is_backwards(first: i64, last: i64) -> bool {
    last < first && first < 0
}

/// Negative offsets count from the end, and one before the start means the first position.
pub(crate) fn clamped_range(first: i64, last: i64, len: usize) -> Range<usize> {
    let position = |offset: i64| if offset < 0 { (offset + len as i64).max(0) } else { offset };
    let end = (position(last) as usize + 1).min(len);
    (position(first) as usize).min(end)..end
}
