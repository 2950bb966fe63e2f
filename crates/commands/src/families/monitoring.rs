//! `MONITOR` and `SLOWLOG`, which show the commands that this node runs.

use quorate_resp::parse_integer;

use super::client::optional_last;
use super::introspection::help;
use super::prelude::*;
use crate::error::ClientError;
use crate::table::Flag;

const DEFAULT_ENTRY_COUNT: usize = 10;
const FLAGS: &[Flag] = &[Admin, Loading, Stale];

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Server.of([
    Command::connection("monitor", Exactly(1), monitor).flags(FLAGS).flags(&[NoScript])
        .doc("", "Streams the commands that this node runs."),
    Command::container("slowlog", SUBCOMMANDS).doc("", "Shows this node's slow commands."),
]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Server.of([
    Command::connection("slowlog|get", AtLeast(2), get).flags(FLAGS).cost(Cost::Unbounded)
        .tips(&[ToAllNodes, Unstable])
        .doc("[count]", "Gives the latest entries: ten by default, and all for -1."),
    Command::connection("slowlog|len", Exactly(2), len).flags(FLAGS)
        .tips(&[ToAllNodes, Sum, Unstable])
        .doc("", "Counts the entries."),
    Command::connection("slowlog|reset", Exactly(2), reset).flags(FLAGS).cost(Cost::Unbounded)
        .tips(&[ToAllNodes, AllSucceed])
        .doc("", "Removes every entry."),
    help("slowlog|help"),
]);

fn monitor(session: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    if session.is_in_transaction() {
        return Err(ClientError::MonitorInTransaction.into());
    }
    // As in Redis, asking again gets no reply.
    if !std::mem::replace(&mut session.is_monitor, true) {
        host.switchboard().monitors.add(session);
        reply.ok();
    }
    Ok(())
}

fn get(_: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let count = match optional_last(&mut args)?.map(parse_integer) {
        None => DEFAULT_ENTRY_COUNT,
        Some(Some(-1)) => usize::MAX,
        Some(Some(count @ 0..)) => count as usize,
        Some(_) => return Err(ClientError::InvalidEntryCount.into()),
    };
    let entries = host.switchboard().slow_log.latest(count);
    reply.array(entries.len());
    for entry in entries {
        reply.array(6);
        reply.integer(entry.id as i64);
        reply.integer(entry.time.as_secs() as i64);
        reply.integer(entry.elapsed.as_micros() as i64);
        reply.array(entry.words.len());
        entry.words.iter().for_each(|word| reply.bulk(word));
        reply.bulk(&*entry.address);
        reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn len(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.count(host.switchboard().slow_log.len());
    Ok(())
}

fn reset(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    host.switchboard().slow_log.clear();
    reply.ok();
    Ok(())
}
