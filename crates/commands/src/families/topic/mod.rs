//! `TOPIC`: sets of streams that are spread over the cluster.
//!
//! Most of its commands need several nodes. Their handlers only parse, and the server does the rest.

mod definition;

use std::ops::RangeInclusive;
use std::time::Duration;

use quorate_resp::{Request, parse_integer};

pub use self::definition::{Partition, Topic};
use super::introspection::help;
use super::prelude::*;
use super::stream;
use crate::args::Keyword;
use crate::error::TopicError;
use crate::glob;
use crate::table::KeySpec;

pub(crate) const MAX_NAME_BYTES: usize = 200;
/// A request is copied on the event loop as it is passed on.
pub(crate) const MAX_REQUEST_BYTES: usize = 4 << 20;
const MAX_PARTITIONS: u64 = 256;
const MAX_COUNT: u64 = 10_000;
/// About 300 years.
const MAX_MILLISECONDS: u64 = 10_000_000_000_000;
const DEFAULT_ACK_WAIT_MS: u64 = 30_000;
const DEFAULT_MAX_DELIVERIES: u64 = 10;
const DEFAULT_COUNT: u64 = 100;

/// Any node would do, but redis-py sends no command for which it finds no key.
const NAME: &[KeySpec] = &[NotAKey.at(2)];

pub(super) const COMMANDS: &[Command] =
    &Group::Stream
        .of([Command::container("topic", SUBCOMMANDS).doc("", "Commands on partitioned topics.")]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Stream.of([
    Command::topic("topic|create", AtLeast(5), NAME, create).flags(&[Write, DenyOom])
        .doc("topic PARTITIONS partitions [ACKWAIT milliseconds] [MAXDELIVERIES count] [MAXAGE milliseconds]",
             "Creates a topic."),
    Command::topic("topic|drop", Exactly(3), NAME, drop_topic).flags(&[Write])
        .doc("topic", "Deletes a topic, with its messages and dead letters."),
    Command::connection("topic|list", Exactly(3), list).key_specs(NAME).flags(&[NoScript, NoMulti])
        .cost(Cost::Unbounded)
        .doc("pattern", "Gives the topics whose names match."),
    Command::topic("topic|describe", Exactly(3), NAME, describe)
        .doc("topic", "Gives a topic's settings, and each partition's key, length and lag."),
    Command::topic("topic|add", AtLeast(6), NAME, add).flags(&[Write, DenyOom]).tips(&[Unstable])
        .doc("topic [KEY routing-key] FIELDS <field value>...",
             "Adds a message to the partition of its routing key, or to each in turn."),
    Command::topic("topic|read", AtLeast(5), NAME, read).flags(&[Write, Blocking])
        .doc("topic group consumer [COUNT count] [BLOCK milliseconds]",
             "Delivers the next messages of a free partition to a consumer, or waits for some."),
    Command::topic("topic|ack", AtLeast(5), NAME, acknowledge).flags(&[Write])
        .doc("topic group id...", "Marks messages as processed by a group."),
    Command::topic("topic|delgroup", Exactly(4), NAME, delete_group).flags(&[Write])
        .doc("topic group", "Deletes a group from every partition."),
    Command::read("topic|ready", AtLeast(4), &[Inspect.at(2)], stream::ready).flags(&[Blocking])
        .doc("key group [BLOCK milliseconds]",
             "Tells whether a group has something to read in one stream, or waits until it has."),
    help("topic|help"),
]);

/// A request about the topic of this name.
pub struct TopicRequest<'a> {
    pub name: &'a str,
    pub action: TopicAction<'a>,
}

