//! Listing, counting, copying and removing ranges.

use std::ops::Range;

use quorate_types::sorted_set::SortedSet;

use super::bounds::{Bounds, By};
use super::listing::{Copied, Shown};
use super::{Members, members};
use crate::error::SortedSetError;
use crate::families::prelude::*;
use crate::table::KeySpec;

const READ: &[KeySpec] = &[Read.at(1)];
const REMOVE: &[KeySpec] = &[CheckAndDelete.at(1)];

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::SortedSet.of([
    Command::read("zrange", AtLeast(4), READ, |v, a, r| list(v, a, None, r)).cost(Cost::Value)
        .doc("key start stop [BYSCORE|BYLEX] [REV] [LIMIT <offset count>] [WITHSCORES]",
             "Lists a range of members, by rank, score or name."),
    Command::read("zrevrange", AtLeast(4), READ, |v, a, r| list(v, a, Some((By::Rank, true)), r))
        .cost(Cost::Value)
        .doc("key start stop [WITHSCORES]", "The same as ZRANGE with REV."),
    Command::read("zrangebyscore", AtLeast(4), READ, |v, a, r| list(v, a, Some((By::Score, false)), r))
        .cost(Cost::Value)
        .doc("key min max [WITHSCORES] [LIMIT <offset count>]", "The same as ZRANGE with BYSCORE."),
    Command::read("zrevrangebyscore", AtLeast(4), READ, |v, a, r| list(v, a, Some((By::Score, true)), r))
        .cost(Cost::Value)
        .doc("key max min [WITHSCORES] [LIMIT <offset count>]",
             "The same as ZRANGE with BYSCORE and REV."),
    Command::read("zrangebylex", AtLeast(4), READ, |v, a, r| list(v, a, Some((By::Member, false)), r))
        .cost(Cost::Value)
        .doc("key min max [LIMIT <offset count>]", "The same as ZRANGE with BYLEX."),
    Command::read("zrevrangebylex", AtLeast(4), READ, |v, a, r| list(v, a, Some((By::Member, true)), r))
        .cost(Cost::Value)
        .doc("key max min [LIMIT <offset count>]", "The same as ZRANGE with BYLEX and REV."),
    Command::write("zrangestore", AtLeast(5), &[Replace.at(1), Read.at(2)], zrangestore)
        .flags(&[DenyOom]).cost(Cost::Value)
        .doc("destination source min max [BYSCORE|BYLEX] [REV] [LIMIT <offset count>]",
             "Copies a range of members to another key."),
    Command::read("zcount", Exactly(4), READ, |v, a, r| count(v, a, By::Score, r)).flags(&[Fast])
        .doc("key min max", "Counts the members between two scores."),
    Command::read("zlexcount", Exactly(4), READ, |v, a, r| count(v, a, By::Member, r)).flags(&[Fast])
        .doc("key min max", "Counts the members between two names."),
    Command::write("zremrangebyrank", Exactly(4), REMOVE, |v, a, r| remove(v, a, By::Rank, r))
        .cost(Cost::Value)
        .doc("key start stop", "Removes the members between two ranks."),
    Command::write("zremrangebyscore", Exactly(4), REMOVE, |v, a, r| remove(v, a, By::Score, r))
        .cost(Cost::Value)
        .doc("key min max", "Removes the members between two scores."),
    Command::write("zremrangebylex", Exactly(4), REMOVE, |v, a, r| remove(v, a, By::Member, r))
        .cost(Cost::Value)
        .doc("key min max", "Removes the members between two names."),
]);

/// What an older command's name fixes: the kind of its bounds, and whether it is reversed.
type Fixed = Option<(By, bool)>;

/// `key min max [option ...]`
struct Query<'a> {
    key: &'a [u8],
    bounds: Bounds<'a>,
    is_reversed: bool,
    has_scores: bool,
    /// How many entries to pass over, and the most to take after them.
    limit: (usize, usize),
}

