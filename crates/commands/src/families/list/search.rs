//! The elements of a list by their values.

use quorate_resp::parse_integer;
use quorate_types::Ref;
use quorate_types::list::{End, Item, List};

use super::{cost_of, list};
use crate::Budget;
use crate::error::ListError;
use crate::families::prelude::*;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::List.of([
    Command::read("lpos", AtLeast(3), &[Read.at(1)], lpos).cost(Cost::Value)
        .doc("key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
             "Gives the indexes at which a list has an element."),
    Command::write("linsert", Exactly(5), &[Extend.at(1)], linsert).flags(&[DenyOom]).cost(Cost::Value)
        .doc("key <BEFORE|AFTER> pivot element", "Adds an element beside the first match of another."),
    Command::write("lrem", Exactly(4), &[CheckAndDelete.at(1)], lrem).cost(Cost::Value)
        .doc("key count element", "Removes matches of an element, from the front or the back."),
]);

/// How many short elements are compared for one unit of a budget.
const COMPARED_PER_UNIT: usize = 16;

struct Search<'a> {
    element: &'a [u8],
    from: End,
    /// How many matches to pass over.
    skipped: usize,
    most_matches: usize,
    most_compared: usize,
}

impl<'a> Search<'a> {
    fn first(element: &'a [u8]) -> Self {
        Self { element, from: End::Front, skipped: 0, most_matches: 1, most_compared: usize::MAX }
    }

    /// The indexes of the matches, in the order of the search.
    fn run(&self, list: Ref<List>, budget: Budget) -> Result<Vec<usize>, CommandError> {
        let range = self.from.range(self.most_compared.min(list.len()), list.len());
        let items = list.range(range.clone());
        match self.from {
            End::Front => self.matches(range.zip(items), budget),
            End::Back => self.matches(range.rev().zip(items.rev()), budget),
        }
    }

    fn matches<'i>(
        &self,
        items: impl Iterator<Item = (usize, Item<'i>)>,
        mut budget: Budget,
    ) -> Result<Vec<usize>, CommandError> {
        let (mut found, mut skipped) = (Vec::new(), 0);
        for (index, item) in items {
            let is_due = index % COMPARED_PER_UNIT == 0;
            budget.spend(usize::from(is_due) + cost_of(item))?;
            if !item.is(self.element) {
                continue;
            } else if skipped < self.skipped {
                skipped += 1;
                continue;
            }
            found.push(index);
            if found.len() == self.most_matches {
                break;
            }
        }
        Ok(found)
    }
}

/// A number whose sign picks the end to start from.
fn end_and_number(args: &mut Args) -> Result<(End, usize), CommandError> {
    let number = args.integer_in(-i64::MAX..=i64::MAX)?;
    Ok((if number < 0 { End::Back } else { End::Front }, number.unsigned_abs() as usize))
}

fn zero_is_endless(bound: usize) -> usize {
    if bound == 0 { usize::MAX } else { bound }
}

fn parse_bound(text: &[u8], option: &'static str) -> Result<usize, ListError> {
    let bound = parse_integer(text).and_then(|bound| usize::try_from(bound).ok());
    bound.map(zero_is_endless).ok_or(ListError::Negative(option))
}

fn lpos(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut search, mut gives_array) = (args.bytes()?, Search::first(args.bytes()?), false);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"RANK" if args.len() > 0 => {
                let (from, rank) = end_and_number(&mut args)?;
                search.from = from;
                search.skipped = rank.checked_sub(1).ok_or(ListError::ZeroRank)?;
            }
            b"COUNT" => {
                search.most_matches = parse_bound(args.bytes()?, "COUNT")?;
                gives_array = true;
            }
            b"MAXLEN" => search.most_compared = parse_bound(args.bytes()?, "MAXLEN")?,
            _ => return Err(CommandError::Syntax),
        }
    }
    let found = search.run(list(view, key)?, args.budget())?;
    if gives_array {
        reply.array(found.len());
    } else if found.is_empty() {
        reply.null();
    }
    found.into_iter().for_each(|index| reply.count(index));
    Ok(())
}

fn linsert(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let offset = match args.keyword().ok_or(CommandError::Syntax)?.upper() {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(CommandError::Syntax),
    };
    let (pivot, element) = (args.bytes()?, args.bytes()?);
    view.edit::<List, _>(key, "linsert", |list| {
        match Search::first(pivot).run(list.get(), args.budget())?.first() {
            Some(index) => {
                list.insert(index + offset, element);
                reply.count(list.get().len());
            }
            None => reply.integer(if list.get().is_empty() { 0 } else { -1 }),
        }
        Ok(())
    })?
}

fn lrem(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, (from, count)) = (args.bytes()?, end_and_number(&mut args)?);
    let most_matches = zero_is_endless(count);
    let search = Search { from, most_matches, ..Search::first(args.bytes()?) };
    view.edit::<List, _>(key, "lrem", |list| {
        let mut found = search.run(list.get(), args.budget())?;
        if from == End::Back {
            found.reverse();
        }
        args.budget().spend(found.len() / 4)?;
        list.remove(&found);
        reply.count(found.len());
        Ok(())
    })?
}
