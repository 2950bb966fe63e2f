//! `BITFIELD`: integers of any width up to 64 bits, at any offset.

use std::ops::Range;

use quorate_keyspace::{MAX_STRING_BYTES, StringRef};
use quorate_resp::{Request, parse_integer};

use super::bit_offset;
use crate::args::Keyword;
use crate::error::BitmapError;
use crate::families::prelude::*;
use crate::table::Access;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Bitmap.of([
    Command::write("bitfield", AtLeast(2), &[ReadAndUpdate.at(1).or_less(access)], bitfield)
        .flags(&[DenyOom])
        .doc("key [GET encoding offset|SET encoding offset value|INCRBY encoding offset increment\
              |OVERFLOW <WRAP|SAT|FAIL>]...",
             "Reads, sets and adds to integers of any width."),
    Command::read("bitfield_ro", AtLeast(2), &[Read.at(1)], bitfield_ro).flags(&[Fast])
        .doc("key [GET encoding offset]...", "Reads integers of any width."),
]);

/// A write may have to make or copy a whole piece of a long string.
const ELEMENTS_PER_WRITE: usize = 32;

#[derive(Clone, Copy)]
struct Field {
    is_signed: bool,
    width: usize,
    offset: usize,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Add(i64, Overflow),
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

/// The operations of a request, which are parsed once to check them and again to run them.
#[derive(Clone)]
struct Operations<'a> {
    args: Args<'a>,
    overflow: Overflow,
}

fn bitfield(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    run(view, args, true, reply)
}

fn bitfield_ro(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    run(view, args, false, reply)
}

fn run(view: &mut View, mut args: Args, may_write: bool, reply: &mut Reply) -> Outcome {
    let (key, mut budget) = (args.bytes()?, args.budget());
    let mut operations = Operations { args, overflow: Overflow::Wrap };
    let (mut check, mut count, mut needed_len) = (operations.clone(), 0, 0);
    while let Some((field, action)) = check.next()? {
        count += 1;
        if !matches!(action, Action::Get) {
            needed_len = needed_len.max(field.bytes().end);
            budget.spend(ELEMENTS_PER_WRITE)?;
        }
    }
    if needed_len > 0 && !may_write {
        return Err(BitmapError::ReadOnlyFields.into());
    }
    view.count_lookups(needed_len == 0);
    let grows = view.string(key)?.map_or(0, |value| value.len()) < needed_len;
    if needed_len > MAX_STRING_BYTES {
        return Err(CommandError::StringTooLong);
    }

    // As in Redis, the string grows even for a write that then overflows and fails.
    if grows {
        view.write_range(key, needed_len - 1, &[0]);
    }
    let mut has_changed = false;
    reply.array(count);
    while let Some((field, action)) = operations.next()? {
        let window = field.window(view.string(key)?);
        let old = field.read(window);
        let (new, shown) = match action {
            Action::Get => (None, Some(old)),
            Action::Set(value, overflow) => {
                let value = if field.is_signed { value.into() } else { (value as u64).into() };
                let new = field.fit(value, overflow);
                (new, new.and(Some(old)))
            }
            Action::Add(increment, overflow) => {
                let new = field.fit(i128::from(old) + i128::from(increment), overflow);
                (new, new)
            }
        };
        has_changed |= new.is_some_and(|new| grows || new != old);
        if let Some(new) = new.filter(|&new| new != old) {
            let (span, bytes) = (field.bytes(), field.write(window, new).to_be_bytes());
            view.write_range(key, span.start, &bytes[..span.len()]);
        }
        match shown {
            Some(value) => reply.integer(value),
            None => reply.null(),
        }
    }
    if has_changed {
        view.notify(EventClass::String, "setbit", key);
    }
    Ok(())
}

fn access(request: Request) -> Access {
    let mut position = 2;
    while position < request.len() {
        position += match Keyword::new(request.get(position)).upper() {
            b"GET" => 3,
            b"OVERFLOW" => 2,
            _ => return ReadAndUpdate,
        };
    }
    if position == request.len() { Read } else { ReadAndUpdate }
}

impl Operations<'_> {
    fn next(&mut self) -> Result<Option<(Field, Action)>, CommandError> {
        let args = &mut self.args;
        while let Some(word) = args.keyword() {
            let operation = match (word.upper(), args.len()) {
                (b"GET", 2..) => (Field::parse(args)?, Action::Get),
                (b"SET", 3..) => (Field::parse(args)?, Action::Set(args.integer()?, self.overflow)),
                (b"INCRBY", 3..) => {
                    (Field::parse(args)?, Action::Add(args.integer()?, self.overflow))
                }
                (b"OVERFLOW", _) => {
                    self.overflow = match Keyword::new(args.bytes()?).upper() {
                        b"WRAP" => Overflow::Wrap,
                        b"SAT" => Overflow::Saturate,
                        b"FAIL" => Overflow::Fail,
                        _ => return Err(BitmapError::InvalidOverflow.into()),
                    };
                    continue;
                }
                _ => return Err(CommandError::Syntax),
            };
            return Ok(Some(operation));
        }
        Ok(None)
    }
}

impl Field {
    fn parse(args: &mut Args) -> Result<Self, CommandError> {
        let encoding = args.bytes()?.split_first();
        let (is_signed, width) = match encoding.map(|(sign, width)| (sign, parse_integer(width))) {
            Some((b'i', Some(width @ 1..=64))) => (true, width),
            Some((b'u', Some(width @ 1..=63))) => (false, width),
            _ => return Err(BitmapError::InvalidFieldType.into()),
        };
        let offset = bit_offset(match args.bytes()? {
            [b'#', index @ ..] => parse_integer(index).and_then(|index| index.checked_mul(width)),
            offset => parse_integer(offset),
        })?;
        Ok(Self { is_signed, width: width as usize, offset })
    }

    fn bytes(self) -> Range<usize> {
        self.offset / 8..(self.offset + self.width).div_ceil(8)
    }

    /// The bytes that hold the field, at the high end of a number.
    fn window(self, value: Option<StringRef>) -> u128 {
        let mut window = [0; 16];
        let stored = value.into_iter().flat_map(|value| value.range(self.bytes())).flatten();
        window.iter_mut().zip(stored).for_each(|(byte, stored)| *byte = *stored);
        u128::from_be_bytes(window)
    }

    fn read(self, window: u128) -> i64 {
        self.wrap((window >> self.shift()) as i128)
    }

    fn write(self, window: u128, value: i64) -> u128 {
        let mask = ((1 << self.width) - 1) << self.shift();
        window & !mask | (value as u128) << self.shift() & mask
    }

    /// How many bits of the window follow the field.
    fn shift(self) -> usize {
        128 - self.offset % 8 - self.width
    }

    fn wrap(self, value: i128) -> i64 {
        let least = self.least();
        (least + (value.wrapping_sub(least) & ((1 << self.width) - 1))) as i64
    }

    fn least(self) -> i128 {
        if self.is_signed { -1 << (self.width - 1) } else { 0 }
    }

    fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let nearest = value.clamp(self.least(), self.least() + (1 << self.width) - 1);
        match overflow {
            Overflow::Wrap => Some(self.wrap(value)),
            Overflow::Fail if nearest != value => None,
            _ => Some(nearest as i64),
        }
    }
}
