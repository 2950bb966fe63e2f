//! `XGROUP`: making and changing consumer groups.

use quorate_keyspace::Kind;
use quorate_resp::{Request, parse_integer};
use quorate_types::Ref;
use quorate_types::stream::{Edit, Group as ConsumerGroup, Policy, Presence, Progress, Stream};

use super::{ids, no_group, stream, subcommand_syntax};
use crate::args::Keyword;
use crate::error::{StreamError, quote};
use crate::families::introspection::help;
use crate::families::prelude::*;
use crate::table::KeySpec;

const POLICY_KEYS: &[KeySpec] =
    &[Update.at(2), Extend.found(Some("DEADLETTER"), dead_letter_position).from(4)];

pub(super) const COMMANDS: &[Command] =
    &Group::Stream
        .of([Command::container("xgroup", SUBCOMMANDS)
            .doc("", "Commands that change consumer groups.")]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Stream.of([
    Command::write("xgroup|create", AtLeast(5), &[Extend.at(2)], create).flags(&[DenyOom])
        .doc("key group id [MKSTREAM] [ENTRIESREAD entries-read]",
             "Creates a group that reads what comes after an id."),
    Command::write("xgroup|setid", AtLeast(5), &[Update.at(2)], setid)
        .doc("key group id [ENTRIESREAD entries-read]", "Has a group read on from an id."),
    Command::write("xgroup|destroy", Exactly(4), &[CheckAndDelete.at(2)], destroy)
        .doc("key group", "Deletes a group."),
    Command::write("xgroup|createconsumer", Exactly(5), &[Extend.at(2)], create_consumer)
        .flags(&[DenyOom])
        .doc("key group consumer", "Adds a consumer to a group."),
    Command::write("xgroup|delconsumer", Exactly(5), &[CheckAndDelete.at(2)], delete_consumer)
        .doc("key group consumer", "Removes a consumer from a group."),
    Command::write("xgroup|policy", AtLeast(4), POLICY_KEYS, policy)
        .doc("key group [ACKWAIT milliseconds] [MAXDELIVERIES count] [DEADLETTER key] [ORDERED]",
             "Sets what a group does about entries that are not acknowledged."),
    help("xgroup|help"),
]);

/// Reads `[MKSTREAM] [ENTRIESREAD n]`.
fn parse_options(args: &mut Args, is_create: bool) -> Result<(bool, Option<u64>), CommandError> {
    let (mut makes_stream, mut entries_read) = (false, None);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"MKSTREAM" if is_create => makes_stream = true,
            b"ENTRIESREAD" if args.len() > 0 => match args.integer()? {
                ..-1 => return Err(StreamError::EntriesRead.into()),
                count => entries_read = count.try_into().ok(),
            },
            _ => return Err(subcommand_syntax("XGROUP", args)),
        }
    }
    Ok((makes_stream, entries_read))
}

fn existing<'v>(view: &'v mut View, key: &[u8]) -> Result<Ref<'v, Stream>, CommandError> {
    Ok(view.read::<Stream>(key)?.ok_or(StreamError::GroupNeedsKey)?)
}

fn with_group<'v>(
    view: &'v mut View,
    key: &[u8],
    group: &[u8],
) -> Result<(&'v Stream, &'v ConsumerGroup), CommandError> {
    existing(view, key)?.with_group(group).ok_or_else(|| no_group(key, group))
}

fn apply(view: &mut View, key: &[u8], event: &'static str, edit: Edit) -> Outcome {
    Ok(view.edit::<Stream, _>(key, event, |stream| stream.apply(edit))?)
}

fn create(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, group, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (option_count, (makes_stream, read)) = (args.len(), parse_options(&mut args, true)?);
    let stream = if makes_stream { stream(view, key)? } else { existing(view, key)? };
    if option_count > 3 {
        return Err(subcommand_syntax("XGROUP", &args));
    }
    let head = stream.head();
    let last_id = if id == b"$" { head.last_id } else { ids::exact(id)? };
    if stream.with_group(group).is_some() {
        return Err(StreamError::GroupExists.into());
    }
    let progress = Progress { last_id, entries_read: read.map(|it| it.min(head.entries_added)) };
    apply(view, key, "xgroup-create", Edit::Progress { group, progress })?;
    reply.ok();
    Ok(())
}

