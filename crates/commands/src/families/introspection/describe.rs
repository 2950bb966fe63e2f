//! One row, in the shapes of `COMMAND INFO` and `COMMAND DOCS`.

use std::fmt::Display;

use quorate_resp::Reply;

use super::{usage, value_type};
use crate::Command;
use crate::table::{Arity, Category, Extent, Flag, KeySpec};

pub(super) fn info(command: &Command, reply: &mut Reply) {
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(match command.arity {
        Arity::Exactly(count) => i64::from(count),
        Arity::AtLeast(count) => -i64::from(count),
    });

    let flags = Flag::WORDS.iter().map(|&(flag, _)| flag).filter(|&flag| command.has(flag));
    let mut flags: Vec<_> = flags.map(Flag::word).collect();
    if command.key_specs.iter().any(|spec| !has_fixed_place(spec)) {
        flags.push("movablekeys");
    }
    word_set(&flags, reply);

    key_range(command.key_specs).into_iter().for_each(|number| reply.integer(number));

    let categories = Category::WORDS.iter().filter(|(category, _)| command.is_in(*category));
    let categories: Vec<_> =
        categories.map(|(category, _)| format!("@{}", category.word())).collect();
    word_set(&categories, reply);

    reply.set(command.tips.len());
    command.tips.iter().for_each(|tip| reply.bulk(tip.word()));

    reply.set(command.key_specs.len());
    command.key_specs.iter().for_each(|spec| key_spec(spec, reply));

    match command.subcommands.len() {
        0 => reply.set(0),
        count => reply.array(count),
    }
    command.subcommands.iter().for_each(|row| info(row, reply));
}

pub(super) fn word_set(words: &[impl Display], reply: &mut Reply) {
    reply.set(words.len());
    words.iter().for_each(|word| reply.simple(word));
}

/// The first key, last key and step, for clients that predate key specifications.
fn key_range(specs: &[KeySpec]) -> [i64; 3] {
    let mut fixed = specs.iter().filter(|spec| has_fixed_place(spec));
    let (Some(first), Some(last)) = (fixed.clone().next(), fixed.next_back()) else {
        return [0; 3];
    };
    match last.extent {
        Extent::Fixed(count) => [first.start as i64, (last.start + count - 1) as i64, 1],
        Extent::AllButLast(count) => [first.start as i64, -1 - count as i64, last.step as i64],
        Extent::Chosen { .. } => [first.start as i64, last.start as i64, 1],
        Extent::Counted | Extent::Half { .. } | Extent::Found { .. } => {
            unreachable!("those have no fixed place")
        }
    }
}

fn has_fixed_place(spec: &KeySpec) -> bool {
    matches!(
        spec.extent,
        Extent::Fixed(_) | Extent::AllButLast(_) | Extent::Chosen { keyword: None, .. }
    )
}

fn key_spec(spec: &KeySpec, reply: &mut Reply) {
    reply.map(3);
    reply.bulk("flags");
    let mut flags = spec.access.words().to_vec();
    flags.extend(
        matches!(spec.extent, Extent::Chosen { keyword: Some(_), .. }).then_some("incomplete"),
    );
    flags.extend(spec.narrow.map(|_| "variable_flags"));
    word_set(&flags, reply);

    reply.bulk("begin_search");
    match spec.extent {
        Extent::Found { keyword: Some(keyword), .. } => after(keyword, spec.start as i64, reply),
        Extent::Half { keyword, .. } => after(keyword, spec.start as i64, reply),
        Extent::Chosen { keyword: Some(keyword), .. } => after(keyword, -2, reply),
        Extent::Found { keyword: None, .. } => search("unknown", &[], reply),
        _ => search("index", &[("index", spec.start as i64)], reply),
    }

    reply.bulk("find_keys");
    let step = ("keystep", spec.step as i64);
    let range = |last: i64| [("lastkey", last), step, ("limit", 0)];
    match spec.extent {
        Extent::Fixed(count) => search("range", &range(count as i64 - 1), reply),
        Extent::AllButLast(count) => search("range", &range(-1 - count as i64), reply),
        Extent::Chosen { keyword: Some(_), .. } => search("range", &range(-1), reply),
        Extent::Found { keyword: Some(_), .. } | Extent::Chosen { keyword: None, .. } => {
            search("range", &range(0), reply)
        }
        Extent::Found { keyword: None, .. } => search("unknown", &[], reply),
        Extent::Half { .. } => search("range", &[("lastkey", -1), step, ("limit", 2)], reply),
        Extent::Counted => search("keynum", &[("keynumidx", 0), ("firstkey", 1), step], reply),
    }
}

