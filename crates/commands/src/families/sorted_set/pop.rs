//! Taking the members with the lowest or the highest scores.

use std::time::Duration;

use quorate_keyspace::Kind;
use quorate_resp::parse_integer;
use quorate_types::sorted_set::{Entries, SortedSet};

use super::listing::Shown;
use super::members;
use crate::families::multi_pop::MultiPop;
use crate::families::prelude::*;
use crate::table::KeySpec;
use crate::{Budget, Wait};

const ONE: &[KeySpec] = &[ReadAndDelete.at(1)];
const SEVERAL: &[KeySpec] = &[ReadAndDelete.all_but_last()];

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::SortedSet.of([
    Command::write("zpopmin", AtLeast(2), ONE, |v, a, r| zpop(v, a, End::Min, r))
        .flags(&[Fast]).cost(Cost::Value)
        .doc("key [count]", "Takes the members with the lowest scores."),
    Command::write("zpopmax", AtLeast(2), ONE, |v, a, r| zpop(v, a, End::Max, r))
        .flags(&[Fast]).cost(Cost::Value)
        .doc("key [count]", "Takes the members with the highest scores."),
    Command::write("bzpopmin", AtLeast(3), SEVERAL, |v, a, r| bzpop(v, a, End::Min, r))
        .flags(&[Blocking, Fast]).cost(Cost::Value)
        .doc("key... timeout", "Takes the member with the lowest score, or waits for one."),
    Command::write("bzpopmax", AtLeast(3), SEVERAL, |v, a, r| bzpop(v, a, End::Max, r))
        .flags(&[Blocking, Fast]).cost(Cost::Value)
        .doc("key... timeout", "Takes the member with the highest score, or waits for one."),
    Command::write("zmpop", AtLeast(4), &[ReadAndDelete.counted(1)], zmpop).cost(Cost::Value)
        .doc("numkeys key... <MIN|MAX> [COUNT count]",
             "Takes members from the first sorted set that has any."),
    Command::write("bzmpop", AtLeast(5), &[ReadAndDelete.counted(1).from(2)], bzmpop)
        .flags(&[Blocking]).cost(Cost::Value)
        .doc("timeout numkeys key... <MIN|MAX> [COUNT count]",
             "Takes members from the first sorted set that has any, or waits for one."),
]);

#[derive(Clone, Copy)]
enum End {
    Min,
    Max,
}

impl End {
    fn named(word: &[u8]) -> Option<Self> {
        match word {
            b"MIN" => Some(Self::Min),
            b"MAX" => Some(Self::Max),
            _ => None,
        }
    }

    /// Gives `show` up to `count` entries and their number, then removes them unless it fails.
    fn pop(
        self,
        view: &mut View,
        key: &[u8],
        (count, mut budget): (usize, Budget),
        show: impl FnOnce(usize, Entries) -> Outcome,
    ) -> Outcome {
        let (event, is_reversed) = match self {
            Self::Min => ("zpopmin", false),
            Self::Max => ("zpopmax", true),
        };
        view.edit::<SortedSet, _>(key, event, |set| {
            let len = set.get().len();
            let count = count.min(len);
            let ranks = if is_reversed { len - count..len } else { 0..count };
            budget.spend(count)?;
            show(count, set.get().range(ranks.clone(), is_reversed))?;
            set.remove_ranks(ranks);
            Ok(())
        })?
    }
}

fn zpop(view: &mut View, mut args: Args, end: End, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let (count, shown) = match args.next().map(parse_integer) {
        None => (1, Shown::Flat),
        Some(_) if args.len() > 0 => return Err(CommandError::Syntax),
        Some(Some(count @ 0..)) => (count as usize, Shown::new(true, reply)),
        Some(_) => return Err(CommandError::NotPositive),
    };
    end.pop(view, key, (count, args.budget()), |len, entries| shown.list(len, entries, reply))
}

fn bzpop(view: &mut View, mut args: Args, end: End, reply: &mut Reply) -> Outcome {
    let keys = args.split_off(args.len() - 1).ok_or(CommandError::Syntax)?;
    let timeout = Wait::timeout(args.bytes()?, view.now())?;
    let key = await_members(view, keys, timeout)?;
    end.pop(view, key, (1, args.budget()), |_, entries| {
        reply.array(3);
        reply.bulk(key);
        entries.for_each(|entry| Shown::Flat.write(entry, reply));
        Ok(reply.check_bound()?)
    })
}

fn zmpop(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    let (budget, pop) = (args.budget(), MultiPop::parse(args, End::named)?);
    match first_with_members(view, pop.keys.clone())? {
        Some(key) => pop_several(view, key, &pop, budget, reply)?,
        None => reply.null_array(),
    }
    Ok(())
}

fn bzmpop(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    let budget = args.budget();
    let (pop, timeout) = MultiPop::parse_blocking(args, End::named, view.now())?;
    let key = await_members(view, pop.keys.clone(), timeout)?;
    pop_several(view, key, &pop, budget, reply)
}

fn pop_several(
    view: &mut View,
    key: &[u8],
    pop: &MultiPop<End>,
    budget: Budget,
    reply: &mut Reply,
) -> Outcome {
    reply.array(2);
    reply.bulk(key);
    let show = |len, entries: Entries| Shown::Nested.list(len, entries, reply);
    pop.end.pop(view, key, (pop.count, budget), show)
}

fn first_with_members<'a>(
    view: &mut View,
    keys: impl Iterator<Item = &'a [u8]>,
) -> Result<Option<&'a [u8]>, CommandError> {
    for key in keys {
        if !members(view, key)?.is_empty() {
            return Ok(Some(key));
        }
    }
    Ok(None)
}

fn await_members<'a>(
    view: &mut View,
    keys: impl Iterator<Item = &'a [u8]> + Clone,
    timeout: Option<Duration>,
) -> Result<&'a [u8], CommandError> {
    let ready = first_with_members(view, keys.clone())?;
    ready.ok_or_else(|| Wait::new(Kind::SortedSet, keys, timeout).into())
}
