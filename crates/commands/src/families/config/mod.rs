//! `CONFIG`. What is set lives in the registry, so it is durable and holds for every node.

mod form;
mod settings;

use std::collections::BTreeMap;

use self::form::Form;
pub use self::settings::Config;
use self::settings::{SETTINGS, Setting};
use super::introspection::help;
use super::prelude::*;
use crate::error::{ConfigError, quote};
use crate::table::Flag;
use crate::{Registry, glob};

pub(super) const FILES: &[&[Command]] = &[COMMANDS];

const COMMANDS: &[Command] = &Group::Server
    .of([Command::container("config", SUBCOMMANDS).doc("", "Reads and changes settings.")]);

const FLAGS: &[Flag] = &[Admin, NoScript, Loading, Stale];

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Server.of([
    Command::connection("config|get", AtLeast(3), get).flags(FLAGS)
        .doc("parameter...", "Gives the settings whose names match."),
    Command::registry("config|set", AtLeast(4), set).flags(FLAGS).tips(&[ToAllNodes, AllSucceed])
        .doc("<parameter value>...", "Changes settings, durably and for every node."),
    Command::connection("config|resetstat", Exactly(2), resetstat).flags(FLAGS)
        .tips(&[ToAllNodes, AllSucceed])
        .doc("", "Sets this node's counters in INFO to zero."),
    Command::connection("config|rewrite", Exactly(2), rewrite).flags(FLAGS)
        .tips(&[ToAllNodes, AllSucceed])
        .doc("", "Has nothing to do, since settings are durable as soon as they are set."),
    help("config|help"),
]);

fn get(_: &mut Session, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let (registry, own) = (host.registry(), host.settings());
    let value = |setting: &Setting| {
        let own = own.iter().find(|(name, _)| *name == setting.names[0]);
        match own.filter(|_| setting.stored(&registry).is_none()) {
            Some((_, value)) => value.clone(),
            None => setting.form.show(setting.value(&registry)),
        }
    };

    let mut found = BTreeMap::new();
    for pattern in args {
        let lower = pattern.to_ascii_lowercase();
        for setting in SETTINGS {
            let names = setting.names.iter().map(|name| name.as_bytes());
            for name in names.filter(|name| glob::matches(&lower, name)) {
                // A setting asked for by name comes back spelled as the client spelled it.
                found.entry(name).or_insert((if lower == name { pattern } else { name }, setting));
            }
        }
    }
    reply.map(found.len());
    for (name, setting) in found.into_values() {
        reply.bulk(name);
        reply.bulk(value(setting));
    }
    Ok(())
}

/// Every name is checked before any value.
fn set(registry: &mut Registry, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let refused = |name: &[u8], reason: &str| {
        CommandError::from(ConfigError::Refused { name: quote(name), reason: reason.into() })
    };
    if !args.len().is_multiple_of(2) {
        return Err(CommandError::Syntax);
    }
    let mut changes: Vec<(&[u8], &Setting, &[u8])> = Vec::new();
    while let (Some(name), Some(text)) = (args.next(), args.next()) {
        let setting = Setting::named(name).ok_or_else(|| ConfigError::Unknown(quote(name)))?;
        if let (Form::Immutable, Err(reason)) = (setting.form, setting.form.parse(text)) {
            return Err(refused(name, &reason));
        }
        if changes.iter().any(|(earlier, ..)| earlier.eq_ignore_ascii_case(name)) {
            return Err(refused(name, "duplicate parameter"));
        }
        changes.push((name, setting, text));
    }

    let mut entries = Vec::new();
    for (name, setting, text) in changes {
        let value = setting.form.parse(text);
        let value = value.map_err(|reason| refused(&name.to_ascii_lowercase(), &reason))?;
        entries.push((setting.entry_name(), value.text.into_bytes().into()));
    }
    registry.entries.extend(entries);
    reply.ok();
    Ok(())
}

fn resetstat(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    host.reset_statistics();
    reply.ok();
    Ok(())
}

fn rewrite(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.ok();
    Ok(())
}
