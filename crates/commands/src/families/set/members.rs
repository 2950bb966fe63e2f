//! Adding, removing, finding and listing the members of a set.

use quorate_types::Editor;
use quorate_types::set::Set;

use crate::families::prelude::*;
use crate::families::scan::Scan;
use crate::families::weight;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Set.of([
    Command::write("sadd", AtLeast(3), &[Extend.at(1)], sadd).flags(&[DenyOom, Fast])
        .doc("key member...", "Adds members, and counts the new ones."),
    Command::write("srem", AtLeast(3), &[CheckAndDelete.at(1)], srem).flags(&[Fast])
        .doc("key member...", "Removes members."),
    Command::write("smove", Exactly(4), &[ReadAndDelete.at(1), Extend.at(2)], smove).flags(&[Fast])
        .doc("source destination member", "Moves a member to another set."),
    Command::read("scard", Exactly(2), &[Inspect.at(1)], scard).flags(&[Fast])
        .doc("key", "Counts the members."),
    Command::read("sismember", Exactly(3), &[Inspect.at(1)], sismember).flags(&[Fast])
        .doc("key member", "Tells whether a set has a member."),
    Command::read("smismember", AtLeast(3), &[Read.at(1)], smismember).flags(&[Fast])
        .doc("key member...", "Tells which of several members a set has."),
    Command::read("smembers", Exactly(2), &[Read.at(1)], smembers).cost(Cost::Value)
        .tips(&[Unordered])
        .doc("key", "Gives every member."),
    Command::read("sscan", AtLeast(3), &[Read.at(1)], sscan).cost(Cost::Value).tips(&[Unstable])
        .doc("key cursor [MATCH pattern] [COUNT count]", "Lists members a few at a time."),
]);

fn sadd(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    args.budget().spend(args.len())?;
    let add = |set: &mut Editor<Set>| args.filter(|member| set.insert(member)).count();
    reply.count(view.edit(key, "sadd", add)?);
    Ok(())
}

fn srem(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    args.budget().spend(args.len())?;
    let remove = |set: &mut Editor<Set>| args.filter(|member| set.remove(member)).count();
    reply.count(view.edit(key, "srem", remove)?);
    Ok(())
}

fn smove(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (source, destination, member) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let is_member = view.read::<Set>(source)?.map(|set| set.contains(member));
    // The destination's type matters only if the source exists.
    if is_member.is_some() {
        view.read::<Set>(destination)?;
    }
    let is_moved = is_member == Some(true);
    if is_moved && source != destination {
        view.edit(source, "srem", |set: &mut Editor<Set>| set.remove(member))?;
        view.edit(destination, "sadd", |set: &mut Editor<Set>| set.insert(member))?;
    }
    reply.integer(is_moved.into());
    Ok(())
}

fn scard(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.count(view.read::<Set>(args.bytes()?)?.unwrap_or_default().len());
    Ok(())
}

fn sismember(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let set = view.read::<Set>(args.bytes()?)?.unwrap_or_default();
    reply.integer(set.contains(args.bytes()?).into());
    Ok(())
}

fn smismember(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let set = view.read::<Set>(args.bytes()?)?.unwrap_or_default();
    args.budget().spend(args.len())?;
    reply.array(args.len());
    args.for_each(|member| reply.integer(set.contains(member).into()));
    Ok(())
}

fn smembers(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let set = view.read::<Set>(args.bytes()?)?.unwrap_or_default();
    args.budget().spend(weight::of_elements(set, set.len(), set.len()))?;
    reply.set(set.len());
    set.iter().for_each(|member| reply.bulk(&*member));
    Ok(())
}

fn sscan(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    let mut budget = args.budget();
    let (scan, set) = Scan::of::<Set>(view, args)?;
    budget.spend(weight::of_elements(set, set.len(), scan.count.min(set.len())))?;
    scan.answer(reply, |reply| {
        let mut found = 0;
        let next = set.scan(scan.cursor, scan.count, |member| {
            if scan.matches(member) {
                reply.bulk(member);
                found += 1;
            }
        });
        (next, found)
    });
    Ok(())
}