fn setid(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, group, id) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (option_count, (_, read)) = (args.len(), parse_options(&mut args, false)?);
    let head = with_group(view, key, group)?.0.head;
    if option_count > 2 {
        return Err(subcommand_syntax("XGROUP", &args));
    }
    let last_id = if id == b"$" { head.last_id } else { ids::loose(id, 0)? };
    let progress = Progress { last_id, entries_read: read.map(|it| it.min(head.entries_added)) };
    apply(view, key, "xgroup-setid", Edit::Progress { group, progress })?;
    reply.ok();
    Ok(())
}

fn destroy(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    /// Pending entries are freed a part at a time.
    const PENDING_IN_UNIT: usize = 32;
    let (key, name) = (args.bytes()?, args.bytes()?);
    let group = existing(view, key)?.with_group(name).map(|(_, group)| group);
    reply.count(group.is_some().into());
    if let Some(group) = group {
        args.budget().spend(group.consumers().len() + group.pending_count() / PENDING_IN_UNIT)?;
        apply(view, key, "xgroup-destroy", Edit::DestroyGroup(name))?;
    }
    Ok(())
}

fn create_consumer(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, group, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let is_new = with_group(view, key, group)?.1.consumer(consumer).is_none();
    if is_new {
        let presence = Presence { seen_at: view.now(), active_at: None };
        apply(view, key, "xgroup-createconsumer", Edit::Presence { group, consumer, presence })?;
    }
    reply.count(is_new.into());
    Ok(())
}

fn delete_consumer(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, group, consumer) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let pending = with_group(view, key, group)?.1.consumer(consumer).map(|it| it.pending);
    if let Some(pending) = pending {
        args.budget().spend(pending)?;
        apply(view, key, "xgroup-delconsumer", Edit::DeleteConsumer { group, consumer })?;
    }
    reply.count(pending.unwrap_or(0));
    Ok(())
}

fn dead_letter_position(request: Request) -> Option<usize> {
    let is_keyword = |&at: &usize| Keyword::new(request.get(at)).upper() == b"DEADLETTER";
    (4..request.len() - 1).find(is_keyword).map(|at| at + 1)
}

fn parse_policy<'a>(args: &mut Args<'a>) -> Result<Option<Policy<&'a [u8]>>, CommandError> {
    let mut policy = Policy::default();
    while let Some(option) = args.keyword() {
        let mut positive = |name| {
            let number = args.next().and_then(parse_integer).filter(|&number| number > 0);
            number.map(i64::cast_unsigned).ok_or(StreamError::NotPositive(name))
        };
        let repeated = match option.upper() {
            b"ACKWAIT" => policy.ack_wait_ms.replace(positive("ACKWAIT")?).map(|_| "ACKWAIT"),
            b"MAXDELIVERIES" => {
                policy.max_deliveries.replace(positive("MAXDELIVERIES")?).map(|_| "MAXDELIVERIES")
            }
            b"DEADLETTER" => {
                let key = args.next().ok_or(StreamError::Syntax("DEADLETTER requires a key"))?;
                policy.dead_letter.replace(key).map(|_| "DEADLETTER")
            }
            b"ORDERED" => std::mem::replace(&mut policy.is_ordered, true).then_some("ORDERED"),
            _ => return Err(StreamError::Unrecognized("POLICY", quote(option.as_sent)).into()),
        };
        repeated.map_or(Ok(()), |name| Err(StreamError::Repeated(name)))?;
    }
    Ok((policy != Policy::default()).then_some(policy))
}

fn policy(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, group, policy) = (args.bytes()?, args.bytes()?, parse_policy(&mut args)?);
    let (_, found) = with_group(view, key, group)?;
    let (is_same, pending) = (found.policy() == policy, found.pending_count());
    if let Some(target) = policy.and_then(|policy| policy.dead_letter) {
        if target == key {
            return Err(StreamError::DeadLetterIsSource.into());
        } else if view.get(target).is_some_and(|item| item.value.kind() != Kind::Stream) {
            return Err(StreamError::DeadLetterType.into());
        }
    }
    if !is_same {
        args.budget().spend(pending)?;
        apply(view, key, "xgroup-policy", Edit::Policy { group, policy })?;
    }
    reply.ok();
    Ok(())
}
