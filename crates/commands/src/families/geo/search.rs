//! Finding the members within a circle or a rectangle.

use quorate_keyspace::{MAX_KEY_BYTES, Slot};
use quorate_resp::Request;
use quorate_types::sorted_set::Entry;

use super::query::{Form, Query};
use super::{Point, Unit, reply_point};
use crate::Budget;
use crate::families::prelude::*;
use crate::families::sorted_set::{Copied, Members, members};
use crate::table::KeySpec;

const READ: &[KeySpec] = &[Read.at(1)];
const BY_POINT_KEYS: &[KeySpec] = &storing_keys::<6>();
const BY_MEMBER_KEYS: &[KeySpec] = &storing_keys::<5>();

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Geo.of([
    Command::read("geosearch", AtLeast(7), READ, |v, a, r| search(v, a, Form::Search, r))
        .cost(Cost::Value)
        .doc("key <FROMMEMBER member|FROMLONLAT <longitude latitude>> \
              <BYRADIUS <radius <M|KM|FT|MI>>|BYBOX <width height <M|KM|FT|MI>>> \
              [ASC|DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
             "Lists the members within a circle or a rectangle."),
    Command::write("geosearchstore", AtLeast(8), &[Replace.at(1), Read.at(2)],
                   |v, a, r| search(v, a, Form::SearchAndStore, r))
        .flags(&[DenyOom]).cost(Cost::Value)
        .doc("destination source <FROMMEMBER member|FROMLONLAT <longitude latitude>> \
              <BYRADIUS <radius <M|KM|FT|MI>>|BYBOX <width height <M|KM|FT|MI>>> \
              [ASC|DESC] [COUNT count [ANY]] [STOREDIST]",
             "Stores what GEOSEARCH lists."),
    Command::write("georadius", AtLeast(6), BY_POINT_KEYS, radius::<false, true>)
        .flags(&[DenyOom]).cost(Cost::Value)
        .doc("key longitude latitude radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
              [COUNT count [ANY]] [ASC|DESC] [STORE key|STOREDIST key]",
             "Lists or stores the members near a point."),
    Command::read("georadius_ro", AtLeast(6), READ, radius::<false, false>).cost(Cost::Value)
        .doc("key longitude latitude radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
              [COUNT count [ANY]] [ASC|DESC]",
             "Lists the members near a point."),
    Command::write("georadiusbymember", AtLeast(5), BY_MEMBER_KEYS, radius::<true, true>)
        .flags(&[DenyOom]).cost(Cost::Value)
        .doc("key member radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
              [COUNT count [ANY]] [ASC|DESC] [STORE key|STOREDIST key]",
             "Lists or stores the members near a member."),
    Command::read("georadiusbymember_ro", AtLeast(5), READ, radius::<true, false>).cost(Cost::Value)
        .doc("key member radius <M|KM|FT|MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
              [COUNT count [ANY]] [ASC|DESC]",
             "Lists the members near a member."),
]);

/// The keys of a command whose options begin at argument `FIRST`.
const fn storing_keys<const FIRST: usize>() -> [KeySpec; 3] {
    [
        Read.at(1),
        Replace.found(Some("STORE"), |request| after(b"STORE", FIRST, request)).from(FIRST),
        Replace.found(Some("STOREDIST"), |request| after(b"STOREDIST", FIRST, request)).from(FIRST),
    ]
}

fn after(keyword: &[u8], first: usize, request: Request) -> Option<usize> {
    (first + 1..request.len()).find(|at| request.get(at - 1).eq_ignore_ascii_case(keyword))
}

struct Found<'a> {
    entry: Entry<'a>,
    metres: f64,
}

fn radius<const IS_FROM_MEMBER: bool, const MAY_STORE: bool>(
    view: &mut View,
    args: Args,
    reply: &mut Reply,
) -> Outcome {
    search(view, args, Form::Radius { is_from_member: IS_FROM_MEMBER, may_store: MAY_STORE }, reply)
}

fn search(view: &mut View, mut args: Args, form: Form, reply: &mut Reply) -> Outcome {
    let (slot, budget) = (view.slot(), args.budget());
    let destination = (form == Form::SearchAndStore).then(|| args.bytes()).transpose()?;
    let set = members(view, args.bytes()?)?;
    let query = Query::parse(args, form, destination, set)?;
    let found = find(set, &query, budget)?;
    let unit = query.area().map_or(Unit::METRE, |area| area.unit);
    match query.destination {
        None => list(&found, &query, unit, reply),
        // Routing saw only the first of a repeated option.
        Some(key) if key.len() > MAX_KEY_BYTES => return Err(CommandError::KeyTooLong),
        Some(key) if Slot::of(key) != slot => return Err(CommandError::CrossSlot),
        Some(key) => {
            let entries = found.into_iter().map(|Found { entry, metres }| Entry {
                score: if query.stores_distances { metres / unit.metres } else { entry.score },
                ..entry
            });
            let event = if destination.is_some() { "geosearchstore" } else { "georadiusstore" };
            Copied::from_iter(entries).store(view, key, event, reply);
        }
    }
    Ok(())
}

fn find<'a>(
    set: Members<'a>,
    query: &Query,
    mut budget: Budget,
) -> Result<Vec<Found<'a>>, CommandError> {
    let Some(area) = query.area() else { return Ok(Vec::new()) };
    let count = query.count.unwrap_or(usize::MAX);
    let mut found = Vec::new();
    let candidates = area.cells().into_iter().flat_map(|cell| {
        let rank = |bound| set.count_by_score(|score| score < bound);
        set.range(rank(cell.scores().start)..rank(cell.scores().end), false)
    });
    for entry in candidates {
        budget.spend(1)?;
        let metres = area.metres_to(Point::of_score(entry.score));
        found.extend(metres.map(|metres| Found { entry, metres }));
        if query.takes_any && found.len() == count {
            break;
        }
    }
    if let Some(is_nearest_first) = query.is_nearest_first {
        let order = |a: &Found, b: &Found| match is_nearest_first {
            true => a.metres.total_cmp(&b.metres),
            false => b.metres.total_cmp(&a.metres),
        };
        if count < found.len() {
            found.select_nth_unstable_by(count, order);
            found.truncate(count);
        }
        found.sort_by(order);
    }
    Ok(found)
}

fn list(found: &[Found], query: &Query, unit: Unit, reply: &mut Reply) {
    reply.array(found.len());
    for &Found { entry, metres } in found {
        if query.details() > 0 {
            reply.array(1 + query.details());
        }
        reply.bulk(&*entry.member.text());
        if query.has_distances {
            unit.reply(metres, reply);
        }
        if query.has_scores {
            reply.integer(entry.score as i64);
        }
        if query.has_points {
            reply_point(Point::of_score(entry.score), reply);
        }
    }
}
