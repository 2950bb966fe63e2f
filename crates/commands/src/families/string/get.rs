//! Reading whole strings.

use quorate_keyspace::Expiry;

use super::condition::digest_of;
use super::expiry::ExpiryOption;
use super::reply_string;
use crate::families::expire::change_deadline;
use crate::families::key::delete;
use crate::families::prelude::*;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::String.of([
    Command::read("get", Exactly(2), &[Read.at(1)], get).flags(&[Fast]).cost(Cost::Value)
        .doc("key", "Gives a string."),
    Command::read("mget", AtLeast(2), &[Read.every(1)], mget).flags(&[Fast]).cost(Cost::Value)
        .tips(&[SplitBySlot])
        .doc("key...", "Gives several strings at once."),
    Command::write("getdel", Exactly(2), &[ReadAndDelete.at(1)], getdel).flags(&[Fast])
        .cost(Cost::Value)
        .doc("key", "Gives a string and deletes it."),
    Command::write("getex", AtLeast(2), &[ReadAndUpdate.at(1)], getex).flags(&[Fast])
        .cost(Cost::Value)
        .doc("key [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|PERSIST]",
             "Gives a string and changes its deadline."),
    Command::read("strlen", Exactly(2), &[Inspect.at(1)], strlen).flags(&[Fast])
        .doc("key", "Counts a string's bytes."),
    Command::read("digest", Exactly(2), &[Read.at(1)], digest).flags(&[Fast]).cost(Cost::Value)
        .doc("key", "Hashes a string, for IFDEQ and IFDNE."),
]);

fn get(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply_string(view.string(args.bytes()?)?, reply);
    Ok(())
}

fn mget(view: &mut View, keys: Args, reply: &mut Reply) -> Outcome {
    reply.array(keys.len());
    for key in keys {
        // A key of another type reads as missing.
        reply_string(view.string(key).unwrap_or(None), reply);
    }
    Ok(())
}

fn getdel(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    reply_string(view.string(key)?, reply);
    delete(view, key);
    Ok(())
}

fn getex(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let mut expiry = ExpiryOption::Unstated;
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"PERSIST" => expiry.state(ExpiryOption::Persist)?,
            other => expiry.state_time(other, &mut args)?,
        }
    }

    let now = view.now();
    let Some(value) = view.string(key)? else {
        reply.null();
        return Ok(());
    };
    let expiry = expiry.resolve(Expiry::Keep, now, &args)?;

    reply_string(Some(value), reply);
    change_deadline(view, key, expiry);
    Ok(())
}

fn strlen(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.count(view.string(args.bytes()?)?.map_or(0, |value| value.len()));
    Ok(())
}

fn digest(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    match view.string(args.bytes()?)? {
        Some(value) => reply.bulk(digest_of(value)),
        None => reply.null(),
    }
    Ok(())
}
