//! Setting, counting with and deleting fields.

use std::ops::Deref;

use quorate_keyspace::Expiry;
use quorate_resp::parse_integer;
use quorate_types::Editor;
use quorate_types::element::Element;
use quorate_types::hash::Hash;
use rustc_apfloat::Float;

use super::options::{self, SetOptions};
use super::{afford_values, pairs, reply_value};
use crate::error::HashError;
use crate::families::prelude::*;
use crate::long_double::{self, MAX_FLOAT_BYTES};
use crate::table::Flag;

const GROWS: &[Flag] = &[DenyOom, Fast];

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Hash.of([
    Command::write("hset", AtLeast(4), &[Update.at(1)], hset).flags(GROWS)
        .doc("key <field value>...", "Sets fields, and counts the new ones."),
    Command::write("hmset", AtLeast(4), &[Update.at(1)], hmset).flags(GROWS)
        .doc("key <field value>...", "Sets fields. HSET replaces it."),
    Command::write("hsetnx", Exactly(4), &[Extend.at(1)], hsetnx).flags(GROWS)
        .doc("key field value", "Sets a field unless it exists."),
    Command::write("hsetex", AtLeast(6), &[Update.at(1)], hsetex).flags(GROWS)
        .doc(
            "key [FNX|FXX] [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|KEEPTTL] \
             <FIELDS numfields <field value>...>",
            "Sets fields and their deadline.",
        ),
    Command::write("hincrby", Exactly(4), &[ReadAndUpdate.at(1)], hincrby).flags(GROWS)
        .doc("key field increment", "Adds an integer to a field."),
    Command::write("hincrbyfloat", Exactly(4), &[ReadAndUpdate.at(1)], hincrbyfloat).flags(GROWS)
        .doc("key field increment", "Adds a float to a field."),
    Command::write("hdel", AtLeast(3), &[CheckAndDelete.at(1)], hdel).flags(&[Fast])
        .doc("key field...", "Deletes fields."),
    Command::write("hgetdel", AtLeast(5), &[ReadAndDelete.at(1)], hgetdel).flags(&[Fast])
        .cost(Cost::Value)
        .doc("key <FIELDS numfields field...>", "Gives the values of fields, and deletes them."),
]);

fn hset(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_fields(view, args).map(|added| reply.count(added))
}

fn hmset(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_fields(view, args).map(|_| reply.ok())
}

/// Returns how many fields are new.
#[inline]
fn set_fields(view: &mut View, mut args: Args) -> Result<usize, CommandError> {
    let (key, now) = (args.bytes()?, view.now());
    if args.len() % 2 == 1 {
        return Err(args.wrong_arity());
    }
    args.budget().spend(args.len() / 2)?;
    Ok(view.edit(key, "hset", |hash: &mut Editor<Hash>| {
        hash.expire_among(args.clone().step_by(2), now);
        hash.announce("hset", args.clone().step_by(2));
        pairs(args).filter(|(name, value)| hash.put(name, value, Expiry::Clear)).count()
    })?)
}

fn hsetnx(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, value, now) = (args.bytes()?, args.bytes()?, args.bytes()?, view.now());
    view.edit(key, "hset", |hash: &mut Editor<Hash>| {
        hash.expire_among([name], now);
        let is_new = hash.get().get(name).is_none();
        if is_new {
            hash.put(name, value, Expiry::Clear);
            hash.announce("hset", [name]);
        }
        reply.integer(is_new.into());
    })?;
    Ok(())
}

fn hsetex(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut budget, now) = (args.bytes()?, args.budget(), view.now());
    let SetOptions { fields, must_exist, expiry } = SetOptions::parse(args, now)?;
    let names = fields.clone().step_by(2);
    budget.spend(names.len())?;

    let is_set = view.edit(key, "hset", |hash: &mut Editor<Hash>| {
        hash.expire_among(names.clone(), now);
        let exists = |name| hash.get().get(name).is_some();
        if must_exist.is_some_and(|wanted| names.clone().any(|name| exists(name) != wanted)) {
            return false;
        }
        pairs(fields).for_each(|(name, value)| _ = hash.put(name, value, expiry));
        hash.announce("hset", names.clone());
        match expiry {
            Expiry::At(deadline) if deadline <= now => {
                names.clone().for_each(|name| _ = hash.remove(name));
                hash.announce("hdel", names);
            }
            Expiry::At(_) => hash.announce("hexpire", names),
            Expiry::Keep | Expiry::Clear => {}
        }
        true
    })?;
    reply.integer(is_set.into());
    Ok(())
}

fn hincrby(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name, increment) = (args.bytes()?, args.bytes()?, args.integer()?);
    update_number(view, key, name, "hincrby", |text| {
        let old = parse_integer(text).ok_or(HashError::NotAnInteger)?;
        let next = old.checked_add(increment).ok_or(CommandError::Overflow)?;
        reply.integer(next);
        Ok(Element::Integer(next).text())
    })
}

fn hincrbyfloat(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let increment = long_double::parse(args.bytes()?).ok_or(CommandError::NotAFloat("value"))?;
    if !increment.is_finite() {
        return Err(HashError::InfiniteIncrement.into());
    }
    update_number(view, key, name, "hincrbyfloat", |text| {
        let next = (long_double::parse(text).ok_or(HashError::NotAFloat)? + increment).value;
        if !next.is_finite() {
            return Err(CommandError::NotFinite);
        }
        let text = long_double::format(next);
        reply.bulk(&text);
        Ok(text.into_bytes())
    })
}

/// Replaces the text of a number with what `next` makes of it. A missing field holds zero, and one
/// that exists keeps its deadline.
#[inline]
fn update_number<T: Deref<Target = [u8]>>(
    view: &mut View,
    key: &[u8],
    name: &[u8],
    event: &'static str,
    next: impl FnOnce(&[u8]) -> Result<T, CommandError>,
) -> Outcome {
    let now = view.now();
    view.edit(key, event, |hash: &mut Editor<Hash>| {
        hash.expire_among([name], now);
        let text = match hash.get().get(name) {
            None => next(b"0"),
            // No number is this long, so get the parser's error without copying the value.
            Some(field) if field.value().len() > MAX_FLOAT_BYTES => next(b""),
            Some(field) => next(&field.value().contiguous()),
        }?;
        hash.put(name, &text, Expiry::Keep);
        hash.announce(event, [name]);
        Ok(())
    })?
}

fn hdel(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, now) = (args.bytes()?, view.now());
    args.budget().spend(args.len())?;
    view.edit(key, "hdel", |hash: &mut Editor<Hash>| {
        hash.expire_among(args.clone(), now);
        reply.count(args.filter(|name| delete(hash, name)).count());
    })?;
    Ok(())
}

fn hgetdel(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, now) = (args.bytes()?, view.now());
    view.edit(key, "hdel", |hash: &mut Editor<Hash>| {
        let names = options::only_fields(args)?;
        names.budget().spend(names.len())?;
        hash.expire_among(names.clone(), now);
        afford_values(hash.get(), names.clone(), names.budget())?;
        reply.array(names.len());
        for name in names {
            reply_value(hash.get().get(name), reply);
            delete(hash, name);
        }
        Ok(())
    })?
}

/// Returns whether the field was there.
pub(super) fn delete(hash: &mut Editor<Hash>, name: &[u8]) -> bool {
    let was_there = hash.remove(name);
    if was_there {
        hash.announce_part("hdel", name);
    }
    was_there
}
