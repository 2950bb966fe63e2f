//! `FCALL` and `FUNCTION`.

use std::collections::BTreeMap;

use quorate_lua::{Declaration, Kind};
use quorate_rdb::{Reader, Writer};
use quorate_resp::parse_integer;

use super::run::{self, ANY_ACCESS, FLAGS, Program, READ_ACCESS};
use super::shelf::Shelf;
use super::{is_flush_mode, library, shebang};
use crate::error::{ScriptError, quote};
use crate::families::introspection::help;
use crate::families::prelude::*;
use crate::table::Tip;
use crate::{MAX_REGISTRY_BYTES, Registry, Scope, glob};

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Scripting.of([
    Command::compound("fcall", AtLeast(3), ANY_ACCESS, fcall::<false>).flags(FLAGS)
        .doc("function numkeys [key...] [arg...]", "Runs a function, as one atomic write."),
    Command::compound("fcall_ro", AtLeast(3), READ_ACCESS, fcall::<true>).flags(FLAGS).flags(&[ReadOnly])
        .doc("function numkeys [key...] [arg...]", "Runs a function that may not write."),
    Command::container("function", SUBCOMMANDS).doc("", "Manages the cluster's function libraries."),
]);

const EVERYWHERE: &[Tip] = &[ToAllShards, AllSucceed];

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Scripting.of([
    Command::registry("function|delete", Exactly(3), delete).flags(&[Write, NoScript]).tips(EVERYWHERE)
        .cost(Cost::Unbounded)
        .doc("library-name", "Deletes a library."),
    Command::connection("function|dump", Exactly(2), dump).flags(&[NoScript]).cost(Cost::Unbounded)
        .doc("", "Gives all libraries, for FUNCTION RESTORE."),
    Command::registry("function|flush", AtLeast(2), flush).flags(&[Write, NoScript]).tips(EVERYWHERE)
        .cost(Cost::Unbounded)
        .doc("[ASYNC|SYNC]", "Deletes all libraries."),
    Command::connection("function|kill", Exactly(2), kill).flags(&[NoScript, AllowBusy]).tips(&[ToAllShards, OneSucceeds])
        .doc("", "Stops the functions that have run for long, and undoes their writes."),
    Command::connection("function|list", AtLeast(2), list).flags(&[NoScript]).tips(&[Unordered])
        .cost(Cost::Unbounded)
        .doc("[LIBRARYNAME library-name-pattern] [WITHCODE]", "Describes the libraries."),
    Command::registry("function|load", AtLeast(3), load).flags(&[Write, DenyOom, NoScript]).tips(EVERYWHERE)
        .cost(Cost::Unbounded)
        .doc("[REPLACE] function-code", "Adds a library, durably and for every node."),
    Command::registry("function|restore", AtLeast(3), restore).flags(&[Write, DenyOom, NoScript]).tips(EVERYWHERE)
        .cost(Cost::Unbounded)
        .doc("serialized-value [FLUSH|APPEND|REPLACE]", "Adds the libraries that FUNCTION DUMP gave."),
    Command::connection("function|stats", Exactly(2), stats).flags(&[NoScript, AllowBusy])
        .tips(&[Unstable, ToAllShards, SpecialResponse])
        .doc("", "Describes the function that has run for longest, and counts the libraries."),
    help("function|help"),
]);

/// What precedes each library's code in a dump.
const LIBRARY_OPCODE: u8 = 0xF5;
const ENGINE: &str = "LUA";

/// `FCALL function numkeys [key...] [arg...]`
fn fcall<const READ_ONLY: bool>(scope: &mut Scope, args: Args, reply: &mut Reply) -> Outcome {
    let request = args.request();
    let libraries = scope.host.scripts().libraries(&scope.host.registry());
    let (library, function) = libraries.function(request.get(1)).ok_or(ScriptError::NoFunction)?;
    let key_count = parse_integer(request.get(2)).ok_or(ScriptError::BadKeyCount)?;
    let (name, source, flags) = (&function.name[..], library.source(), Some(function.flags));
    let program = Program { kind: Kind::Function, name, source, flags };
    run::run(scope, program, run::call_of(request, key_count)?, READ_ONLY, reply)
}

/// `FUNCTION LOAD [REPLACE] code`
fn load(registry: &mut Registry, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let may_replace = args.len() > 1;
    while args.len() > 1 {
        let option = args.bytes()?;
        if !option.eq_ignore_ascii_case(b"REPLACE") {
            return Err(ScriptError::UnknownOption(quote(option)).into());
        }
    }
    let code = args.bytes()?;
    let name = shebang::library_name(code)?;
    let mut shelf = Shelf::of(registry);
    if !add(&mut shelf, host, &name, code, may_replace)? {
        return Err(ScriptError::LibraryExists(name.into()).into());
    }
    shelf.store(registry)?;
    reply.bulk(name);
    Ok(())
}

/// Gives false if another library has the name, and may not be replaced.
fn add(
    shelf: &mut Shelf,
    host: &dyn Host,
    name: &str,
    code: &[u8],
    may_replace: bool,
) -> Result<bool, ScriptError> {
    if code.len() > MAX_REGISTRY_BYTES {
        return Err(ScriptError::LibrariesTooLong);
    } else if shelf.catch_up(name, Some(code)) {
        return Ok(true);
    } else if shelf.has(name) && !may_replace {
        return Ok(false);
    }
    shelf.put(name.into(), Some(library::examine(host, code)?));
    Ok(true)
}

