//! Counting and finding bits within a range.

use std::ops::Range;

use quorate_keyspace::StringRef;

use super::{BYTES_PER_ELEMENT, byte_at};
use crate::Budget;
use crate::args::{Keyword, integer};
use crate::error::BitmapError;
use crate::families::prelude::*;
use crate::families::string::{clamped_range, is_backwards};

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Bitmap.of([
    Command::read("bitcount", AtLeast(2), &[Read.at(1)], bitcount)
        .doc("key [start end [BYTE|BIT]]", "Counts the bits that are set."),
    Command::read("bitpos", AtLeast(3), &[Read.at(1)], bitpos)
        .doc("key bit [start [end [BYTE|BIT]]]", "Finds the first bit that is set, or clear."),
]);

fn bitcount(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let (first, last) = match args.len() {
        0 => (0, -1),
        2 | 3 => (args.integer()?, args.integer()?),
        _ => return Err(CommandError::Syntax),
    };
    let unit = unit_bits(args.keyword())?;

    let mut count = 0;
    if let Some(value) = view.string(key)?.filter(|_| !is_backwards(first, last)) {
        let bits = bit_range(first, last, unit, value);
        args.budget().spend(bits.len() / 8 / BYTES_PER_ELEMENT)?;
        let (head, whole, tail) = split(&bits);
        for (index, mask) in [head, tail] {
            count += (byte_at(Some(value), index).unwrap_or(0) & mask).count_ones() as usize;
        }
        count += value.range(whole).map(count_ones).sum::<usize>();
    }
    reply.count(count);
    Ok(())
}

fn bitpos(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let unwanted = match args.integer()? {
        0 => u8::MAX,
        1 => 0,
        _ => return Err(BitmapError::NotABit.into()),
    };
    if args.len() > 3 {
        return Err(CommandError::Syntax);
    }
    let first = args.next().map_or(Ok(0), |first| integer(first, "value"))?;
    let (last, unit) = (args.next(), unit_bits(args.keyword())?);
    let last = last.map(|last| integer(last, "value")).transpose()?;

    // Without an end, the zeros that would follow the string count too.
    let position = match view.string(key)? {
        None => (unwanted != 0).then_some(0),
        Some(value) => {
            let bits = bit_range(first, last.unwrap_or(-1), unit, value);
            let runs_on = unwanted != 0 && last.is_none() && !bits.is_empty();
            find(value, &bits, unwanted, args.budget())?.or(runs_on.then_some(bits.end))
        }
    };
    reply.integer(position.map_or(-1, |position| position as i64));
    Ok(())
}

fn unit_bits(unit: Option<Keyword>) -> Result<usize, CommandError> {
    match unit.as_ref().map(Keyword::upper) {
        None | Some(b"BYTE") => Ok(8),
        Some(b"BIT") => Ok(1),
        Some(_) => Err(CommandError::Syntax),
    }
}

fn bit_range(first: i64, last: i64, unit_bits: usize, value: StringRef) -> Range<usize> {
    let units = clamped_range(first, last, value.len() * 8 / unit_bits);
    units.start * unit_bits..units.end * unit_bits
}

/// The index of a byte, and which of its bits are meant.
type PartialByte = (usize, u8);

/// A range of bits as part of one byte, whole bytes, and part of another.
fn split(bits: &Range<usize>) -> (PartialByte, Range<usize>, PartialByte) {
    let (first, last) = (bits.start / 8, bits.end / 8);
    let (head, tail) = (u8::MAX >> (bits.start % 8), !(u8::MAX >> (bits.end % 8)));
    if first == last {
        ((first, head & tail), 0..0, (last, 0))
    } else {
        ((first, head), first + 1..last, (last, tail))
    }
}

fn count_ones(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|word| u64::from_ne_bytes(*word).count_ones());
    words.chain(rest.iter().map(|byte| byte.count_ones())).map(|ones| ones as usize).sum()
}

/// The first of `bits` that differs from those of `unwanted`.
fn find(
    value: StringRef,
    bits: &Range<usize>,
    unwanted: u8,
    mut budget: Budget,
) -> Result<Option<usize>, CommandError> {
    let within = |(index, mask): PartialByte| {
        let found = (byte_at(Some(value), index)? ^ unwanted) & mask;
        (found != 0).then(|| index * 8 + found.leading_zeros() as usize)
    };
    let (head, whole, tail) = split(bits);
    if let Some(position) = within(head) {
        return Ok(Some(position));
    }
    let (mut index, blank) = (whole.start, [unwanted; BYTES_PER_ELEMENT]);
    for block in value.range(whole).flat_map(|piece| piece.chunks(BYTES_PER_ELEMENT)) {
        budget.spend(1)?;
        if *block != blank[..block.len()] {
            let skipped = block.iter().take_while(|&&byte| byte == unwanted).count();
            return Ok(within((index + skipped, u8::MAX)));
        }
        index += block.len();
    }
    Ok(within(tail))
}
