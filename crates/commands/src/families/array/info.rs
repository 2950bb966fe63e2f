//! The size and the layout of an array.

use quorate_types::Ref;
use quorate_types::array::{Array, SLICE_ELEMENTS};

use super::array;
use crate::families::prelude::*;
use crate::{Budget, double};

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::Array.of([
    Command::read("arlen", Exactly(2), &[Read.at(1)], arlen).flags(&[Fast])
        .doc("key", "Gives one more than the last index that has a value."),
    Command::read("arcount", Exactly(2), &[Read.at(1)], arcount).flags(&[Fast])
        .doc("key", "Gives the number of values in an array."),
    Command::read("arinfo", AtLeast(2), &[Read.at(1)], arinfo)
        .doc("key [FULL]", "Describes an array and how it is stored."),
]);

fn arlen(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.unsigned(array(view, args.bytes()?)?.end());
    Ok(())
}

fn arcount(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.count(array(view, args.bytes()?)?.count());
    Ok(())
}

fn arinfo(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let is_full = match args.keyword() {
        None => false,
        Some(option) if option.upper() == b"FULL" && args.len() == 0 => true,
        Some(_) => return Err(CommandError::Syntax),
    };
    let array = view.read::<Array>(key)?.ok_or(CommandError::NoSuchKey)?;
    let fields = [
        ("count", array.count() as u64),
        ("len", array.end()),
        ("next-insert-index", if array.cursor() == u64::MAX { 0 } else { array.cursor() }),
        ("slices", array.slice_count() as u64),
        ("directory-size", array.slice_count() as u64),
        ("super-dir-entries", 0),
        ("slice-size", SLICE_ELEMENTS as u64),
    ];
    reply.map(fields.len() + if is_full { SLICE_FIELDS } else { 0 });
    for (name, value) in fields {
        reply.bulk(name);
        reply.unsigned(value);
    }
    if is_full { reply_slices(array, args.budget(), reply) } else { Ok(()) }
}

const SLICE_FIELDS: usize = 5;

/// A slice is dense if it has no gaps.
fn reply_slices(array: Ref<Array>, mut budget: Budget, reply: &mut Reply) -> Outcome {
    budget.spend(array.slice_count())?;
    let mut sums = [(0, 0); 2];
    for (count, has_gaps) in array.layout() {
        let (slices, values) = &mut sums[usize::from(has_gaps)];
        (*slices, *values) = (*slices + 1, *values + count);
    }
    let [dense, sparse] = sums;
    for (name, (slices, _)) in [("dense-slices", dense), ("sparse-slices", sparse)] {
        reply.bulk(name);
        reply.count(slices);
    }
    let mean = |(slices, values): (usize, usize)| values as f64 / slices.max(1) as f64;
    for (name, value) in [
        ("avg-dense-size", mean(dense)),
        ("avg-dense-fill", dense.0.min(1) as f64),
        ("avg-sparse-size", mean(sparse)),
    ] {
        reply.bulk(name);
        double::reply(value, reply);
    }
    Ok(())
}
