//! The elements of a list by their indexes. A negative index counts from the back.

use std::ops::Range;

use quorate_types::list::{End, List};

use super::{list, reply_item, reply_items};
use crate::error::ListError;
use crate::families::prelude::*;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::List.of([
    Command::read("llen", Exactly(2), &[Inspect.at(1)], llen).flags(&[Fast])
        .doc("key", "Gives the length of a list."),
    Command::read("lindex", Exactly(3), &[Read.at(1)], lindex).cost(Cost::Value)
        .doc("key index", "Gives the element at an index."),
    Command::read("lrange", Exactly(4), &[Read.at(1)], lrange).cost(Cost::Value)
        .doc("key start stop", "Gives the elements between two indexes, both included."),
    Command::write("lset", Exactly(4), &[Update.at(1)], lset).flags(&[DenyOom])
        .doc("key index element", "Replaces the element at an index."),
    Command::write("ltrim", Exactly(4), &[CheckAndDelete.at(1)], ltrim)
        .doc("key start stop", "Keeps only the elements between two indexes, both included."),
]);

/// Trimming frees whole leaves, so this many elements cost one unit of a budget.
const TRIMMED_PER_UNIT: usize = 32;

fn from_front(index: i64, len: usize) -> i64 {
    if index < 0 { index + len as i64 } else { index }
}

fn position(index: i64, len: usize) -> Option<usize> {
    usize::try_from(from_front(index, len)).ok().filter(|&index| index < len)
}

fn positions(first: i64, last: i64, len: usize) -> Range<usize> {
    let end = from_front(last, len).saturating_add(1).clamp(0, len as i64);
    from_front(first, len).clamp(0, end) as usize..end as usize
}

fn llen(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.count(list(view, args.bytes()?)?.len());
    Ok(())
}

fn lindex(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let item = match view.read::<List>(args.bytes()?)? {
        Some(list) => position(args.integer()?, list.len()).and_then(|index| list.get(index)),
        None => None,
    };
    reply_item(item, reply);
    Ok(())
}

fn lrange(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, first, last) = (args.bytes()?, args.integer()?, args.integer()?);
    let list = list(view, key)?;
    let range = positions(first, last, list.len());
    reply_items(range.len(), list.range(range).map(Some), args.budget(), reply)
}

fn lset(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    view.edit::<List, _>(args.bytes()?, "lset", |list| {
        let len = list.get().len();
        if len == 0 {
            return Err(CommandError::NoSuchKey);
        }
        let index = position(args.integer()?, len).ok_or(ListError::IndexOutOfRange)?;
        list.set(index, args.bytes()?);
        reply.ok();
        Ok(())
    })?
}

fn ltrim(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, first, last) = (args.bytes()?, args.integer()?, args.integer()?);
    let keeps_all = view.edit::<List, Result<_, CommandError>>(key, "ltrim", |list| {
        let len = list.get().len();
        let kept = positions(first, last, len);
        args.budget().spend((len - kept.len()) / TRIMMED_PER_UNIT)?;
        list.trim(End::Back, len - kept.end);
        list.trim(End::Front, kept.start);
        Ok(len > 0 && kept.len() == len)
    })??;
    if keeps_all {
        view.notify(EventClass::List, "ltrim", key);
    }
    reply.ok();
    Ok(())
}
