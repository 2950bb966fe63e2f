//! Commands on all the keys of the slots that a node leads.

use super::prelude::*;
use crate::glob;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Generic.of([
    Command::node("scan", AtLeast(2), scan).flags(&[ReadOnly]).cost(Cost::Unbounded)
        .tips(&[Unstable, SpecialRequest, SpecialResponse])
        .doc("cursor [MATCH pattern] [COUNT count] [TYPE type]", "Lists keys a few at a time."),
    Command::node("keys", Exactly(2), keys).flags(&[ReadOnly]).cost(Cost::Unbounded).divisible()
        .category(Category::Dangerous).tips(&[ToAllShards, Unordered])
        .doc("pattern", "Lists all keys that match."),
    Command::node("randomkey", Exactly(1), randomkey).flags(&[ReadOnly])
        .tips(&[ToAllShards, SpecialResponse, Unstable])
        .doc("", "Picks a key at random."),
    Command::node("dbsize", Exactly(1), dbsize).flags(&[ReadOnly, Fast]).tips(&[ToAllShards, Sum])
        .doc("", "Counts the keys."),
    Command::node("flushall", AtLeast(1), flush).flags(&[Write]).cost(Cost::Unbounded)
        .category(Category::Dangerous).tips(&[ToAllShards, AllSucceed])
        .doc("[ASYNC|SYNC]", "Deletes every key of the slots that this node leads."),
    Command::node("flushdb", AtLeast(1), flush).flags(&[Write]).cost(Cost::Unbounded)
        .category(Category::Dangerous).tips(&[ToAllShards, AllSucceed])
        .doc("[ASYNC|SYNC]", "The same as FLUSHALL."),
]);

const DEFAULT_SCAN_COUNT: i64 = 10;
/// One call holds every group that the node leads, so a larger count is cut to this.
const MAX_SCAN_COUNT: i64 = 100_000;

fn scan(view: &mut NodeView, mut args: Args, reply: &mut Reply) -> Outcome {
    let cursor = parse_cursor(args.bytes()?).ok_or(CommandError::InvalidCursor)?;
    let (mut pattern, mut count, mut wanted_type) = (&b"*"[..], DEFAULT_SCAN_COUNT, None);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"MATCH" => pattern = args.bytes()?,
            b"COUNT" => count = args.integer()?,
            b"TYPE" => wanted_type = Some(args.bytes()?),
            b"NOVALUES" => return Err(CommandError::NoValuesOutsideHashScan),
            _ => return Err(CommandError::Syntax),
        }
        if count < 1 {
            return Err(CommandError::Syntax);
        }
    }

    let (start, mut found) = (reply.len(), 0);
    let next = view.scan(cursor, count.min(MAX_SCAN_COUNT) as usize, |key, value| {
        let type_name = value.kind().name().as_bytes();
        let has_type = wanted_type.is_none_or(|wanted| wanted.eq_ignore_ascii_case(type_name));
        if has_type && glob::matches(pattern, key) {
            reply.bulk(key);
            found += 1;
        }
    });
    reply.insert_before(start, |reply| {
        reply.array(2);
        reply.bulk(itoa::Buffer::new().format(next));
        reply.array(found);
    });
    Ok(())
}

/// Looser than other integers: a plus sign and leading zeros are accepted.
fn parse_cursor(text: &[u8]) -> Option<u64> {
    match text.trim_ascii_start() {
        b"-0" => Some(0),
        digits => str::from_utf8(digits).ok()?.parse().ok(),
    }
}

fn keys(view: &mut NodeView, mut args: Args, reply: &mut Reply) -> Outcome {
    let pattern = args.bytes()?;
    let (array, mut found) = (reply.begin_array(), 0);
    view.for_each(|key, _| {
        if glob::matches(pattern, key) {
            reply.bulk(key);
            found += 1;
        }
    });
    reply.end_array(array, found);
    Ok(())
}

fn randomkey(view: &mut NodeView, _: Args, reply: &mut Reply) -> Outcome {
    match view.random_key() {
        Some(key) => reply.bulk(key),
        None => reply.null(),
    }
    Ok(())
}

fn dbsize(view: &mut NodeView, _: Args, reply: &mut Reply) -> Outcome {
    reply.count(view.len());
    Ok(())
}

/// With either option, the keys are gone at once and their memory is freed in the background.
fn flush(view: &mut NodeView, mut args: Args, reply: &mut Reply) -> Outcome {
    let is_mode = args.keyword().is_none_or(|mode| matches!(mode.upper(), b"ASYNC" | b"SYNC"));
    if !is_mode || args.len() > 0 {
        return Err(CommandError::Syntax);
    }
    view.flush();
    reply.ok();
    Ok(())
}
