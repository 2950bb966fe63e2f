//! Reading fields: by name, all at once, a few at a time, and at random.

use quorate_types::hash::{Field, Hash};
use quorate_types::{Collection, Editor, Ref};

use super::{reply_value, value_len, with_fields, with_hash};
use crate::families::picks::{Picks, Population};
use crate::families::prelude::*;
use crate::families::scan::Scan;
use crate::families::weight;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Hash.of([
    Command::read("hget", Exactly(3), &[Read.at(1)], hget).flags(&[Fast]).cost(Cost::Value)
        .doc("key field", "Gives a field's value."),
    Command::read("hmget", AtLeast(3), &[Read.at(1)], hmget).flags(&[Fast]).cost(Cost::Value)
        .doc("key field...", "Gives the values of several fields."),
    Command::read("hexists", Exactly(3), &[Inspect.at(1)], hexists).flags(&[Fast])
        .doc("key field", "Tells whether a field exists."),
    Command::read("hstrlen", Exactly(3), &[Inspect.at(1)], hstrlen).flags(&[Fast])
        .doc("key field", "Gives the length of a field's value."),
    Command::read("hlen", Exactly(2), &[Inspect.at(1)], hlen).flags(&[Fast])
        .doc("key", "Counts the fields."),
    Command::read("hgetall", Exactly(2), &[Read.at(1)], hgetall).cost(Cost::Value).tips(&[Unordered])
        .doc("key", "Gives every field with its value."),
    Command::read("hkeys", Exactly(2), &[Read.at(1)], hkeys).cost(Cost::Value).tips(&[Unordered])
        .doc("key", "Gives the name of every field."),
    Command::read("hvals", Exactly(2), &[Read.at(1)], hvals).cost(Cost::Value).tips(&[Unordered])
        .doc("key", "Gives the value of every field."),
    Command::read("hscan", AtLeast(3), &[Read.at(1)], hscan).cost(Cost::Value).tips(&[Unstable])
        .doc("key cursor [MATCH pattern] [COUNT count] [NOVALUES]", "Lists fields a few at a time."),
    Command::read("hrandfield", AtLeast(2), &[Read.at(1)], hrandfield).cost(Cost::Value)
        .tips(&[Unstable])
        .doc("key [count [WITHVALUES]]", "Picks fields at random."),
]);

/// Removing all expired fields costs about as much as picking one field in this many.
const FIELDS_PER_PICK: usize = 64;

fn hget(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    with_fields(view, key, [name], |hash| reply_value(hash.get(name), reply))
}

fn hmget(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut budget) = (args.bytes()?, args.budget());
    args.budget().spend(args.len())?;
    with_fields(view, key, args.clone(), |hash| {
        reply.array(args.len());
        for field in args.map(|name| hash.get(name)) {
            budget.spend(weight::of_element(value_len(field)))?;
            reply_value(field, reply);
        }
        Ok(())
    })?
}

fn hexists(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    with_fields(view, key, [name], |hash| reply.integer(hash.get(name).is_some().into()))
}

fn hstrlen(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    with_fields(view, key, [name], |hash| reply.count(value_len(hash.get(name))))
}

/// It takes constant time, so in a big hash it may count expired fields that are yet to be swept.
fn hlen(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let now = view.now();
    let step = |hash: &mut Editor<Hash>| {
        Hash::expire(hash, now);
        Ok(())
    };
    with_hash(view, args.bytes()?, step, |hash| reply.count(hash.len()))
}

fn hgetall(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_all(view, args, reply, Reply::map, |field, reply| reply_field(field, true, reply))
}

fn hkeys(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_all(view, args, reply, Reply::array, |field, reply| reply_field(field, false, reply))
}

fn hvals(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_all(view, args, reply, Reply::array, |field, reply| reply_value(Some(field), reply))
}

fn show_all(
    view: &mut View,
    mut args: Args,
    reply: &mut Reply,
    begin: fn(&mut Reply, usize),
    show: impl Fn(Field, &mut Reply),
) -> Outcome {
    let (key, now) = (args.bytes()?, view.now());
    let expire = |hash: &mut Editor<Hash>| {
        args.budget().spend(hash.get().len()).map(|()| hash.expire_all(now))
    };
    with_hash(view, key, expire, |hash| {
        let len = hash.len();
        args.budget().spend(weight::of_elements(hash, len, len))?;
        begin(reply, len);
        hash.iter().for_each(|field| show(field, reply));
        Ok(())
    })?
}

fn hscan(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut budget, now) = (args.clone().bytes()?, args.budget(), view.now());
    let (scan, hash) = Scan::of::<Hash>(view, args)?;
    let len = hash.len();
    budget.spend(weight::of_elements(hash, len, scan.count.min(len)))?;

    let mut expired = Vec::new();
    scan.answer(reply, |reply| {
        let mut found = 0;
        let next = hash.scan(scan.cursor, scan.count, |field| {
            if field.is_expired(now) {
                expired.push(field.name.to_vec());
            } else if scan.matches(&field.name) {
                reply_field(field, scan.has_values, reply);
                found += 1 + usize::from(scan.has_values);
            }
        });
        (next, found)
    });
    if expired.is_empty() {
        return Ok(());
    }
    with_fields(view, key, expired.iter().map(Vec::as_slice), |_| ())
}

/// Draws until no pick has expired, which leaves the picks uniform among the live fields.
fn hrandfield(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut budget, now) = (args.bytes()?, args.budget(), view.now());
    let picks = (args.len() > 0).then(|| Picks::parse_with(b"WITHVALUES", args)).transpose()?;
    let (start, mut drawn) = (reply.len(), 0);
    loop {
        let hash = view.read::<Hash>(key)?.unwrap_or_default();
        let len = hash.len();
        let count = picks.map_or(1, |picks| picks.count(len));
        budget.spend(weight::of_elements(hash, len, count))?;
        let mut expired = Vec::new();
        answer_picks(hash, picks, reply, |field| {
            expired.extend(field.is_expired(now).then(|| field.name.to_vec()));
        })?;
        if expired.is_empty() {
            return Ok(());
        }
        reply.bytes_mut().truncate(start);
        drawn += count;
        view.edit(key, "hexpired", |hash: &mut Editor<Hash>| {
            if drawn > len / FIELDS_PER_PICK {
                return budget.spend(len).map(|()| hash.expire_all(now));
            }
            hash.expire_among(expired.iter().map(Vec::as_slice), now);
            Ok(())
        })??;
    }
}

/// Replies with the picks, or with one name if there is no count, and lets `meet` see each.
fn answer_picks<'a>(
    hash: Ref<'a, Hash>,
    picks: Option<Picks>,
    reply: &mut Reply,
    mut meet: impl FnMut(Field),
) -> Outcome {
    let mut show = |field: Field, reply: &mut Reply| {
        meet(field);
        reply_field(field, picks.is_some_and(|picks| picks.has_values), reply);
    };
    match picks {
        None if hash.is_empty() => reply.null(),
        None => show(hash.random(), reply),
        Some(picks) => {
            let (random, name) = (|| hash.random(), |field: Field<'a>| field.name);
            let fields = Population { len: hash.len(), all: hash.iter(), random, name };
            picks.answer(fields, reply, show)?;
        }
    }
    Ok(())
}

#[inline]
fn reply_field(field: Field, has_value: bool, reply: &mut Reply) {
    reply.bulk(&*field.name);
    if has_value {
        reply_value(Some(field), reply);
    }
}
