//! Intersections, unions and differences: shown, counted or stored.

use quorate_resp::parse_integer;
use quorate_types::set::{OwnedSet, Set};
use quorate_types::table::KeyHasher;
use quorate_types::{Editor, Ref};

use super::Copies;
use crate::Budget;
use crate::error::SetError;
use crate::families::prelude::*;
use crate::families::weight;
use crate::table::KeySpec;

const SOURCES: &[KeySpec] = &[Read.every(1)];
const STORE: &[KeySpec] = &[Replace.at(1), Read.every(1).from(2)];

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Set.of([
    Command::read("sinter", AtLeast(2), SOURCES, sinter).cost(Cost::Value).tips(&[Unordered])
        .doc("key...", "Gives the members that are in every set."),
    Command::read("sunion", AtLeast(2), SOURCES, sunion).cost(Cost::Value).tips(&[Unordered])
        .doc("key...", "Gives the members that are in any set."),
    Command::read("sdiff", AtLeast(2), SOURCES, sdiff).cost(Cost::Value).tips(&[Unordered])
        .doc("key...", "Gives the members that are only in the first set."),
    Command::write("sinterstore", AtLeast(3), STORE, sinterstore).flags(&[DenyOom]).cost(Cost::Value)
        .doc("destination key...", "Stores the members that are in every set."),
    Command::write("sunionstore", AtLeast(3), STORE, sunionstore).flags(&[DenyOom]).cost(Cost::Value)
        .doc("destination key...", "Stores the members that are in any set."),
    Command::write("sdiffstore", AtLeast(3), STORE, sdiffstore).flags(&[DenyOom]).cost(Cost::Value)
        .doc("destination key...", "Stores the members that are only in the first set."),
    Command::read("sintercard", AtLeast(3), &[Read.counted(1)], sintercard).cost(Cost::Value)
        .doc("numkeys key... [LIMIT limit]", "Counts the members that are in every set."),
]);

/// Past this many lookups, a packed set is worth copying into a table.
const LOOKUPS_WORTH_A_TABLE: usize = 64;

/// Takes a member of a result, and returns whether it wants more.
type Take<'a> = &'a mut dyn FnMut(&[u8]) -> bool;
/// Works out a result from one set or more.
type Operation = fn(Vec<Ref<Set>>, &mut Budget, Take) -> Outcome;

fn sinter(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show(intersection, view, args, reply)
}

fn sunion(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show(union, view, args, reply)
}

fn sdiff(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show(difference, view, args, reply)
}

fn sinterstore(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    store(intersection, view, args, reply)
}

fn sunionstore(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    store(union, view, args, reply)
}

fn sdiffstore(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    store(difference, view, args, reply)
}

fn sintercard(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let Some(key_count @ 1..) = parse_integer(args.bytes()?) else {
        return Err(CommandError::NotAboveZero("numkeys"));
    };
    let keys = args.split_off(key_count as usize).ok_or(SetError::TooFewKeys)?;
    let mut limit = 0;
    while let Some(option) = args.keyword() {
        if option.upper() != b"LIMIT" {
            return Err(CommandError::Syntax);
        }
        limit =
            parse_integer(args.bytes()?).filter(|&it| it >= 0).ok_or(SetError::NegativeLimit)?;
    }
    let mut count = 0;
    intersection(sets(view, keys)?, &mut args.budget(), &mut |_| {
        count += 1;
        count != limit
    })?;
    reply.integer(count);
    Ok(())
}

fn show(operation: Operation, view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    let (start, mut count, mut budget) = (reply.len(), 0, args.budget());
    operation(sets(view, args)?, &mut budget, &mut |member| {
        reply.bulk(member);
        count += 1;
        reply.check_bound().is_ok()
    })?;
    reply.insert_before(start, |reply| reply.set(count));
    Ok(())
}

