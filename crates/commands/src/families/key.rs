//! Commands on keys of any type.

use quorate_keyspace::Kind;

use super::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Generic.of([
    Command::write("del", AtLeast(2), &[Delete.every(1)], del).tips(&[SplitBySlot, Sum])
        .doc("key...", "Deletes keys."),
    Command::write("unlink", AtLeast(2), &[Delete.every(1)], del).flags(&[Fast])
        .tips(&[SplitBySlot, Sum])
        .doc("key...", "The same as DEL."),
    Command::read("exists", AtLeast(2), &[Inspect.every(1)], exists).flags(&[Fast])
        .tips(&[SplitBySlot, Sum])
        .doc("key...", "Counts how many of the keys exist."),
    Command::read("touch", AtLeast(2), &[Inspect.every(1)], exists).flags(&[Fast])
        .tips(&[SplitBySlot, Sum])
        .doc("key...", "The same as EXISTS, since no access times are kept."),
    Command::read("type", Exactly(2), &[Inspect.at(1)], type_of).flags(&[Fast])
        .doc("key", "Names the type of a key's value."),
    Command::write("rename", Exactly(3), &[ReadAndDelete.at(1), Replace.at(2)], rename)
        .doc("key newkey", "Moves a value and its deadline to another key."),
    Command::write("renamenx", Exactly(3), &[ReadAndDelete.at(1), Create.at(2)], renamenx)
        .flags(&[Fast])
        .doc("key newkey", "Moves a value and its deadline to a key that is missing."),
    Command::write("copy", AtLeast(3), &[Read.at(1), Replace.at(2)], copy).flags(&[DenyOom])
        .cost(Cost::Value)
        .doc("source destination [DB index] [REPLACE]", "Copies a value and its deadline."),
    Command::write("move", Exactly(3), &[ReadAndUpdate.at(1)], move_to_database).flags(&[Fast])
        .doc("key db", "Always fails, since a cluster has one database."),
]);

fn del(view: &mut View, keys: Args, reply: &mut Reply) -> Outcome {
    reply.count(keys.filter(|key| delete(view, key)).count());
    Ok(())
}

/// Deletes a key and tells listeners. Gives whether it existed.
pub(super) fn delete(view: &mut View, key: &[u8]) -> bool {
    let existed = view.delete(key);
    if existed {
        view.notify(EventClass::Generic, "del", key);
    }
    existed
}

fn exists(view: &mut View, keys: Args, reply: &mut Reply) -> Outcome {
    reply.count(keys.filter(|key| view.get(key).is_some()).count());
    Ok(())
}

fn type_of(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.simple(view.get(args.bytes()?).map_or("none", |item| item.value.kind().name()));
    Ok(())
}

fn rename(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    move_value(view, args.bytes()?, args.bytes()?, true)?;
    reply.ok();
    Ok(())
}

fn renamenx(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.integer(move_value(view, args.bytes()?, args.bytes()?, false)?.into());
    Ok(())
}

/// Gives whether the value moved.
fn move_value(
    view: &mut View,
    from: &[u8],
    to: &[u8],
    replace: bool,
) -> Result<bool, CommandError> {
    let kind = kind_at(view, from).ok_or(CommandError::NoSuchKey)?;
    let replaced = kind_at(view, to);
    let moves = from != to && (replace || replaced.is_none());
    if moves {
        view.rename(from, to);
        announce_arrival(view, to, kind, replaced, &[("rename_from", from), ("rename_to", to)]);
    }
    Ok(moves)
}

fn kind_at(view: &mut View, key: &[u8]) -> Option<Kind> {
    view.get(key).map(|item| item.value.kind())
}

/// A key that gets another's value is new, even if it also replaces one.
fn announce_arrival(
    view: &mut View,
    key: &[u8],
    kind: Kind,
    replaced: Option<Kind>,
    events: &[(&'static str, &[u8])],
) {
    view.notify(EventClass::New, "new", key);
    for (event, key) in events {
        view.notify(EventClass::Generic, event, key);
    }
    if replaced.is_some() {
        view.notify_stored(key, replaced, kind);
    }
}

fn copy(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (from, to) = (args.bytes()?, args.bytes()?);
    let mut replace = false;
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"REPLACE" => replace = true,
            b"DB" if args.database()? == 0 => {}
            b"DB" => return Err(CommandError::NoSuchDatabase),
            _ => return Err(CommandError::Syntax),
        }
    }
    if from == to {
        return Err(CommandError::SameKey);
    }
    let replaced = kind_at(view, to);
    let copied = kind_at(view, from).filter(|_| replace || replaced.is_none());
    if let Some(kind) = copied {
        view.copy(from, to);
        announce_arrival(view, to, kind, replaced, &[("copy_to", to)]);
    }
    reply.integer(copied.is_some().into());
    Ok(())
}

fn move_to_database(_: &mut View, _: Args, _: &mut Reply) -> Outcome {
    Err(CommandError::NotInCluster("MOVE"))
}
