//! Unions, intersections and differences. A plain set takes part with a score of 1.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use quorate_keyspace::{Kind, ValueRef};
use quorate_resp::parse_integer;
use quorate_types::Ref;
use quorate_types::element::{Element, Elements};
use quorate_types::set::Set;
use quorate_types::sorted_set::Entry;

use super::Members;
use super::listing::{Copied, Shown};
use crate::error::SortedSetError;
use crate::families::prelude::*;
use crate::table::KeySpec;
use crate::{Budget, double};

const LISTED: &[KeySpec] = &[Read.counted(1)];
const STORED: &[KeySpec] = &[Replace.at(1), Read.counted(1).from(2)];
const WEIGHED_LIST: &str =
    "numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM|MIN|MAX|COUNT>] [WITHSCORES]";
const WEIGHED_STORE: &str =
    "destination numkeys key... [WEIGHTS weight...] [AGGREGATE <SUM|MIN|MAX|COUNT>]";

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::SortedSet.of([
    Command::read("zunion", AtLeast(3), LISTED, |v, a, r| list(v, a, Operation::Union, r))
        .cost(Cost::Value).doc(WEIGHED_LIST, "Lists the members that are in any of the sets."),
    Command::read("zinter", AtLeast(3), LISTED, |v, a, r| list(v, a, Operation::Intersection, r))
        .cost(Cost::Value).doc(WEIGHED_LIST, "Lists the members that are in all of the sets."),
    Command::read("zdiff", AtLeast(3), LISTED, |v, a, r| list(v, a, Operation::Difference, r))
        .cost(Cost::Value)
        .doc("numkeys key... [WITHSCORES]", "Lists the members that are only in the first set."),
    Command::write("zunionstore", AtLeast(4), STORED, |v, a, r| store(v, a, Operation::Union, r))
        .flags(&[DenyOom]).cost(Cost::Value).doc(WEIGHED_STORE, "Stores what ZUNION lists."),
    Command::write("zinterstore", AtLeast(4), STORED, |v, a, r| store(v, a, Operation::Intersection, r))
        .flags(&[DenyOom]).cost(Cost::Value).doc(WEIGHED_STORE, "Stores what ZINTER lists."),
    Command::write("zdiffstore", AtLeast(4), STORED, |v, a, r| store(v, a, Operation::Difference, r))
        .flags(&[DenyOom]).cost(Cost::Value)
        .doc("destination numkeys key...", "Stores what ZDIFF lists."),
    Command::read("zintercard", AtLeast(3), LISTED, zintercard).cost(Cost::Value)
        .doc("numkeys key... [LIMIT limit]", "Counts the members that are in all of the sets."),
]);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

fn list(view: &mut View, mut args: Args, operation: Operation, reply: &mut Reply) -> Outcome {
    let mut inputs = Inputs::parse(view, &mut args)?;
    let mut has_scores = false;
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"WITHSCORES" => has_scores = true,
            other => inputs.parse_option(other, &mut args, operation)?,
        }
    }
    let entries = inputs.combine(operation, args.budget())?;
    Shown::new(has_scores, reply).list(entries.len(), entries, reply)
}

fn store(view: &mut View, mut args: Args, operation: Operation, reply: &mut Reply) -> Outcome {
    let destination = args.bytes()?;
    let mut inputs = Inputs::parse(view, &mut args)?;
    while let Some(option) = args.keyword() {
        inputs.parse_option(option.upper(), &mut args, operation)?;
    }
    let entries = Copied::from_iter(inputs.combine(operation, args.budget())?);
    entries.store(view, destination, args.command(), reply);
    Ok(())
}

fn zintercard(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let mut inputs = Inputs::parse(view, &mut args)?;
    let mut limit = usize::MAX;
    while let Some(option) = args.keyword() {
        limit = match (option.upper(), args.next().map(parse_integer)) {
            (b"LIMIT", Some(Some(0))) => usize::MAX,
            (b"LIMIT", Some(Some(limit @ 1..))) => limit as usize,
            (b"LIMIT", Some(_)) => return Err(SortedSetError::NegativeLimit.into()),
            _ => return Err(CommandError::Syntax),
        };
    }
    reply.count(inputs.intersection(args.budget())?.take(limit).count());
    Ok(())
}

/// How the scores that a member has in several sets become one.
#[derive(Clone, Copy)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

impl Aggregate {
    /// It may be NaN.
    fn weigh(self, score: f64, input: &Input) -> f64 {
        if matches!(self, Self::Count) { input.weight } else { input.weight * score }
    }

    fn merge(self, total: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => or_zero(total + next),
            Self::Min if next < total => next,
            Self::Max if next > total => next,
            Self::Min | Self::Max => total,
        }
    }
}

fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

struct Input<'a> {
    source: Source<'a>,
    len: usize,
    weight: f64,
}

