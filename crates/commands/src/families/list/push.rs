//! Adding elements at the ends of a list.

use quorate_types::list::{End, List};

use crate::families::prelude::*;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::List.of([
    Command::write("lpush", AtLeast(3), &[Extend.at(1)], lpush).flags(&[DenyOom, Fast])
        .doc("key element...", "Adds elements at the front of a list."),
    Command::write("rpush", AtLeast(3), &[Extend.at(1)], rpush).flags(&[DenyOom, Fast])
        .doc("key element...", "Adds elements at the back of a list."),
    Command::write("lpushx", AtLeast(3), &[Extend.at(1)], lpushx).flags(&[DenyOom, Fast])
        .doc("key element...", "Adds elements at the front of a list, if it exists."),
    Command::write("rpushx", AtLeast(3), &[Extend.at(1)], rpushx).flags(&[DenyOom, Fast])
        .doc("key element...", "Adds elements at the back of a list, if it exists."),
]);

#[derive(PartialEq)]
enum IfMissing {
    Create,
    Skip,
}

fn lpush(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    push(view, args, End::Front, IfMissing::Create, reply)
}

fn rpush(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    push(view, args, End::Back, IfMissing::Create, reply)
}

fn lpushx(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    push(view, args, End::Front, IfMissing::Skip, reply)
}

fn rpushx(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    push(view, args, End::Back, IfMissing::Skip, reply)
}

#[inline]
fn push(
    view: &mut View,
    mut args: Args,
    end: End,
    if_missing: IfMissing,
    reply: &mut Reply,
) -> Outcome {
    let key = args.bytes()?;
    args.budget().spend(args.len())?;
    let len = view.edit::<List, _>(key, push_event(end), |list| {
        if if_missing == IfMissing::Create || !list.get().is_empty() {
            args.for_each(|element| list.push(end, element));
        }
        list.get().len()
    })?;
    reply.count(len);
    Ok(())
}

pub(super) fn push_event(end: End) -> &'static str {
    if end == End::Front { "lpush" } else { "rpush" }
}
