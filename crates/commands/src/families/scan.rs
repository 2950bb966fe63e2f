//! Commands on all the keys of the slots that a node leads, and what `SCAN` shares with its kin.

use quorate_keyspace::Kind;
use quorate_types::{Collection, Ref};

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

const DEFAULT_SCAN_COUNT: usize = 10;
/// One call holds every group that the node leads, so a larger count is cut to this.
const MAX_SCAN_COUNT: i64 = 100_000;

/// One step of `SCAN`, `HSCAN`, `SSCAN` or `ZSCAN`.
pub(super) struct Scan<'a> {
    pub(super) cursor: u64,
    pub(super) count: usize,
    pub(super) has_values: bool,
    pattern: &'a [u8],
    wanted_type: Option<&'a [u8]>,
}

impl<'a> Scan<'a> {
    /// Parses `key cursor [option ...]`. A missing key is empty, whatever the options are.
    pub(super) fn of<'v, C: Collection>(
        view: &'v mut View,
        mut args: Args<'a>,
    ) -> Result<(Self, Ref<'v, C>), CommandError> {
        let key = args.bytes()?;
        let scan = Self::new(args.bytes()?)?;
        match view.read(key)? {
            Some(collection) => Ok((scan.with_options(args, Some(C::KIND))?, collection)),
            None => Ok((scan, Ref::default())),
        }
    }

    pub(super) fn matches(&self, name: &[u8]) -> bool {
        glob::matches(self.pattern, name)
    }

    /// `step` writes what it finds. It returns the next cursor, and how many replies it wrote.
    pub(super) fn answer(&self, reply: &mut Reply, step: impl FnOnce(&mut Reply) -> (u64, usize)) {
        let start = reply.len();
        let (next, found) = step(reply);
        reply.insert_before(start, |reply| {
            reply.array(2);
            reply.bulk(itoa::Buffer::new().format(next));
            reply.array(found);
        });
    }

    fn new(cursor: &[u8]) -> Result<Self, CommandError> {
        let cursor = parse_cursor(cursor).ok_or(CommandError::InvalidCursor)?;
        let count = DEFAULT_SCAN_COUNT;
        Ok(Self { cursor, count, has_values: true, pattern: b"*", wanted_type: None })
    }

    /// `within` is the type of the collection that is scanned, if one is.
    fn with_options(
        mut self,
        mut args: Args<'a>,
        within: Option<Kind>,
    ) -> Result<Self, CommandError> {
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"MATCH" => self.pattern = args.bytes()?,
                b"COUNT" => match args.integer()? {
                    ..1 => return Err(CommandError::Syntax),
                    count => self.count = count.min(MAX_SCAN_COUNT) as usize,
                },
                b"TYPE" if within.is_none() => self.wanted_type = Some(args.bytes()?),
                b"NOVALUES" if within == Some(Kind::Hash) => self.has_values = false,
                b"NOVALUES" => return Err(CommandError::NoValuesOutsideHashScan),
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(self)
    }
}

fn scan(view: &mut NodeView, mut args: Args, reply: &mut Reply) -> Outcome {
    let scan = Scan::new(args.bytes()?)?.with_options(args, None)?;
    scan.answer(reply, |reply| {
        let mut found = 0;
        let next = view.scan(scan.cursor, scan.count, |key, value| {
            let name = value.kind().name().as_bytes();
            let has_type = scan.wanted_type.is_none_or(|wanted| wanted.eq_ignore_ascii_case(name));
            if has_type && scan.matches(key) {
                reply.bulk(key);
                found += 1;
            }
        });
        (next, found)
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
