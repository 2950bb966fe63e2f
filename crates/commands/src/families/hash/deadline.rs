//! Setting, reading and removing the deadlines of fields.

use quorate_keyspace::{Expiry, UnixMillis};
use quorate_types::Editor;
use quorate_types::hash::Hash;

use super::options::{self, ExpireOptions, GetOptions};
use super::write::delete;
use super::{afford_values, reply_value, with_fields};
use crate::deadline::TimeForm;
use crate::families::prelude::*;

const ONLY_FIELDS: &str = "key <FIELDS numfields field...>";

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Hash.of([
    Command::write("hexpire", AtLeast(6), &[Update.at(1)], hexpire).flags(&[Fast])
        .doc("key seconds [NX|XX|GT|LT] <FIELDS numfields field...>",
            "Gives fields a deadline in seconds from now."),
    Command::write("hpexpire", AtLeast(6), &[Update.at(1)], hpexpire).flags(&[Fast])
        .doc("key milliseconds [NX|XX|GT|LT] <FIELDS numfields field...>",
            "Gives fields a deadline in milliseconds from now."),
    Command::write("hexpireat", AtLeast(6), &[Update.at(1)], hexpireat).flags(&[Fast])
        .doc("key unix-seconds [NX|XX|GT|LT] <FIELDS numfields field...>",
            "Gives fields a deadline in Unix seconds."),
    Command::write("hpexpireat", AtLeast(6), &[Update.at(1)], hpexpireat).flags(&[Fast])
        .doc("key unix-milliseconds [NX|XX|GT|LT] <FIELDS numfields field...>",
            "Gives fields a deadline in Unix milliseconds."),
    Command::read("httl", AtLeast(5), &[Read.at(1)], httl).flags(&[Fast]).tips(&[Unstable])
        .doc(ONLY_FIELDS, "Gives the seconds that fields have left."),
    Command::read("hpttl", AtLeast(5), &[Read.at(1)], hpttl).flags(&[Fast]).tips(&[Unstable])
        .doc(ONLY_FIELDS, "Gives the milliseconds that fields have left."),
    Command::read("hexpiretime", AtLeast(5), &[Read.at(1)], hexpiretime).flags(&[Fast])
        .doc(ONLY_FIELDS, "Gives the deadlines of fields in Unix seconds."),
    Command::read("hpexpiretime", AtLeast(5), &[Read.at(1)], hpexpiretime).flags(&[Fast])
        .doc(ONLY_FIELDS, "Gives the deadlines of fields in Unix milliseconds."),
    Command::write("hpersist", AtLeast(5), &[Update.at(1)], hpersist).flags(&[Fast])
        .doc(ONLY_FIELDS, "Removes the deadlines of fields."),
    Command::write("hgetex", AtLeast(5), &[ReadAndUpdate.at(1)], hgetex).flags(&[Fast])
        .cost(Cost::Value)
        .doc(
            "key [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|PERSIST] \
             <FIELDS numfields field...>",
            "Gives the values of fields, and changes their deadline.",
        ),
]);

// What these commands answer for each field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const CONDITION_UNMET: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

fn hexpire(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_deadlines(TimeForm::Seconds, view, args, reply)
}

fn hpexpire(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_deadlines(TimeForm::Millis, view, args, reply)
}

fn hexpireat(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_deadlines(TimeForm::UnixSeconds, view, args, reply)
}

fn hpexpireat(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_deadlines(TimeForm::UnixMillis, view, args, reply)
}

fn set_deadlines(form: TimeForm, view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut budget, now) = (args.bytes()?, args.budget(), view.now());
    view.edit(key, "hexpire", |hash: &mut Editor<Hash>| {
        let ExpireOptions { names, deadline, condition } = ExpireOptions::parse(args, form, now)?;
        budget.spend(names.len())?;
        hash.expire_among(names.clone(), now);
        reply.array(names.len());
        for name in names {
            reply.integer(match hash.get().get(name).map(|field| field.deadline) {
                None => NO_FIELD,
                Some(old) if condition.is_some_and(|it| !it.allows(old, deadline)) => {
                    CONDITION_UNMET
                }
                Some(_) => expire_at(hash, name, deadline, now),
            });
        }
        Ok(())
    })?
}

/// Gives a field that exists a deadline, or deletes it if that time has already come.
fn expire_at(hash: &mut Editor<Hash>, name: &[u8], deadline: UnixMillis, now: UnixMillis) -> i64 {
    if deadline <= now {
        delete(hash, name);
        return DELETED;
    }
    hash.set_deadline(name, Some(deadline));
    hash.announce_part("hexpire", name);
    CHANGED
}

fn httl(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_deadlines(TimeForm::Millis, 1000, view, args, reply)
}

fn hpttl(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_deadlines(TimeForm::Millis, 1, view, args, reply)
}

fn hexpiretime(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_deadlines(TimeForm::UnixMillis, 1000, view, args, reply)
}

fn hpexpiretime(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    show_deadlines(TimeForm::UnixMillis, 1, view, args, reply)
}

/// Unlike `TTL`, these round up to a whole `unit_ms`. `form` is in milliseconds.
fn show_deadlines(
    form: TimeForm,
    unit_ms: u64,
    view: &mut View,
    mut args: Args,
    reply: &mut Reply,
) -> Outcome {
    let (key, now) = (args.bytes()?, view.now());
    args.budget().spend(args.len())?;
    // A key of the wrong type is reported before bad arguments.
    let names = options::only_fields(args);
    with_fields(view, key, names.clone().into_iter().flatten(), |hash| {
        let names = names?;
        reply.array(names.len());
        for name in names {
            reply.integer(match hash.get(name).map(|field| field.deadline) {
                None => NO_FIELD,
                Some(None) => NO_DEADLINE,
                Some(Some(at)) => (form.express(at, now) as u64).div_ceil(unit_ms) as i64,
            });
        }
        Ok(())
    })?
}

fn hpersist(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, now) = (args.bytes()?, view.now());
    view.edit(key, "hpersist", |hash: &mut Editor<Hash>| {
        let names = options::only_fields(args)?;
        names.budget().spend(names.len())?;
        hash.expire_among(names.clone(), now);
        reply.array(names.len());
        names.for_each(|name| reply.integer(persist(hash, name)));
        Ok(())
    })?
}

fn persist(hash: &mut Editor<Hash>, name: &[u8]) -> i64 {
    match hash.get().get(name).map(|field| field.deadline) {
        None => NO_FIELD,
        Some(None) => NO_DEADLINE,
        Some(Some(_)) => {
            hash.set_deadline(name, None);
            hash.announce_part("hpersist", name);
            CHANGED
        }
    }
}

fn hgetex(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, now) = (args.bytes()?, view.now());
    view.edit(key, "hexpire", |hash: &mut Editor<Hash>| {
        let GetOptions { names, expiry } = GetOptions::parse(args.clone(), now)?;
        args.budget().spend(names.len())?;
        hash.expire_among(names.clone(), now);
        afford_values(hash.get(), names.clone(), args.budget())?;
        reply.array(names.len());
        for name in names {
            let field = hash.get().get(name);
            reply_value(field, reply);
            match field.map(|_| expiry) {
                None | Some(Expiry::Keep) => {}
                Some(Expiry::Clear) => _ = persist(hash, name),
                Some(Expiry::At(deadline)) => _ = expire_at(hash, name, deadline, now),
            }
        }
        Ok(())
    })?
}
