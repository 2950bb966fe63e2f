//! Counts distinct elements approximately, in a string of at most 12 KB.

mod debug;
mod estimate;
mod sketch;
mod sparse;

use std::borrow::Cow;
use std::ops::Range;

use self::estimate::{Observation, REGISTERS, Registers, estimate};
use self::sketch::Sketch;
use super::prelude::*;
use crate::Budget;

pub(super) const FILES: &[&[Command]] = &[COMMANDS, debug::COMMANDS];

#[rustfmt::skip]
const COMMANDS: &[Command] = &Group::HyperLogLog.of([
    Command::write("pfadd", AtLeast(2), &[Extend.at(1)], pfadd).flags(&[DenyOom, Fast])
        .doc("key [element]...", "Adds elements, and tells whether the count may have changed."),
    Command::read("pfcount", AtLeast(2), &[ReadAndRefresh.every(1)], pfcount)
        .doc("key...", "Estimates how many distinct elements the keys have seen between them."),
    Command::write("pfmerge", AtLeast(2), &[ReadAndExtend.at(1), Read.every(1).from(2)], pfmerge)
        .flags(&[DenyOom])
        .doc("destkey [sourcekey]...", "Adds to a key all that the others have seen."),
]);

/// What reading every register costs.
const ELEMENTS_PER_SKETCH: usize = 128;
/// What finding a register of a sparse sketch costs.
const ELEMENTS_PER_SEARCH: usize = 8;
/// Unchanged bytes are logged too, if skipping them would save less than a record costs.
const MIN_SKIPPED_BYTES: usize = 32;

fn pfadd(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut budget) = (args.bytes()?, args.budget());
    let has_changed = edit(view, key, |sketch| {
        budget.spend(args.len() * if sketch.is_dense() { 1 } else { ELEMENTS_PER_SEARCH })?;
        args.try_for_each(|element| sketch.raise(Observation::of(element)))
    })?;
    if has_changed {
        view.notify(EventClass::String, "pfadd", key);
    }
    reply.integer(has_changed.into());
    Ok(())
}

/// The count of a single key is kept in its header, as Redis keeps it.
fn pfcount(view: &mut View, mut keys: Args, reply: &mut Reply) -> Outcome {
    let mut count = 0;
    if keys.len() > 1 {
        count = estimate(&union(view, keys.clone(), &mut keys.budget())?.0);
    } else if let key = keys.bytes()?
        && view.get(key).is_some()
    {
        edit(view, key, |sketch| sketch.count().map(|counted| count = counted))?;
    }
    reply.integer(count as i64);
    Ok(())
}

fn pfmerge(view: &mut View, keys: Args, reply: &mut Reply) -> Outcome {
    let (destination, mut budget) = (keys.clone().bytes()?, keys.budget());
    view.count_lookups(true);
    let (registers, is_any_dense) = union(view, keys, &mut budget)?;
    view.count_lookups(false);
    edit(view, destination, |sketch| {
        if is_any_dense {
            sketch.replace_with_dense(&registers);
        } else {
            for (register, &rank) in registers.iter().enumerate().filter(|(_, rank)| **rank > 0) {
                budget.spend(ELEMENTS_PER_SEARCH)?;
                sketch.raise(Observation { register, rank })?;
            }
        }
        sketch.forget_count();
        Ok(())
    })?;
    view.notify(EventClass::String, "pfadd", destination);
    reply.ok();
    Ok(())
}

/// The highest rank of each register among `keys`, and whether any of them is dense.
fn union(
    view: &mut View,
    keys: Args,
    budget: &mut Budget,
) -> Result<(Registers, bool), CommandError> {
    let (mut registers, mut is_any_dense) = ([0; REGISTERS], false);
    for key in keys {
        if let Some(value) = view.string(key)? {
            budget.spend(ELEMENTS_PER_SKETCH)?;
            let sketch = Sketch::parse(value)?;
            sketch.merge_into(&mut registers)?;
            is_any_dense |= sketch.is_dense();
        }
    }
    Ok((registers, is_any_dense))
}

/// Lets `change` work on the sketch at `key`, or on a new one, and logs the bytes that differ
/// afterwards. Gives whether it wrote to the sketch.
fn edit(
    view: &mut View,
    key: &[u8],
    change: impl FnOnce(&mut Sketch) -> Outcome,
) -> Result<bool, CommandError> {
    let stored = view.string(key)?;
    let mut sketch = stored.map_or_else(|| Ok(Sketch::empty()), Sketch::parse)?;
    change(&mut sketch)?;
    let Cow::Owned(new) = sketch.into_bytes() else { return Ok(false) };

    let old = stored.and_then(|old| old.as_flat()).filter(|old| old.len() <= new.len());
    match old.map(|old| differences(old, &new)) {
        Some(spans) => {
            spans.into_iter().for_each(|it| _ = view.write_range(key, it.start, &new[it]))
        }
        None => view.update_string(key, &new),
    }
    Ok(true)
}

/// The spans of `new` to write over `old`, which is no longer.
fn differences(old: &[u8], new: &[u8]) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    let mut add = |span: Range<usize>| match spans.last_mut() {
        Some(last) if span.start < last.end + MIN_SKIPPED_BYTES => last.end = span.end,
        _ => spans.push(span),
    };
    let blocks = old.chunks(MIN_SKIPPED_BYTES).zip(new[..old.len()].chunks(MIN_SKIPPED_BYTES));
    for ((old, new), start) in blocks.zip((0..).step_by(MIN_SKIPPED_BYTES)) {
        if old != new {
            let differs = |(old, new): (&u8, &u8)| old != new;
            let first = old.iter().zip(new).position(differs).unwrap_or(0);
            let last = old.iter().zip(new).rposition(differs).unwrap_or(0);
            add(start + first..start + last + 1);
        }
    }
    if new.len() > old.len() {
        add(old.len()..new.len());
    }
    spans
}
