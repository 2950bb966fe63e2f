//! Strings as arrays of bits. Bit 0 is the highest bit of the first byte.

mod combine;
mod field;
mod search;

use quorate_keyspace::{MAX_STRING_BYTES, StringRef};
use quorate_resp::parse_integer;

use super::prelude::*;

pub(super) const FILES: &[&[Command]] =
    &[COMMANDS, search::COMMANDS, combine::COMMANDS, field::COMMANDS];

#[rustfmt::skip]
const COMMANDS: &[Command] = &Group::Bitmap.of([
    Command::write("setbit", Exactly(4), &[ReadAndUpdate.at(1)], setbit).flags(&[DenyOom])
        .doc("key offset value", "Sets one bit, and gives its old value."),
    Command::read("getbit", Exactly(3), &[Read.at(1)], getbit).flags(&[Fast])
        .doc("key offset", "Gives one bit."),
]);

/// Scanning this many bytes is paid for as one element.
const BYTES_PER_ELEMENT: usize = 256;

fn setbit(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, offset) = (args.bytes()?, bit_offset(parse_integer(args.bytes()?))?);
    let bit = match args.bytes()? {
        b"0" => 0,
        b"1" => mask(offset),
        _ => return Err(CommandError::NotAnInteger("bit")),
    };
    let old = byte_at(view.string(key)?, offset / 8);
    let new = old.unwrap_or(0) & !mask(offset) | bit;
    if old != Some(new) {
        view.write_range(key, offset / 8, &[new]);
        view.notify(EventClass::String, "setbit", key);
    }
    reply.integer((old.unwrap_or(0) & mask(offset) != 0).into());
    Ok(())
}

fn getbit(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, offset) = (args.bytes()?, bit_offset(parse_integer(args.bytes()?))?);
    let byte = byte_at(view.string(key)?, offset / 8).unwrap_or(0);
    reply.integer((byte & mask(offset) != 0).into());
    Ok(())
}

fn bit_offset(number: Option<i64>) -> Result<usize, CommandError> {
    match number.and_then(|number| usize::try_from(number).ok()) {
        Some(offset) if offset / 8 < MAX_STRING_BYTES => Ok(offset),
        _ => Err(CommandError::NotAnInteger("bit offset")),
    }
}

fn mask(offset: usize) -> u8 {
    0x80 >> (offset % 8)
}

fn byte_at(value: Option<StringRef>, index: usize) -> Option<u8> {
    Some(value?.range(index..index + 1).next()?[0])
}
