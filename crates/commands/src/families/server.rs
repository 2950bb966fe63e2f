//! The node's clock, role and settings.

use std::collections::BTreeMap;

use super::introspection::help;
use super::prelude::*;
use crate::glob;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Server.of([
    Command::connection("time", Exactly(1), time).flags(&[Loading, Stale, Fast]).tips(&[Unstable])
        .doc("", "Reads this node's clock."),
    Command::connection("role", Exactly(1), role).flags(&[NoScript, Loading, Stale, Fast])
        .category(Category::Admin).category(Category::Dangerous)
        .doc("", "Says that this node is a master, as every node is."),
    Command::container("config", CONFIG_SUBCOMMANDS)
        .doc("", "Reads settings."),
]);

#[rustfmt::skip]
const CONFIG_SUBCOMMANDS: &[Command] = &Group::Server.of([
    Command::connection("config|get", AtLeast(3), config_get)
        .flags(&[Admin, NoScript, Loading, Stale])
        .doc("pattern...", "Gives the settings whose names match."),
    help("config|help"),
]);

/// The Redis settings that clients and tools ask for, with the values nearest to what a node does.
const FIXED_SETTINGS: &[(&str, &str)] = &[
    ("appendfsync", "always"),
    ("appendonly", "yes"),
    ("cluster-enabled", "yes"),
    ("cluster-require-full-coverage", "no"),
    ("databases", "1"),
    ("maxmemory", "0"),
    ("maxmemory-policy", "noeviction"),
    ("notify-keyspace-events", ""),
    ("proto-max-bulk-len", "536870912"),
    ("replica-read-only", "yes"),
    ("save", ""),
    ("slave-read-only", "yes"),
    ("timeout", "0"),
];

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

fn config_get(_: &mut Session, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let fixed = FIXED_SETTINGS.iter().map(|&(name, value)| (name, value.to_owned()));
    let settings: BTreeMap<&str, String> = fixed.chain(host.settings()).collect();

    let mut found = BTreeMap::new();
    for pattern in args {
        let lower = pattern.to_ascii_lowercase();
        for (name, value) in &settings {
            let name = name.as_bytes();
            if glob::matches(&lower, name) {
                // A setting asked for by name comes back spelled as the client spelled it.
                found.entry(name).or_insert((if lower == name { pattern } else { name }, value));
            }
        }
    }
    reply.map(found.len());
    for (name, value) in found.into_values() {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(())
}
