//! `OBJECT` and `MEMORY`: how a key is held and used, and where a node's memory goes.

use quorate_keyspace::{Item, Stats};
use quorate_resp::parse_integer;
use quorate_types::stream::Stream;

use super::introspection::help;
use super::prelude::*;
use crate::error::ConfigError;
use crate::table::{KeySpec, Tip};

pub(super) const COMMANDS: &[Command] = &[
    Group::Generic.of([Command::container("object", OBJECT).doc("", "Describes a key.")])[0],
    Command::container("memory", MEMORY).doc("", "Reports on the use of memory."),
];

const KEY: &[KeySpec] = &[Inspect.at(2)];

#[rustfmt::skip]
const OBJECT: &[Command] = &Group::Generic.of([
    Command::read("object|encoding", Exactly(3), KEY, encoding).tips(&[Unstable])
        .doc("key", "Names the encoding of Redis that is nearest to how a value is held."),
    Command::read("object|freq", Exactly(3), KEY, freq).tips(&[Unstable])
        .doc("key", "Gives the logarithmic count of a key's uses, under an LFU policy."),
    Command::read("object|idletime", Exactly(3), KEY, idletime).tips(&[Unstable])
        .doc("key", "Gives the seconds since a key was last used."),
    Command::read("object|refcount", Exactly(3), KEY, refcount).tips(&[Unstable])
        .doc("key", "Gives 1 for a key that exists, since no two keys have one value."),
    help("object|help"),
]);

const REPORT: &[Tip] = &[Unstable, ToAllShards, SpecialResponse];

#[rustfmt::skip]
const MEMORY: &[Command] = &Group::Server.of([
    Command::read("memory|usage", AtLeast(3), KEY, usage)
        .doc("key [SAMPLES count]", "Estimates the bytes that one copy of a key takes."),
    Command::connection("memory|stats", Exactly(2), stats).tips(REPORT)
        .doc("", "Gives the figures of this node's memory."),
    Command::connection("memory|doctor", Exactly(2), doctor).tips(REPORT)
        .doc("", "Says in words how this node's memory stands."),
    Command::connection("memory|malloc-stats", Exactly(2), malloc_stats).tips(REPORT)
        .doc("", "Says that the allocator has no report."),
    Command::connection("memory|purge", Exactly(2), purge).tips(&[ToAllShards, AllSucceed])
        .doc("", "Has no effect: freed memory is kept for reuse."),
    help("memory|help"),
]);

fn encoding(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    /// Redis embeds a string that fits one cache line along with its key.
    const MAX_EMBEDDED_BYTES: usize = 41;
    let key = args.bytes()?;
    let Some(Item { value, .. }) = view.get(key) else {
        reply.null();
        return Ok(());
    };
    reply.bulk(value.encoding().unwrap_or_else(|| match value.flat_bytes() {
        Some(text) if parse_integer(text).is_some() => "int",
        Some(text) if key.len() + text.len() <= MAX_EMBEDDED_BYTES => "embstr",
        _ => "raw",
    }));
    Ok(())
}

fn freq(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    count_if_exists(view, args, reply, |view, key| {
        view.frequency(key).map(usize::from).ok_or(ConfigError::FrequencyNotTracked)
    })
}

fn idletime(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    count_if_exists(view, args, reply, |view, key| {
        let idle = view.idle_time(key).ok_or(ConfigError::IdleTimeNotTracked)?;
        Ok(idle.as_secs() as usize)
    })
}

fn refcount(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    count_if_exists(view, args, reply, |_, _| Ok(1))
}

fn count_if_exists(
    view: &mut View,
    mut args: Args,
    reply: &mut Reply,
    count: impl FnOnce(&mut View, &[u8]) -> Result<usize, ConfigError>,
) -> Outcome {
    let key = args.bytes()?;
    match view.get(key) {
        Some(_) => reply.count(count(view, key)?),
        None => reply.null(),
    }
    Ok(())
}

/// Every value keeps its own size, so `SAMPLES` is only checked.
fn usage(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    while let Some(option) = args.keyword() {
        if option.upper() != b"SAMPLES" || args.integer()? < 0 {
            return Err(CommandError::Syntax);
        }
    }
    match view.get(key) {
        Some(Item { value, deadline }) => {
            let stream = value.collection::<Stream>();
            let sealed_bytes = stream.map_or(0, |stream| stream.open().entries.sealed_bytes());
            let bytes = (key.len() + value.memory_bytes() + sealed_bytes) as u64;
            let expiring_keys = deadline.is_some().into();
            let stats = Stats { keys: 1, expiring_keys, bytes, ..Stats::default() };
            reply.count(stats.memory_bytes() as usize);
        }
        None => reply.null(),
    }
    Ok(())
}

fn stats(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let memory = host.statistics().memory;
    let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
    let counts = [
        ("peak.allocated", memory.peak_bytes()),
        ("total.allocated", memory.used_bytes()),
        ("clients.normal", memory.client_bytes),
        ("overhead.total", memory.client_bytes),
        ("keys.count", memory.keys),
        ("keys.bytes-per-key", memory.data_bytes.checked_div(memory.keys).unwrap_or(0)),
        ("dataset.bytes", memory.data_bytes),
        ("fragmentation.bytes", memory.resident_bytes.saturating_sub(memory.used_bytes())),
    ];
    let ratios = [
        ("dataset.percentage", percent(memory.data_bytes, memory.used_bytes())),
        ("peak.percentage", percent(memory.used_bytes(), memory.peak_bytes())),
        ("fragmentation", memory.fragmentation()),
    ];
    reply.map(counts.len() + ratios.len());
    for (name, count) in counts {
        reply.bulk(name);
        reply.count(count as usize);
    }
    for (name, ratio) in ratios {
        reply.bulk(name);
        crate::double::reply(ratio, reply);
    }
    Ok(())
}

fn doctor(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let memory = host.statistics().memory;
    let size = super::info::human_size;
    let mut report = format!(
        "The replicas on this node take {}, and took {} at most. The process has {} resident.\n",
        size(memory.data_bytes),
        size(memory.peak_data_bytes),
        size(memory.resident_bytes),
    );
    if let Some(limit_bytes) = memory.limit_bytes {
        let (limit, policy) = (size(limit_bytes), host.config().policy_name());
        report += &format!("The limit is {limit}, and the policy at the limit is {policy}.\n");
    }
    reply.verbatim(report);
    Ok(())
}

fn malloc_stats(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.verbatim("Stats not supported for the current allocator");
    Ok(())
}

/// As in a Redis that is built without jemalloc.
fn purge(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.ok();
    Ok(())
}