fn store(operation: Operation, view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (destination, event, mut budget) = (args.bytes()?, args.command(), args.budget());
    let mut result = Copies::default();
    operation(sets(view, args)?, &mut budget, &mut |member| {
        result.push(member);
        true
    })?;
    let fill = |set: &mut Editor<Set>| result.iter().filter(|member| set.insert(member)).count();
    reply.count(view.store(destination, event, fill));
    Ok(())
}

/// A missing key is an empty set.
fn sets<'v, 'k>(
    view: &'v mut View,
    keys: impl Iterator<Item = &'k [u8]> + Clone,
) -> Result<Vec<Ref<'v, Set>>, CommandError> {
    let values = view.get_all(keys).into_iter();
    values.map(|value| Ok(value.map_or(Ok(Ref::default()), |it| it.collection())?)).collect()
}

/// Looks each member of the smallest set up in the others.
fn intersection(mut sets: Vec<Ref<Set>>, budget: &mut Budget, take: Take) -> Outcome {
    sets.sort_by_key(|set| set.len());
    filter_first(&sets, true, budget, take)
}

fn union(sets: Vec<Ref<Set>>, budget: &mut Budget, take: Take) -> Outcome {
    budget.spend(total_weight(&sets))?;
    let mut result = OwnedSet::new(scratch_hasher());
    let mut result = result.editor();
    sets.iter().flat_map(|set| set.iter()).for_each(|member| _ = result.insert(&member));
    result.get().iter().all(|member| take(&member));
    Ok(())
}

/// Looks each member of the first set up in the others or, if that is more work, takes theirs from
/// a copy of it.
fn difference(mut sets: Vec<Ref<Set>>, budget: &mut Budget, take: Take) -> Outcome {
    sets[1..].sort_by_key(|set| std::cmp::Reverse(set.len()));
    let total_len: usize = sets.iter().map(|set| set.len()).sum();
    if sets[0].len().saturating_mul(sets.len() - 1) <= 2 * total_len {
        return filter_first(&sets, false, budget, take);
    }
    budget.spend(total_weight(&sets))?;
    let mut result = OwnedSet::new(scratch_hasher());
    let mut result = result.editor();
    sets[0].iter().for_each(|member| _ = result.insert(&member));
    sets[1..].iter().flat_map(|set| set.iter()).for_each(|member| _ = result.remove(&member));
    result.get().iter().all(|member| take(&member));
    Ok(())
}

/// Takes the members of the first set that are in all of the others, or in none of them.
fn filter_first(sets: &[Ref<Set>], is_in_all: bool, budget: &mut Budget, take: Take) -> Outcome {
    let mut others: Vec<_> = sets[1..].iter().map(|&set| Lookup::new(set)).collect();
    'members: for member in sets[0].iter() {
        budget.spend(weight::of_element(member.len()))?;
        for other in &mut others {
            if other.contains(&member, budget)? != is_in_all {
                continue 'members;
            }
        }
        if !take(&member) {
            break;
        }
    }
    Ok(())
}

/// A set in which many members may be looked up.
struct Lookup<'a> {
    set: Ref<'a, Set>,
    lookups: usize,
    table: Option<Box<Set>>,
}

impl<'a> Lookup<'a> {
    fn new(set: Ref<'a, Set>) -> Self {
        Self { set, lookups: 0, table: None }
    }

    fn contains(&mut self, member: &[u8], budget: &mut Budget) -> Result<bool, CommandError> {
        budget.spend(weight::of_element(member.len()))?;
        self.lookups += 1;
        if self.lookups == LOOKUPS_WORTH_A_TABLE && matches!(self.set, Ref::Packed(_)) {
            budget.spend(self.set.len())?;
            self.table = Some(Set::of(self.set, &scratch_hasher()).into());
        }
        Ok(self.table.as_deref().map_or(self.set, Ref::Large).contains(member))
    }
}

fn total_weight(sets: &[Ref<Set>]) -> usize {
    sets.iter().map(|&set| weight::of_elements(set, set.len(), set.len())).sum()
}

/// Its seed is one that clients cannot know, so they cannot choose members that collide.
fn scratch_hasher() -> KeyHasher {
    KeyHasher::new(fastrand::u64(..))
}
