//! The node's clock and role, and the commands of Redis's own upkeep that tools send unasked.

use super::introspection::help;
use super::prelude::*;
use crate::error::ConfigError;
use crate::table::{Flag, Tip};

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Server.of([
    Command::connection("time", Exactly(1), time).flags(&[Loading, Stale, Fast]).tips(&[Unstable])
        .doc("", "Reads this node's clock."),
    Command::connection("role", Exactly(1), role).flags(&[NoScript, Loading, Stale, Fast])
        .category(Category::Admin).category(Category::Dangerous)
        .doc("", "Says that this node is a master, as every node is."),
    Command::connection("lolwut", AtLeast(1), lolwut).flags(&[ReadOnly, Fast])
        .doc("[VERSION version]", "Names the server and its version."),
    Command::connection("lastsave", Exactly(1), lastsave).flags(&[Loading, Stale, Fast])
        .category(Category::Admin).category(Category::Dangerous).tips(&[Unstable])
        .doc("", "Gives the present time, since every acknowledged write is on disk."),
    Command::connection("save", Exactly(1), save).flags(UPKEEP).flags(&[NoMulti])
        .doc("", "Has nothing to do, since every acknowledged write is on disk."),
    Command::connection("bgsave", AtLeast(1), bgsave).flags(UPKEEP)
        .doc("[SCHEDULE]", "Has nothing to do, since every acknowledged write is on disk."),
    Command::connection("replicaof", Exactly(3), replicaof).flags(UPKEEP).flags(&[Stale])
        .doc("host port", "Always fails, as in any cluster."),
    Command::connection("slaveof", Exactly(3), replicaof).flags(UPKEEP).flags(&[Stale])
        .doc("host port", "Always fails, as in any cluster."),
    Command::connection("swapdb", Exactly(3), swapdb).flags(&[Write, Fast])
        .category(Category::Keyspace).category(Category::Dangerous)
        .doc("index1 index2", "Always fails, since a cluster has one database."),
    Command::container("module", MODULE).doc("", "Reports on modules, of which there are none."),
    Command::container("latency", LATENCY).doc("", "Reads the latency monitor, which is off."),
]);

const UPKEEP: &[Flag] = &[Admin, NoScript, NoAsyncLoading];

#[rustfmt::skip]
const MODULE: &[Command] = &Group::Server.of([
    Command::connection("module|list", Exactly(2), empty_list).flags(&[Admin, NoScript])
        .tips(&[Unordered])
        .doc("", "Gives an empty list."),
    help("module|help"),
]);

const MONITOR_FLAGS: &[Flag] = &[Admin, NoScript, Loading, Stale];
const MONITOR_TIPS: &[Tip] = &[Unstable, ToAllNodes, SpecialResponse];

/// These answer as Redis does while `latency-monitor-threshold` is 0.
#[rustfmt::skip]
const LATENCY: &[Command] = &Group::Server.of([
    Command::connection("latency|latest", Exactly(2), empty_list).flags(MONITOR_FLAGS)
        .tips(MONITOR_TIPS)
        .doc("", "Gives an empty list."),
    Command::connection("latency|history", Exactly(3), empty_list).flags(MONITOR_FLAGS)
        .tips(MONITOR_TIPS)
        .doc("event", "Gives an empty list."),
    Command::connection("latency|reset", AtLeast(2), reset_latency).flags(MONITOR_FLAGS)
        .tips(&[ToAllNodes, Sum])
        .doc("[event...]", "Gives 0, the number of events that had samples."),
    help("latency|help"),
]);

fn time(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let now = host.now();
    reply.array(2);
    reply.bulk(now.as_secs().to_string());
    reply.bulk(now.subsec_micros().to_string());
    Ok(())
}

fn role(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.array(3);
    reply.bulk("master");
    reply.integer(0);
    reply.array(0);
    Ok(())
}

fn lolwut(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let (own, followed) = (env!("CARGO_PKG_VERSION"), crate::REDIS_VERSION);
    reply.verbatim(format!("Quorate {own}, speaking Redis ver. {followed}\n"));
    Ok(())
}

fn lastsave(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.integer(host.now().as_secs() as i64);
    Ok(())
}

fn save(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.ok();
    Ok(())
}

fn bgsave(_: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.keyword().is_some_and(|option| option.upper() != b"SCHEDULE") || args.len() > 0 {
        return Err(CommandError::Syntax);
    }
    reply.simple("Background saving started");
    Ok(())
}

fn replicaof(_: &mut Session, _: &dyn Host, _: Args, _: &mut Reply) -> Outcome {
    Err(ConfigError::ReplicaOf.into())
}

fn swapdb(_: &mut Session, _: &dyn Host, _: Args, _: &mut Reply) -> Outcome {
    Err(CommandError::NotInCluster("SWAPDB"))
}

fn empty_list(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.array(0);
    Ok(())
}

fn reset_latency(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.integer(0);
    Ok(())
}
