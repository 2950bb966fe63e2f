//! Reading the values of an array by their indexes.

use quorate_types::list::Item;

use super::{Span, array, parse_index, parse_limit};
use crate::error::ArrayError;
use crate::families::list::{cost_of, reply_item, reply_items};
use crate::families::prelude::*;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::Array.of([
    Command::read("arget", Exactly(3), &[Read.at(1)], arget).flags(&[Fast]).cost(Cost::Value)
        .doc("key index", "Gives the value at an index of an array."),
    Command::read("armget", AtLeast(3), &[Read.at(1)], armget).flags(&[Fast]).cost(Cost::Value)
        .doc("key index...", "Gives the values at some indexes of an array."),
    Command::read("argetrange", Exactly(4), &[Read.at(1)], argetrange).cost(Cost::Value)
        .doc("key start end", "Gives what each index in a range holds, gaps included."),
    Command::read("arscan", AtLeast(4), &[Read.at(1)], arscan).cost(Cost::Value)
        .doc("key start end [LIMIT limit]", "Gives the values in a range, with their indexes."),
]);

/// The most indexes in one `ARGETRANGE`, which replies even for those that hold nothing.
const MAX_RANGE_INDEXES: u64 = 1_000_000;

fn arget(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply_item(array(view, args.bytes()?)?.get(parse_index(args.bytes()?)?), reply);
    Ok(())
}

fn armget(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (array, budget) = (array(view, args.bytes()?)?, args.budget());
    args.budget().spend(args.len())?;
    args.clone().try_for_each(|index| parse_index(index).map(drop))?;
    reply_items(args.len(), args.flat_map(parse_index).map(|it| array.get(it)), budget, reply)
}

fn argetrange(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, span) = (args.bytes()?, Span::parse(&mut args)?);
    let array = array(view, key)?;
    if span.len() > MAX_RANGE_INDEXES {
        return Err(ArrayError::RangeTooLong(MAX_RANGE_INDEXES).into());
    }
    reply_items(span.len() as usize, span.slots(array), args.budget(), reply)
}

fn arscan(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, span) = (args.bytes()?, Span::parse(&mut args)?);
    let limit = match (args.len(), args.keyword()) {
        (0, _) => usize::MAX,
        (2, Some(option)) if option.upper() == b"LIMIT" => parse_limit(&mut args)?,
        (2, _) => return Err(CommandError::Syntax),
        _ => return Err(args.wrong_arity()),
    };
    let (mut budget, mut count, entries) = (args.budget(), 0, reply.begin_array());
    for (index, item) in span.entries(array(view, key)?).take(limit) {
        budget.spend(1 + cost_of(item))?;
        reply_entry(index, item, reply)?;
        count += 1;
    }
    reply.end_array(entries, count);
    Ok(())
}

pub(super) fn reply_entry(index: u64, item: Item, reply: &mut Reply) -> Outcome {
    reply.array(2);
    reply.unsigned(index);
    reply_item(Some(item), reply);
    Ok(reply.check_bound()?)
}
