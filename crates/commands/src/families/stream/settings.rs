//! Setting a stream's counters and limits.

use quorate_types::stream::{Edit, Head, Id, MAX_WINDOW_ENTRIES, MAX_WINDOW_SECONDS, Stream};

use super::{NO_EVENT, existing, ids};
use crate::error::StreamError;
use crate::families::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Stream.of([
    Command::write("xsetid", AtLeast(3), &[Update.at(1)], xsetid).flags(&[DenyOom, Fast])
        .doc("key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
             "Sets the id that new entries must be above."),
    Command::write("xcfgset", AtLeast(2), &[Update.at(1)], xcfgset).flags(&[Fast])
        .doc("key [IDMP-DURATION seconds] [IDMP-MAXSIZE count] [MAXAGE milliseconds]",
             "Sets how long a stream remembers what producers added, and keeps its entries."),
]);

fn xsetid(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, last_id) = (args.bytes()?, ids::exact(args.bytes()?)?);
    let (mut entries_added, mut max_deleted_id) = (None, Id::ZERO);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"ENTRIESADDED" => {
                let count = u64::try_from(args.integer()?);
                entries_added = Some(count.or(Err(StreamError::NegativeEntriesAdded))?);
            }
            b"MAXDELETEDID" => max_deleted_id = ids::exact(args.bytes()?)?,
            _ => return Err(CommandError::Syntax),
        }
        if last_id < max_deleted_id {
            return Err(StreamError::LastIdBelow("the provided max_deleted_entry_id").into());
        }
    }
    let stream = existing(view, key)?.open();
    let mut head = Head { last_id, ..stream.head };
    if last_id < head.max_deleted_id {
        return Err(StreamError::LastIdBelow("current max_deleted_entry_id").into());
    } else if last_id < stream.entries.ceiling() {
        return Err(StreamError::LastIdBelow("the target stream top item").into());
    } else if entries_added.is_some_and(|count| count < stream.entries.len()) {
        return Err(StreamError::EntriesAddedBelowLength.into());
    }
    drop(stream);
    head.entries_added = entries_added.unwrap_or(head.entries_added);
    if max_deleted_id != Id::ZERO {
        head.max_deleted_id = max_deleted_id;
    }
    view.edit::<Stream, _>(key, "xsetid", |stream| stream.apply(Edit::Head(head)))?;
    reply.ok();
    Ok(())
}

fn xcfgset(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let stream = existing(view, key)?;
    let (old, mut seen) = (stream.head(), Vec::new());
    let mut head = old;
    while let Some(option) = args.keyword() {
        let names = ["IDMP-DURATION", "IDMP-MAXSIZE", "MAXAGE"];
        let name = names.into_iter().find(|name| name.as_bytes() == option.upper());
        let name = name.filter(|_| args.len() > 0).ok_or(CommandError::Syntax)?;
        if seen.contains(&name) {
            return Err(StreamError::Repeated(name).into());
        }
        seen.push(name);
        let value = args.integer()?;
        let up_to = |most, unit| {
            let value = u32::try_from(value).ok().filter(|value| (1..=most).contains(value));
            value.ok_or(StreamError::NotBetween(name, most, unit))
        };
        match name {
            "IDMP-DURATION" => head.window_seconds = up_to(MAX_WINDOW_SECONDS, "seconds")?,
            "IDMP-MAXSIZE" => head.window_entries = up_to(MAX_WINDOW_ENTRIES, "entries")?,
            _ if value < 0 => return Err(StreamError::Negative(name).into()),
            _ => head.max_age_ms = (value > 0).then_some(value as u64),
        }
    }
    if seen.is_empty() {
        return Err(StreamError::NoSettings.into());
    }
    if head != old {
        args.budget().spend(stream.open().producers.tracked())?;
        view.edit::<Stream, _>(key, NO_EVENT, |stream| stream.apply(Edit::Head(head)))?;
    }
    reply.ok();
    Ok(())
}
