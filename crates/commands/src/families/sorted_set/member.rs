//! Looking up, removing, picking and scanning single members.

use quorate_types::element::Element;
use quorate_types::sorted_set::{Entry, SortedSet};

use super::listing::Shown;
use super::{Members, members};
use crate::double;
use crate::families::picks::{Picks, Population};
use crate::families::prelude::*;
use crate::families::scan::Scan;
use crate::table::KeySpec;

const READ: &[KeySpec] = &[Read.at(1)];

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::SortedSet.of([
    Command::read("zcard", Exactly(2), &[Inspect.at(1)], zcard).flags(&[Fast])
        .doc("key", "Counts the members."),
    Command::read("zscore", Exactly(3), READ, scores).flags(&[Fast])
        .doc("key member", "Gives a member's score."),
    Command::read("zmscore", AtLeast(3), READ, zmscore).flags(&[Fast])
        .doc("key member...", "Gives the scores of several members."),
    Command::read("zrank", AtLeast(3), READ, |v, a, r| rank(v, a, false, r)).flags(&[Fast])
        .doc("key member [WITHSCORE]", "Gives a member's rank, from the lowest score."),
    Command::read("zrevrank", AtLeast(3), READ, |v, a, r| rank(v, a, true, r)).flags(&[Fast])
        .doc("key member [WITHSCORE]", "Gives a member's rank, from the highest score."),
    Command::write("zrem", AtLeast(3), &[CheckAndDelete.at(1)], zrem).flags(&[Fast])
        .doc("key member...", "Removes members."),
    Command::read("zrandmember", AtLeast(2), READ, zrandmember).cost(Cost::Value).tips(&[Unstable])
        .doc("key [count [WITHSCORES]]", "Picks members at random."),
    Command::read("zscan", AtLeast(3), READ, zscan).cost(Cost::Value).tips(&[Unstable])
        .doc("key cursor [MATCH pattern] [COUNT count]", "Lists members a few at a time."),
]);

fn zcard(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.count(members(view, args.bytes()?)?.len());
    Ok(())
}

fn zmscore(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    args.budget().spend(args.len())?;
    reply.array(args.len() - 1);
    scores(view, args, reply)
}

fn scores(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let set = members(view, args.bytes()?)?;
    for member in args {
        match set.score(Element::new(member)) {
            Some(score) => double::reply(score, reply),
            None => reply.null(),
        }
    }
    Ok(())
}

fn rank(view: &mut View, mut args: Args, is_reversed: bool, reply: &mut Reply) -> Outcome {
    let (key, member) = (args.bytes()?, args.bytes()?);
    let has_score = match args.keyword() {
        None => false,
        Some(_) if args.len() > 0 => return Err(args.wrong_arity()),
        Some(option) if option.upper() == b"WITHSCORE" => true,
        Some(_) => return Err(CommandError::Syntax),
    };
    let set = members(view, key)?;
    let facing = |rank| if is_reversed { set.len() - 1 - rank } else { rank };
    match (set.rank(Element::new(member)), has_score) {
        (None, false) => reply.null(),
        (None, true) => reply.null_array(),
        (Some((rank, _)), false) => reply.count(facing(rank)),
        (Some((rank, score)), true) => {
            reply.array(2);
            reply.count(facing(rank));
            double::reply(score, reply);
        }
    }
    Ok(())
}

fn zrem(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    args.budget().spend(args.len())?;
    let removed =
        view.edit::<SortedSet, _>(key, "zrem", |set| args.filter(|it| set.remove(it)).count())?;
    reply.count(removed);
    Ok(())
}

fn zrandmember(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut budget) = (args.bytes()?, args.budget());
    let picks = (args.len() > 0).then(|| Picks::parse_with(b"WITHSCORES", args)).transpose()?;
    let set = members(view, key)?;
    let len = set.len();
    let random = || {
        let rank = fastrand::usize(..len);
        set.range(rank..rank + 1, false).next().expect("the rank exists")
    };
    match picks {
        None if len == 0 => reply.null(),
        None => Shown::Member.write(random(), reply),
        Some(picks) => {
            budget.spend(picks.count(len))?;
            let (all, name) = (set.range(0..len, true), member_of);
            let shown = if picks.has_values { Shown::Flat } else { Shown::Member };
            let write = |entry, reply: &mut Reply| shown.write(entry, reply);
            picks.answer(Population { len, all, random, name }, reply, write)?;
        }
    }
    Ok(())
}

fn member_of(entry: Entry) -> Element {
    entry.member
}

fn zscan(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    let mut budget = args.budget();
    let (scan, set) = Scan::of::<SortedSet>(view, args)?;
    budget.spend(scan.count.min(set.len()))?;
    scan.answer(reply, |reply| {
        let mut written = 0;
        let next = set.scan(scan.cursor, scan.count, |entry| {
            let member = entry.member.text();
            if scan.matches(&member) {
                reply.bulk(&*member);
                // Redis writes the scores of a large set differently here, and nowhere else.
                match set {
                    Members::Packed(_) => reply.bulk(double::format(entry.score).as_str()),
                    Members::Large(_) => reply.bulk(double::format_17_digits(entry.score)),
                }
                written += 2;
            }
        });
        (next, written)
    });
    Ok(())
}