impl<'a> Query<'a> {
    fn parse(mut args: Args<'a>, fixed: Fixed, is_stored: bool) -> Result<Self, CommandError> {
        let (key, mut min, mut max) = (args.bytes()?, args.bytes()?, args.bytes()?);
        let (mut by, mut is_reversed) = fixed.unzip();
        let (mut has_scores, mut offset, mut count) = (false, 0, -1);
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"WITHSCORES" if !is_stored => has_scores = true,
                b"LIMIT" if args.len() >= 2 => (offset, count) = (args.integer()?, args.integer()?),
                b"REV" if is_reversed.is_none() => is_reversed = Some(true),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Member),
                _ => return Err(CommandError::Syntax),
            }
        }
        let (by, is_reversed) = (by.unwrap_or(By::Rank), is_reversed.unwrap_or(false));
        match by {
            By::Rank if count != -1 => return Err(SortedSetError::LimitByRank.into()),
            By::Rank => offset = 0,
            By::Member if has_scores => return Err(SortedSetError::ScoresByMember.into()),
            _ if is_reversed => (min, max) = (max, min),
            _ => {}
        }
        let limit = [offset, count].map(|it| usize::try_from(it).unwrap_or(usize::MAX)).into();
        Ok(Self { key, bounds: Bounds::parse(by, min, max)?, is_reversed, has_scores, limit })
    }

    fn ranks(&self, set: Members) -> Range<usize> {
        let mut ranks = self.bounds.ranks(set);
        if self.is_reversed && matches!(self.bounds, Bounds::Ranks(..)) {
            let len = set.len();
            ranks = len - ranks.end..len - ranks.start;
        }
        let skipped = self.limit.0.min(ranks.len());
        let taken = self.limit.1.min(ranks.len() - skipped);
        let start =
            if self.is_reversed { ranks.end - skipped - taken } else { ranks.start + skipped };
        start..start + taken
    }
}

fn list(view: &mut View, args: Args, fixed: Fixed, reply: &mut Reply) -> Outcome {
    let (mut budget, query) = (args.budget(), Query::parse(args, fixed, false)?);
    let set = members(view, query.key)?;
    let ranks = query.ranks(set);
    budget.spend(ranks.len())?;
    let shown = Shown::new(query.has_scores, reply);
    shown.list(ranks.len(), set.range(ranks, query.is_reversed), reply)
}

fn zrangestore(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let destination = args.bytes()?;
    let (mut budget, query) = (args.budget(), Query::parse(args, None, true)?);
    let set = members(view, query.key)?;
    let ranks = query.ranks(set);
    budget.spend(ranks.len())?;
    Copied::from_iter(set.range(ranks, false)).store(view, destination, "zrangestore", reply);
    Ok(())
}

fn count(view: &mut View, mut args: Args, by: By, reply: &mut Reply) -> Outcome {
    let (key, bounds) = (args.bytes()?, Bounds::parse(by, args.bytes()?, args.bytes()?)?);
    reply.count(bounds.ranks(members(view, key)?).len());
    Ok(())
}

fn remove(view: &mut View, mut args: Args, by: By, reply: &mut Reply) -> Outcome {
    let (key, bounds) = (args.bytes()?, Bounds::parse(by, args.bytes()?, args.bytes()?)?);
    let set = members(view, key)?;
    let (ranks, event) = (bounds.ranks(set), args.command());
    if !ranks.is_empty() && ranks.len() == set.len() {
        // Deleting a key takes no time, however large it is.
        view.delete(key);
        view.notify(EventClass::SortedSet, event, key);
        view.notify(EventClass::Generic, "del", key);
    } else if !ranks.is_empty() {
        args.budget().spend(ranks.len())?;
        view.edit::<SortedSet, _>(key, event, |set| set.remove_ranks(ranks.clone()))?;
    }
    reply.count(ranks.len());
    Ok(())
}
