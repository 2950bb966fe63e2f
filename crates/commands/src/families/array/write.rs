//! Setting and deleting the values of an array by their indexes.

use std::ops::Range;

use quorate_types::Editor;
use quorate_types::array::Array;

use super::{Span, parse_index};
use crate::Budget;
use crate::error::ArrayError;
use crate::families::prelude::*;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::Array.of([
    Command::write("arset", AtLeast(4), &[Update.at(1)], arset).flags(&[DenyOom, Fast])
        .doc("key index value...", "Sets values at consecutive indexes of an array."),
    Command::write("armset", AtLeast(4), &[Update.at(1)], armset).flags(&[DenyOom, Fast])
        .doc("key <index value>...", "Sets values at any indexes of an array."),
    Command::write("ardel", AtLeast(3), &[CheckAndDelete.at(1)], ardel).flags(&[Fast])
        .doc("key index...", "Deletes the values at some indexes, and leaves gaps."),
    Command::write("ardelrange", AtLeast(4), &[CheckAndDelete.at(1)], ardelrange)
        .doc("key <start end>...", "Deletes the values in ranges of indexes, both ends included."),
]);

fn arset(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, start) = (args.bytes()?, parse_index(args.bytes()?)?);
    let end = start.checked_add(args.len() as u64).ok_or(ArrayError::IndexOverflow("array"))?;
    args.budget().spend(args.len())?;
    reply.count(view.edit(key, "arset", |array| set_all(array, (start..end).zip(args)))?);
    Ok(())
}

fn armset(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    check_pairs(&args)?;
    args.clone().step_by(2).try_for_each(|index| parse_index(index).map(drop))?;
    let pairs = std::iter::from_fn(|| Some((parse_index(args.next()?).ok()?, args.next()?)));
    reply.count(view.edit(key, "armset", |array| set_all(array, pairs))?);
    Ok(())
}

fn check_pairs(args: &Args) -> Outcome {
    if args.len().is_multiple_of(2) {
        args.budget().spend(args.len())
    } else {
        Err(args.wrong_arity())
    }
}

/// Returns how many of the indexes had no value.
#[inline]
pub(super) fn set_all<'a>(
    array: &mut Editor<Array>,
    entries: impl Iterator<Item = (u64, &'a [u8])>,
) -> usize {
    let before = array.get().count();
    entries.for_each(|(index, value)| array.set(index, value));
    array.get().count() - before
}

fn ardel(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    args.budget().spend(args.len())?;
    args.clone().try_for_each(|index| parse_index(index).map(drop))?;
    let indexes = args.flat_map(parse_index);
    reply.count(view.edit::<Array, _>(key, "ardel", |array| {
        indexes.map(|index| array.remove(index..index + 1)).sum()
    })?);
    Ok(())
}

fn ardelrange(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    check_pairs(&args)?;
    let ranges = (0..args.len() / 2).map(|_| Ok(Span::parse(&mut args)?.range));
    let ranges: Vec<_> = ranges.collect::<Result<_, CommandError>>()?;
    reply.count(view.edit(key, "ardelrange", |array| remove_all(array, ranges, args.budget()))??);
    Ok(())
}

/// Returns how many values were in the ranges.
pub(super) fn remove_all(
    array: &mut Editor<Array>,
    mut ranges: Vec<Range<u64>>,
    mut budget: Budget,
) -> Result<usize, CommandError> {
    // Ranges that overlap are joined, so that no slice is paid for many times.
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    for range in &ranges {
        array.get().counts(range.clone()).try_for_each(|_| budget.spend(2))?;
    }
    Ok(ranges.into_iter().map(|range| array.remove(range)).sum())
}
