//! `COMMAND` and the `HELP` subcommands, all answered from the table.

mod describe;
mod usage;
mod value_type;

use quorate_resp::Request;

use super::prelude::*;
use crate::args::Keyword;
use crate::table::{self, Access};
use crate::{commands, glob};

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Server.of([
    Command::connection("command", AtLeast(1), info).flags(ANY_TIME).tips(&[Unordered])
        .category(Category::Connection).subcommands(SUBCOMMANDS)
        .doc("", "Describes every command."),
]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Connection.of([
    Command::connection("command|count", Exactly(2), count).flags(ANY_TIME)
        .doc("", "Counts the commands."),
    Command::connection("command|list", AtLeast(2), list).flags(ANY_TIME).tips(&[Unordered])
        .doc("[FILTERBY <MODULE name|ACLCAT category|PATTERN pattern>]", "Names the commands."),
    Command::connection("command|info", AtLeast(2), info).flags(ANY_TIME).tips(&[Unordered])
        .doc("[name...]", "Gives the arity, flags and key positions of commands."),
    Command::connection("command|docs", AtLeast(2), docs).flags(ANY_TIME).tips(&[Unordered])
        .doc("[name...]", "Gives the summary and arguments of commands."),
    Command::connection("command|getkeys", AtLeast(3), getkeys).flags(ANY_TIME)
        .doc("command [argument...]", "Picks the keys out of a request."),
    Command::connection("command|getkeysandflags", AtLeast(3), getkeysandflags).flags(ANY_TIME)
        .doc("command [argument...]", "Picks out the keys, with what a request does to each."),
    help("command|help"),
]);

/// The row of a `HELP` subcommand.
pub(super) const fn help(name: &'static str) -> Command {
    Command::connection(name, Exactly(2), list_subcommands)
        .flags(ANY_TIME)
        .doc("", "Lists the subcommands.")
}

fn list_subcommands(_: &mut Session, _: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let name = args.command().trim_end_matches("|help");
    let command = table::find(name.as_bytes()).expect("a subcommand's parent is in the table");
    reply.array(1 + 2 * command.subcommands.len());
    reply.simple(format_args!("{} takes one of these subcommands:", name.to_uppercase()));
    for row in command.subcommands {
        reply.simple(format!("{} {}", row.last_word().to_uppercase(), row.usage).trim_end());
        reply.simple(format_args!("    {}", row.summary));
    }
    Ok(())
}

fn count(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.count(commands().count());
    Ok(())
}

fn list(_: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let mut rows: Vec<&Command> =
        commands().flat_map(|row| std::iter::once(row).chain(row.subcommands)).collect();
    if let Some(option) = args.keyword() {
        if option.upper() != b"FILTERBY" || args.len() != 2 {
            return Err(CommandError::Syntax);
        }
        let (filter, value) = (Keyword::new(args.bytes()?), args.bytes()?.to_ascii_lowercase());
        match filter.upper() {
            b"MODULE" => rows.clear(),
            b"PATTERN" => rows.retain(|row| glob::matches(&value, row.name.as_bytes())),
            b"ACLCAT" => {
                let named = Category::WORDS.iter().find(|(_, word)| word.as_bytes() == value);
                rows.retain(|row| named.is_some_and(|&(category, _)| row.is_in(category)));
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    reply.array(rows.len());
    rows.iter().for_each(|row| reply.bulk(row.name));
    Ok(())
}

/// The commands that the arguments name, or all of them if there are no arguments.
fn named(args: Args) -> Vec<Option<&'static Command>> {
    if args.len() == 0 { commands().map(Some).collect() } else { args.map(table::find).collect() }
}

fn info(_: &mut Session, _: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let rows = named(args);
    reply.array(rows.len());
    for row in rows {
        match row {
            Some(row) => describe::info(row, reply),
            None => reply.null(),
        }
        reply.check_bound()?;
    }
    Ok(())
}

fn docs(_: &mut Session, _: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let rows: Vec<_> = named(args).into_iter().flatten().collect();
    reply.map(rows.len());
    for row in rows {
        describe::docs(row, reply);
        reply.check_bound()?;
    }
    Ok(())
}

fn getkeys(_: &mut Session, _: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let keys = keys_of(args.into_request()?)?;
    reply.array(keys.len());
    keys.iter().for_each(|(key, _)| reply.bulk(key));
    Ok(())
}

fn getkeysandflags(_: &mut Session, _: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    let keys = keys_of(args.into_request()?)?;
    reply.array(keys.len());
    for (key, access) in keys {
        reply.array(2);
        reply.bulk(key);
        describe::word_set(access.words(), reply);
    }
    Ok(())
}

fn keys_of(request: Request<'_>) -> Result<Vec<(&[u8], Access)>, CommandError> {
    let command = table::find_row(request).map_err(|_| CommandError::InvalidCommandSpecified)?;
    if command.key_specs.iter().all(|spec| spec.access == NotAKey) {
        return Err(CommandError::NoKeyArguments);
    }
    if !command.arity.allows(request.len()) {
        return Err(CommandError::InvalidArgumentCountSpecified);
    }
    let mut keys = Vec::new();
    for spec in command.key_specs {
        let positions = match spec.positions(request) {
            Some(positions) => positions,
            None if command.has(NoMandatoryKeys) => continue,
            None => return Err(CommandError::InvalidArgumentsSpecified),
        };
        let access = spec.access_of(request);
        keys.extend(positions.map(|position| (request.get(position), access)));
    }
    Ok(keys)
}