enum Source<'a> {
    Sorted(Members<'a>),
    /// Entries borrow their members, so listing the set copies them out as elements.
    Plain(Ref<'a, Set>, OnceCell<Vec<u8>>),
}

impl<'a> Input<'a> {
    fn new(value: Option<ValueRef<'a>>) -> Result<Self, CommandError> {
        let source = match value {
            None => Source::Sorted(Members::default()),
            Some(value) if value.kind() == Kind::Set => {
                Source::Plain(value.collection()?, OnceCell::new())
            }
            Some(value) => Source::Sorted(value.collection()?),
        };
        let len = match source {
            Source::Sorted(set) => set.len(),
            Source::Plain(set, _) => set.len(),
        };
        Ok(Self { source, len, weight: 1.0 })
    }

    fn entries(&self) -> Box<dyn Iterator<Item = Entry<'_>> + '_> {
        match &self.source {
            Source::Sorted(set) => Box::new(set.iter()),
            Source::Plain(set, copy) => {
                let copy = copy.get_or_init(|| {
                    let mut copy = Vec::new();
                    set.iter().for_each(|member| Element::new(&member).write(&mut copy));
                    copy
                });
                Box::new(Elements(copy).map(|member| Entry { member, score: 1.0 }))
            }
        }
    }

    fn score(&self, member: Element) -> Option<f64> {
        match self.source {
            Source::Sorted(set) => set.score(member),
            Source::Plain(set, _) => set.contains(&member.text()).then_some(1.0),
        }
    }
}

/// At least one set.
struct Inputs<'a> {
    sets: Vec<Input<'a>>,
    aggregate: Aggregate,
}

impl<'a> Inputs<'a> {
    /// Parses `numkeys key [key ...]`.
    fn parse(view: &'a mut View, args: &mut Args) -> Result<Self, CommandError> {
        let count = match args.integer()? {
            ..1 => return Err(SortedSetError::NoInputKeys(args.command()).into()),
            count => count as usize,
        };
        let keys = args.split_off(count).ok_or(CommandError::Syntax)?;
        args.budget().spend(count)?;
        let sets = view.get_all(keys).into_iter().map(Input::new).collect::<Result<_, _>>()?;
        Ok(Self { sets, aggregate: Aggregate::Sum })
    }

    fn parse_option(&mut self, option: &[u8], args: &mut Args, operation: Operation) -> Outcome {
        match option {
            _ if operation == Operation::Difference => return Err(CommandError::Syntax),
            b"WEIGHTS" if args.len() >= self.sets.len() => {
                for (input, text) in self.sets.iter_mut().zip(args) {
                    input.weight = double::parse(text).ok_or(SortedSetError::BadWeight)?;
                }
            }
            b"AGGREGATE" => {
                self.aggregate = match args.keyword().ok_or(CommandError::Syntax)?.upper() {
                    b"SUM" => Aggregate::Sum,
                    b"MIN" => Aggregate::Min,
                    b"MAX" => Aggregate::Max,
                    b"COUNT" => Aggregate::Count,
                    _ => return Err(CommandError::Syntax),
                }
            }
            _ => return Err(CommandError::Syntax),
        }
        Ok(())
    }

    /// The entries of the result, in order.
    fn combine(
        &mut self,
        operation: Operation,
        budget: Budget,
    ) -> Result<Vec<Entry<'_>>, CommandError> {
        let mut entries = match operation {
            Operation::Union => self.union(budget)?,
            Operation::Intersection => self.intersection(budget)?.collect(),
            Operation::Difference => self.difference(budget)?,
        };
        entries.sort_unstable_by(Entry::order);
        Ok(entries)
    }

    fn total_len(&self) -> usize {
        self.sets.iter().map(|input| input.len).sum()
    }

    /// Sums of floats depend on their order, and Redis adds the smallest set first.
    fn put_smallest_first(&mut self) {
        self.sets.sort_by_key(|input| input.len);
    }

    fn union(&mut self, mut budget: Budget) -> Result<Vec<Entry<'_>>, CommandError> {
        budget.spend(self.total_len())?;
        self.put_smallest_first();
        let mut totals = HashMap::with_capacity(self.sets.last().map_or(0, |input| input.len));
        for input in &self.sets {
            for Entry { member, score } in input.entries() {
                let score = or_zero(self.aggregate.weigh(score, input));
                let merge = |total: &mut f64| *total = self.aggregate.merge(*total, score);
                totals.entry(member).and_modify(merge).or_insert(score);
            }
        }
        Ok(totals.into_iter().map(|(member, score)| Entry { member, score }).collect())
    }

    fn intersection(
        &mut self,
        mut budget: Budget,
    ) -> Result<impl Iterator<Item = Entry<'_>>, CommandError> {
        self.put_smallest_first();
        let (smallest, others, aggregate) = (&self.sets[0], &self.sets[1..], self.aggregate);
        budget.spend(smallest.len * self.sets.len())?;
        Ok(smallest.entries().filter_map(move |Entry { member, score }| {
            let first = or_zero(aggregate.weigh(score, smallest));
            let score = others.iter().try_fold(first, |total, input| {
                Some(aggregate.merge(total, aggregate.weigh(input.score(member)?, input)))
            })?;
            Some(Entry { member, score })
        }))
    }

    /// Looks each member up in the other sets, or lists them all if that is less work.
    fn difference(&self, mut budget: Budget) -> Result<Vec<Entry<'_>>, CommandError> {
        let (first, others) = (&self.sets[0], &self.sets[1..]);
        let lookups = first.len * self.sets.len();
        budget.spend(lookups.min(2 * self.total_len()))?;
        if lookups <= 2 * self.total_len() {
            let is_kept = |it: &Entry| others.iter().all(|other| other.score(it.member).is_none());
            return Ok(first.entries().filter(is_kept).collect());
        }
        let taken: HashSet<_> =
            others.iter().flat_map(Input::entries).map(|entry| entry.member).collect();
        Ok(first.entries().filter(|entry| !taken.contains(&entry.member)).collect())
    }
}