fn delete(registry: &mut Registry, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let name = str::from_utf8(args.bytes()?).map_err(|_| ScriptError::NoLibrary)?;
    let mut shelf = Shelf::of(registry);
    if shelf.has(name) {
        shelf.put(name.into(), None);
    } else if !shelf.catch_up(name, None) {
        return Err(ScriptError::NoLibrary.into());
    }
    shelf.store(registry)?;
    reply.ok();
    Ok(())
}

fn flush(registry: &mut Registry, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 1 {
        return Err(ScriptError::TooManyArguments(quote(args.request().get(1))).into());
    } else if !is_flush_mode(args) {
        return Err(ScriptError::FunctionFlushMode.into());
    }
    let mut shelf = Shelf::of(registry);
    shelf.retain(|_| false);
    shelf.store(registry)?;
    host.scripts().free_interpreters(Kind::Function);
    reply.ok();
    Ok(())
}

fn dump(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let mut writer = Writer::default();
    for (_, library) in host.scripts().libraries(&host.registry()).iter() {
        writer.byte(LIBRARY_OPCODE);
        writer.string(&library.code);
    }
    reply.bulk(writer.seal(quorate_rdb::VERSION));
    Ok(())
}

/// `FUNCTION RESTORE payload [FLUSH|APPEND|REPLACE]`
fn restore(registry: &mut Registry, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.len() > 2 {
        return Err(ScriptError::TooManyArguments(quote(args.request().get(1))).into());
    }
    let payload = args.bytes()?;
    let (flushes, may_replace) = match args.keyword().as_ref().map(|policy| policy.upper()) {
        None | Some(b"APPEND") => (false, false),
        Some(b"REPLACE") => (false, true),
        Some(b"FLUSH") => (true, true),
        Some(_) => return Err(ScriptError::RestorePolicy.into()),
    };
    let restored = read_dump(payload)?;
    let mut shelf = Shelf::of(registry);
    shelf.retain(|name| !flushes || restored.contains_key(name));
    for (name, code) in restored {
        if !add(&mut shelf, host, &name, &code, may_replace)? {
            return Err(ScriptError::RestoredLibraryExists(name.into()).into());
        }
    }
    shelf.store(registry)?;
    reply.ok();
    Ok(())
}

/// Each library's code, by its name.
fn read_dump(payload: &[u8]) -> Result<BTreeMap<String, Vec<u8>>, ScriptError> {
    let mut reader = Reader::open(payload).map_err(|_| ScriptError::PayloadFooter)?;
    let (mut libraries, mut bytes) = (BTreeMap::new(), 0);
    while !reader.is_empty() {
        if reader.byte().ok() != Some(LIBRARY_OPCODE) {
            return Err(ScriptError::PayloadType);
        }
        let code = reader.string().map_err(|_| ScriptError::PayloadDamaged)?;
        bytes += code.len();
        if bytes > MAX_REGISTRY_BYTES {
            return Err(ScriptError::LibrariesTooLong);
        }
        let name = shebang::library_name(&code)?;
        if libraries.insert(name.clone(), code.to_vec()).is_some() {
            return Err(ScriptError::LibraryExists(name.into()));
        }
    }
    Ok(libraries)
}

/// `FUNCTION LIST [LIBRARYNAME pattern] [WITHCODE]`
fn list(_: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let (mut pattern, mut with_code) = (None, false);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                pattern = Some(args.next().ok_or(ScriptError::NoPattern)?.to_ascii_lowercase());
            }
            _ => return Err(ScriptError::UnknownArgument(quote(option.as_sent)).into()),
        }
    }
    let libraries = host.scripts().libraries(&host.registry());
    let matching = libraries.iter().filter(|(name, _)| {
        pattern.as_ref().is_none_or(|it| glob::matches(it, name.to_ascii_lowercase().as_bytes()))
    });
    reply.array(matching.clone().count());
    for (name, library) in matching {
        reply.map(3 + usize::from(with_code));
        ["library_name", name, "engine", ENGINE, "functions"].iter().for_each(|it| reply.bulk(it));
        reply.array(library.functions.len());
        library.functions.iter().for_each(|function| describe(function, reply));
        if with_code {
            reply.bulk("library_code");
            reply.bulk(&library.code);
        }
    }
    Ok(())
}

fn describe(function: &Declaration, reply: &mut Reply) {
    reply.map(3);
    ["name", &function.name, "description"].iter().for_each(|word| reply.bulk(word));
    match &function.description {
        Some(description) => reply.bulk(description),
        None => reply.null(),
    }
    reply.bulk("flags");
    reply.set(function.flags.words().count());
    function.flags.words().for_each(|flag| reply.simple(flag));
}

fn stats(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.map(2);
    reply.bulk("running_script");
    if let Some(run) = host.scripts().running.oldest_function()
        && let Some((name, request)) = run.call.get()
    {
        reply.map(3);
        ["name", name, "command"].iter().for_each(|word| reply.bulk(word));
        reply.array(request.get(0).len());
        request.get(0).iter().for_each(|argument| reply.bulk(argument));
        reply.bulk("duration_ms");
        reply.integer(host.now().saturating_sub(run.started_at).as_millis() as i64);
    } else {
        reply.null();
    }

    let libraries = host.scripts().libraries(&host.registry());
    reply.bulk("engines");
    reply.map(1);
    reply.bulk(ENGINE);
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(libraries.iter().count());
    reply.bulk("functions_count");
    reply.count(libraries.function_count());
    Ok(())
}

fn kill(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    host.scripts().running.kill(Kind::Function, host.now(), host.config().busy_reply_threshold)?;
    reply.ok();
    Ok(())
}
