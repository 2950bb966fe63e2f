//! Picking and popping members at random. Every member is as likely as any other.

use std::convert::identity;

use quorate_resp::parse_integer;
use quorate_types::set::{Member, Set};
use quorate_types::{Editor, Ref};

use super::Copies;
use crate::families::picks::{Picks, Population};
use crate::families::prelude::*;
use crate::families::weight;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Set.of([
    Command::read("srandmember", AtLeast(2), &[Read.at(1)], srandmember).cost(Cost::Value)
        .tips(&[Unstable])
        .doc("key [count]", "Picks members at random."),
    Command::write("spop", AtLeast(2), &[ReadAndDelete.at(1)], spop).flags(&[Fast]).cost(Cost::Value)
        .tips(&[Unstable])
        .doc("key [count]", "Removes members at random, and gives them."),
]);

fn srandmember(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let picks = has_count(&args)?.then(|| Picks::parse(&mut args)).transpose()?;
    let set = view.read::<Set>(key)?.unwrap_or_default();
    match picks {
        None if set.is_empty() => reply.null(),
        None => reply.bulk(&*set.random()),
        Some(picks) => {
            args.budget().spend(weight::of_elements(set, set.len(), picks.count(set.len())))?;
            picks.answer(population(set), reply, |member, reply| reply.bulk(&*member))?;
        }
    }
    Ok(())
}

fn spop(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut budget) = (args.bytes()?, args.budget());
    let count = match has_count(&args)?.then(|| args.next().and_then(parse_integer)) {
        None => None,
        Some(Some(count @ 0..)) => Some(count as usize),
        Some(_) => return Err(CommandError::NotPositive),
    };
    view.edit(key, "spop", |set: &mut Editor<Set>| {
        let (picks, len) = (Picks::distinct(count.unwrap_or(1)), set.get().len());
        let takes_all = picks.count(len) == len;
        budget.spend(weight::of_elements(set.get(), len, picks.count(len)))?;
        match count {
            Some(_) => reply.set(picks.count(len)),
            None if len == 0 => reply.null(),
            None => {}
        }
        let mut popped = Copies::default();
        picks.draw(population(set.get()), |member| {
            reply.bulk(&*member);
            if !takes_all {
                popped.push(&member);
            }
            Ok(reply.check_bound()?)
        })?;
        if takes_all {
            set.clear();
        }
        popped.iter().for_each(|member| _ = set.remove(&member));
        Ok(())
    })?
}

fn has_count(args: &Args) -> Result<bool, CommandError> {
    if args.len() > 1 { Err(CommandError::Syntax) } else { Ok(args.len() == 1) }
}

fn population<'a>(
    set: Ref<'a, Set>,
) -> Population<
    impl Iterator<Item = Member<'a>>,
    impl FnMut() -> Member<'a>,
    impl Fn(Member<'a>) -> Member<'a>,
> {
    Population { len: set.len(), all: set.iter(), random: move || set.random(), name: identity }
}