fn after(keyword: &str, start: i64, reply: &mut Reply) {
    begin_search("keyword", 2, reply);
    ["keyword", keyword, "startfrom"].iter().for_each(|word| reply.bulk(word));
    reply.integer(start);
}

fn begin_search(kind: &str, fields: usize, reply: &mut Reply) {
    reply.map(2);
    reply.bulk("type");
    reply.bulk(kind);
    reply.bulk("spec");
    reply.map(fields);
}

fn search(kind: &str, fields: &[(&str, i64)], reply: &mut Reply) {
    begin_search(kind, fields.len(), reply);
    for &(name, value) in fields {
        reply.bulk(name);
        reply.integer(value);
    }
}

/// Writes the command's name and then its documentation, as an entry of a map.
pub(super) fn docs(command: &Command, reply: &mut Reply) {
    let arguments = usage::parse(command.usage);
    let (has_arguments, has_subcommands) = (!arguments.is_empty(), !command.subcommands.is_empty());

    reply.bulk(command.name);
    reply.map(2 + usize::from(has_arguments) + usize::from(has_subcommands));
    reply.bulk("summary");
    reply.bulk(command.summary);
    reply.bulk("group");
    reply.bulk(command.group.word());
    if has_arguments {
        reply.bulk("arguments");
        argument_list(&arguments, command, &mut 0, reply);
    }
    if has_subcommands {
        reply.bulk("subcommands");
        reply.map(command.subcommands.len());
        command.subcommands.iter().for_each(|row| docs(row, reply));
    }
}

/// `keys` counts the keys among the arguments so far.
fn argument_list(
    arguments: &[usage::Argument],
    command: &Command,
    keys: &mut usize,
    reply: &mut Reply,
) {
    reply.array(arguments.len());
    for argument in arguments {
        let flags = [("optional", argument.optional), ("multiple", argument.multiple)];
        let flags: Vec<_> = flags.iter().filter(|(_, on)| *on).map(|(word, _)| word).collect();
        let (has_flags, has_parts) = (!flags.is_empty(), !argument.parts.is_empty());
        let kind = argument.kind.word().unwrap_or_else(|| value_type::of(argument.name, command));
        let extras = [kind == value_type::KEY, argument.token.is_some(), has_flags, has_parts];

        reply.map(2 + extras.into_iter().filter(|&present| present).count());
        reply.bulk("name");
        reply.bulk(argument.name.to_lowercase());
        reply.bulk("type");
        reply.bulk(kind);
        if kind == value_type::KEY {
            // Specifications are in the order of the keys, and a destination's may follow a pattern's.
            let last = command.key_specs.len() - 1;
            let is_last = *keys > 0 && argument.name == "destination";
            reply.bulk("key_spec_index");
            reply.count(if is_last { last } else { last.min(*keys) });
            *keys += 1;
        }
        if let Some(token) = argument.token {
            reply.bulk("token");
            reply.bulk(token);
        }
        if has_flags {
            reply.bulk("flags");
            word_set(&flags, reply);
        }
        if has_parts {
            reply.bulk("arguments");
            argument_list(&argument.parts, command, keys, reply);
        }
    }
}
