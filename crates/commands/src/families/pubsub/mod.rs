//! Pub/sub. Subscriptions belong to the node that the client is connected to.

use quorate_keyspace::{Message, Slot};

use super::client::optional_last;
use super::introspection::help;
use super::prelude::*;
use crate::error::ClientError;
use crate::glob;
use crate::switchboard::Topic;
use crate::table::Flag;

const MAX_CHANNEL_BYTES: usize = 64 << 10;
/// Matching takes up to pattern × channel steps, for every message.
const MAX_PATTERN_BYTES: usize = 1024;
const MAX_PAYLOAD_BYTES: usize = 32 << 20;

pub(super) const FILES: &[&[Command]] = &[COMMANDS];

const JOIN: &[Flag] = &[DenyOom, PubSub, NoScript, Loading, Stale];
const LEAVE: &[Flag] = &[PubSub, NoScript, Loading, Stale];
const SEND: &[Flag] = &[PubSub, Loading, Stale, Fast];
const ASK: &[Flag] = &[PubSub, Loading, Stale];

#[rustfmt::skip]
const COMMANDS: &[Command] = &Group::PubSub.of([
    Command::connection("subscribe", AtLeast(2), subscribe).flags(JOIN)
        .doc("channel...", "Listens to channels."),
    Command::connection("psubscribe", AtLeast(2), subscribe).flags(JOIN)
        .doc("pattern...", "Listens to the channels whose names match."),
    Command::connection("ssubscribe", AtLeast(2), subscribe).flags(JOIN)
        .key_specs(&[NotAKey.every(1)])
        .doc("shardchannel...", "Listens to sharded channels of one slot."),
    Command::connection("unsubscribe", AtLeast(1), unsubscribe).flags(LEAVE)
        .doc("[channel...]", "Stops listening to some channels, or to all."),
    Command::connection("punsubscribe", AtLeast(1), unsubscribe).flags(LEAVE)
        .doc("[pattern...]", "Stops listening to some patterns, or to all."),
    Command::connection("sunsubscribe", AtLeast(1), unsubscribe).flags(LEAVE)
        .key_specs(&[NotAKey.every(1)])
        .doc("[shardchannel...]", "Stops listening to some sharded channels, or to all."),
    Command::connection("publish", Exactly(3), publish).flags(SEND)
        .doc("channel message", "Sends a message to a channel's subscribers on every node."),
    Command::connection("spublish", Exactly(3), publish).flags(SEND).key_specs(&[NotAKey.at(1)])
        .doc("shardchannel message", "Sends a message to a sharded channel's subscribers."),
    Command::container("pubsub", SUBCOMMANDS).doc("", "Describes this node's subscriptions."),
]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::PubSub.of([
    Command::connection("pubsub|channels", AtLeast(2), channels).flags(ASK).cost(Cost::Unbounded)
        .doc("[pattern]", "Lists the channels that have subscribers."),
    Command::connection("pubsub|shardchannels", AtLeast(2), channels).flags(ASK)
        .cost(Cost::Unbounded)
        .doc("[pattern]", "Lists the sharded channels that have subscribers."),
    Command::connection("pubsub|numsub", AtLeast(2), numsub).flags(ASK)
        .doc("[channel...]", "Counts the subscribers of channels, without those of patterns."),
    Command::connection("pubsub|shardnumsub", AtLeast(2), numsub).flags(ASK)
        .doc("[shardchannel...]", "Counts the subscribers of sharded channels."),
    Command::connection("pubsub|numpat", Exactly(2), numpat).flags(ASK)
        .doc("", "Counts the patterns that have subscribers."),
    help("pubsub|help"),
]);

fn topic_of(args: &Args) -> Topic {
    match args.command() {
        "psubscribe" | "punsubscribe" => Topic::Pattern,
        "ssubscribe" | "sunsubscribe" | "spublish" => Topic::Shard,
        "pubsub|shardchannels" | "pubsub|shardnumsub" => Topic::Shard,
        _ => Topic::Channel,
    }
}

fn check_name(topic: Topic, name: &[u8]) -> Outcome {
    match topic {
        Topic::Pattern => check_size("pattern", name, MAX_PATTERN_BYTES),
        _ => check_size("channel", name, MAX_CHANNEL_BYTES),
    }
}

fn check_size(subject: &'static str, bytes: &[u8], max: usize) -> Outcome {
    if bytes.len() > max { Err(ClientError::TooLong(subject, max).into()) } else { Ok(()) }
}

fn subscribe(session: &mut Session, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let (switchboard, topic) = (host.switchboard(), topic_of(&args));
    args.clone().try_for_each(|name| check_name(topic, name))?;
    for name in args {
        switchboard.channels.join(session, topic, name, |session| {
            confirm(session, host, (topic, "subscribe"), Some(name), reply);
        });
        // The leadership may have ended since the request was routed.
        if topic == Topic::Shard && !host.serves(Slot::of(name)) {
            while switchboard.release(Slot::of(name)) {}
        }
    }
    host.refresh_interest();
    Ok(())
}

fn unsubscribe(session: &mut Session, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let (channels, topic) = (&host.switchboard().channels, topic_of(&args));
    let change = (topic, "unsubscribe");
    if args.len() == 0 {
        let mut name = channels.leave_first(session, topic);
        loop {
            confirm(session, host, change, name.as_deref(), reply);
            name = channels.leave_first(session, topic);
            if name.is_none() {
                break;
            }
        }
    }
    for name in args {
        channels.leave(session, topic, name);
        confirm(session, host, change, Some(name), reply);
    }
    host.refresh_interest();
    Ok(())
}

fn confirm(
    session: &mut Session,
    host: &dyn Host,
    (topic, verb): (Topic, &str),
    name: Option<&[u8]>,
    reply: &mut Reply,
) {
    let count = topic.count(&session.mailbox);
    host.switchboard().answer(session, reply, |reply| topic.confirm(verb, name, count, reply));
}

fn publish(session: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let (topic, channel, payload) = (topic_of(&args), args.bytes()?, args.bytes()?);
    check_name(topic, channel)?;
    check_size("message", payload, MAX_PAYLOAD_BYTES)?;
    let is_sharded = topic == Topic::Shard;
    let message = Message { channel: channel.to_vec(), payload: payload.to_vec(), is_sharded };
    let (receivers, work) = host.switchboard().channels.reach(&message);
    session.outgoing.push(message);
    session.add_publishing_work(work);
    // A subscriber hears its own message before the reply to its next command.
    session.ends_round |= session.mailbox.subscription_count() > 0;
    reply.count(receivers);
    Ok(())
}

fn channels(_: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let pattern = optional_last(&mut args)?;
    let (list, mut count) = (reply.begin_array(), 0);
    host.switchboard().channels.for_each(topic_of(&args), |name| {
        if pattern.is_none_or(|pattern| glob::matches(pattern, name)) {
            reply.bulk(name);
            count += 1;
        }
    });
    reply.end_array(list, count);
    Ok(())
}

fn numsub(_: &mut Session, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let topic = topic_of(&args);
    reply.array(2 * args.len());
    for name in args {
        reply.bulk(name);
        reply.count(host.switchboard().channels.audience(topic, name));
    }
    Ok(())
}

fn numpat(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.count(host.switchboard().channels.count(Topic::Pattern));
    Ok(())
}