pub enum TopicAction<'a> {
    /// The incarnation is still to be chosen.
    Create(Topic),
    Drop,
    Describe,
    Add {
        routing_key: Option<&'a [u8]>,
        fields: Request<'a>,
    },
    Read(TopicRead),
    /// Each id is a partition's number and the id of an entry there.
    Acknowledge {
        group: &'a [u8],
        ids: Vec<(usize, &'a [u8])>,
    },
    DeleteGroup(&'a [u8]),
}

/// It owns its names, since the connection's input may move while it waits.
pub struct TopicRead {
    pub group: Vec<u8>,
    pub consumer: Vec<u8>,
    pub count: u64,
    /// Zero is for ever.
    pub block: Option<Duration>,
}

pub(crate) type Parsed<'a> = Result<TopicAction<'a>, CommandError>;

impl<'a> TopicRequest<'a> {
    pub(crate) fn parse(
        mut args: Args<'a>,
        action: fn(&str, Args<'a>) -> Parsed<'a>,
    ) -> Result<Self, CommandError> {
        if args.request().byte_len() > MAX_REQUEST_BYTES {
            return Err(TopicError::TooLarge.into());
        }
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:".contains(&byte);
        let name = str::from_utf8(args.bytes()?).ok();
        let name = name.filter(|it| (1..=MAX_NAME_BYTES).contains(&it.len()));
        let name = name.filter(|it| it.bytes().all(is_allowed)).ok_or(TopicError::InvalidName)?;
        Ok(Self { name, action: action(name, args)? })
    }
}

/// Reads the rest as numbers, each after its name and at most once.
fn numbers<const N: usize>(
    mut args: Args,
    options: [(&'static str, RangeInclusive<u64>); N],
) -> Result<[Option<u64>; N], CommandError> {
    let mut values = [None; N];
    while let Some(word) = args.keyword() {
        let at = options.iter().position(|(name, _)| name.as_bytes() == word.upper());
        let at = at.filter(|&at| values[at].is_none()).ok_or(CommandError::Syntax)?;
        let (name, range) = &options[at];
        let value = u64::try_from(args.integer()?).ok().filter(|value| range.contains(value));
        values[at] =
            Some(value.ok_or(TopicError::NotBetween(name, *range.start(), *range.end()))?);
    }
    Ok(values)
}

/// The name of a group or a consumer.
fn member<'a>(args: &mut Args<'a>) -> Result<&'a [u8], CommandError> {
    let name = Some(args.bytes()?).filter(|it| (1..=MAX_NAME_BYTES).contains(&it.len()));
    Ok(name.ok_or(TopicError::InvalidMember)?)
}

fn create<'a>(name: &str, args: Args<'a>) -> Parsed<'a> {
    let options = [
        ("PARTITIONS", 1..=MAX_PARTITIONS),
        ("ACKWAIT", 1..=MAX_MILLISECONDS),
        ("MAXDELIVERIES", 1..=i32::MAX as u64),
        ("MAXAGE", 1..=MAX_MILLISECONDS),
    ];
    let [partitions, ack_wait_ms, max_deliveries, max_age_ms] = numbers(args, options)?;
    Ok(TopicAction::Create(Topic {
        name: name.to_owned(),
        incarnation: 0,
        partition_count: partitions.ok_or(CommandError::Syntax)? as usize,
        ack_wait_ms: ack_wait_ms.unwrap_or(DEFAULT_ACK_WAIT_MS),
        max_deliveries: max_deliveries.unwrap_or(DEFAULT_MAX_DELIVERIES),
        max_age_ms,
    }))
}

fn drop_topic<'a>(_: &str, _: Args<'a>) -> Parsed<'a> {
    Ok(TopicAction::Drop)
}

fn describe<'a>(_: &str, _: Args<'a>) -> Parsed<'a> {
    Ok(TopicAction::Describe)
}

fn add<'a>(_: &str, mut args: Args<'a>) -> Parsed<'a> {
    let mut routing_key = None;
    loop {
        match Keyword::new(args.bytes()?).upper() {
            b"KEY" if routing_key.is_none() => routing_key = Some(args.bytes()?),
            b"FIELDS" => break,
            _ => return Err(CommandError::Syntax),
        }
    }
    if args.len() == 0 || args.len() % 2 == 1 {
        return Err(args.wrong_arity());
    }
    Ok(TopicAction::Add { routing_key, fields: args.into_request()? })
}

fn read<'a>(_: &str, mut args: Args<'a>) -> Parsed<'a> {
    let (group, consumer) = (member(&mut args)?.to_vec(), member(&mut args)?.to_vec());
    let [count, block] =
        numbers(args, [("COUNT", 1..=MAX_COUNT), ("BLOCK", 0..=MAX_MILLISECONDS)])?;
    let (count, block) = (count.unwrap_or(DEFAULT_COUNT), block.map(Duration::from_millis));
    Ok(TopicAction::Read(TopicRead { group, consumer, count, block }))
}

fn acknowledge<'a>(_: &str, mut args: Args<'a>) -> Parsed<'a> {
    let split = |id: &'a [u8]| {
        let (partition, entry) = id.split_at(memchr::memchr(b':', id)?);
        let partition = usize::try_from(parse_integer(partition)?).ok()?;
        stream::is_id(&entry[1..]).then_some((partition, &entry[1..]))
    };
    let group = member(&mut args)?;
    if args.len() > MAX_COUNT as usize {
        return Err(TopicError::NotBetween("the number of IDs", 1, MAX_COUNT).into());
    }
    let ids = args.map(split).collect::<Option<_>>().ok_or(TopicError::InvalidId)?;
    Ok(TopicAction::Acknowledge { group, ids })
}

fn delete_group<'a>(_: &str, mut args: Args<'a>) -> Parsed<'a> {
    Ok(TopicAction::DeleteGroup(member(&mut args)?))
}

fn list(_: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let (pattern, registry) = (args.bytes()?, host.registry());
    let matches = |name: &String| glob::matches(pattern, name.as_bytes());
    let names: Vec<_> = Topic::all(&registry).map(|topic| topic.name).filter(matches).collect();
    reply.array(names.len());
    names.iter().for_each(|name| reply.bulk(name));
    Ok(())
}
