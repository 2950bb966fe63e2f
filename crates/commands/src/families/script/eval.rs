//! `EVAL`, its kin, and `SCRIPT`.

use std::sync::Arc;

use quorate_lua::{Call, Kind, sha1_hex};

use super::cache::{Arrival, Digest, MAX_SCRIPT_BYTES, Script};
use super::run::{self, ANY_ACCESS, FLAGS, Program, READ_ACCESS};
use super::{Scripts, is_flush_mode, shebang};
use crate::error::ScriptError;
use crate::families::introspection::help;
use crate::families::prelude::*;
use crate::{Scope, args};

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Scripting.of([
    Command::compound("eval", AtLeast(3), ANY_ACCESS, eval::<false>).flags(FLAGS)
        .doc("script numkeys [key...] [arg...]", "Runs a Lua script, as one atomic write."),
    Command::compound("eval_ro", AtLeast(3), READ_ACCESS, eval::<true>).flags(FLAGS).flags(&[ReadOnly])
        .doc("script numkeys [key...] [arg...]", "Runs a Lua script that may not write."),
    Command::compound("evalsha", AtLeast(3), ANY_ACCESS, evalsha::<false>).flags(FLAGS)
        .doc("sha1 numkeys [key...] [arg...]", "Runs a cached script."),
    Command::compound("evalsha_ro", AtLeast(3), READ_ACCESS, evalsha::<true>).flags(FLAGS).flags(&[ReadOnly])
        .doc("sha1 numkeys [key...] [arg...]", "Runs a cached script that may not write."),
    Command::container("script", SUBCOMMANDS).doc("", "Manages this node's scripts."),
]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Scripting.of([
    Command::connection("script|debug", Exactly(3), debug).flags(&[NoScript])
        .doc("<YES|SYNC|NO>", "Accepts only NO, since there is no debugger."),
    Command::connection("script|exists", AtLeast(3), exists).flags(&[NoScript]).tips(&[ToAllShards, AllTrue])
        .doc("sha1...", "Tells which of these scripts are cached."),
    Command::connection("script|flush", AtLeast(2), flush).flags(&[NoScript]).tips(&[ToAllNodes, AllSucceed])
        .cost(Cost::Unbounded)
        .doc("[ASYNC|SYNC]", "Empties the cache of scripts."),
    Command::connection("script|kill", Exactly(2), kill).flags(&[NoScript, AllowBusy]).tips(&[ToAllShards, OneSucceeds])
        .doc("", "Stops the scripts that have run for long, and undoes their writes."),
    Command::connection("script|load", Exactly(3), load).flags(&[NoScript, Stale]).tips(&[ToAllNodes, AllSucceed])
        .cost(Cost::Unbounded)
        .doc("script", "Caches a script, and gives its digest."),
    help("script|help"),
]);

/// `EVAL script numkeys [key...] [arg...]`
fn eval<const READ_ONLY: bool>(scope: &mut Scope, args: Args, reply: &mut Reply) -> Outcome {
    let call = call_of(&args)?;
    let script = find_or_add(scope.host.scripts(), call.request.get(1), Arrival::Evaluated)?;
    run(scope, &script, call, READ_ONLY, reply)
}

/// `EVALSHA sha1 numkeys [key...] [arg...]`
fn evalsha<const READ_ONLY: bool>(scope: &mut Scope, args: Args, reply: &mut Reply) -> Outcome {
    let digest = parse_digest(args.request().get(1)).ok_or(ScriptError::NoScript)?;
    let call = call_of(&args)?;
    let script = scope.host.scripts().cache.lock().get(&digest).ok_or(ScriptError::NoScript)?;
    run(scope, &script, call, READ_ONLY, reply)
}

fn call_of<'a>(args: &Args<'a>) -> Result<Call<'a>, CommandError> {
    let request = args.request();
    Ok(run::call_of(request, args::integer(request.get(2), "value")?)?)
}

fn run(
    scope: &mut Scope,
    script: &Script,
    call: Call,
    is_read_only: bool,
    reply: &mut Reply,
) -> Outcome {
    let name = str::from_utf8(&script.digest).expect("a digest is hexadecimal");
    let program =
        Program { kind: Kind::Script, name, source: script.source(), flags: script.flags };
    run::run(scope, program, call, is_read_only, reply)
}

fn parse_digest(text: &[u8]) -> Option<Digest> {
    Some(Digest::try_from(text).ok()?.map(|digit| digit.to_ascii_lowercase()))
}

/// Only a script that compiles is cached.
fn find_or_add(
    scripts: &Scripts,
    text: &[u8],
    arrival: Arrival,
) -> Result<Arc<Script>, CommandError> {
    if text.len() > MAX_SCRIPT_BYTES {
        return Err(ScriptError::TooLong.into());
    }
    let digest = parse_digest(sha1_hex(text).as_bytes()).expect("a digest has that length");
    let cached = scripts.cache.lock().get(&digest);
    let script = match cached {
        Some(script) if arrival == Arrival::Evaluated => return Ok(script),
        Some(script) => script,
        None => {
            let (flags, code) = shebang::of_script(text)?;
            let script = Script { id: scripts.new_id(), digest, code: code.into(), flags };
            let compiled = scripts.with_interpreter(Kind::Script, |it| it.compile(script.source()));
            compiled.map_err(run::error_of)?;
            Arc::new(script)
        }
    };
    scripts.cache.lock().insert(script.clone(), arrival);
    Ok(script)
}

fn load(_: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.bulk(find_or_add(host.scripts(), args.bytes()?, Arrival::Loaded)?.digest);
    Ok(())
}

fn exists(_: &mut Session, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    reply.array(args.len());
    for digest in args {
        let script = parse_digest(digest).and_then(|it| host.scripts().cache.lock().get(&it));
        reply.integer(script.is_some().into());
    }
    Ok(())
}

fn flush(_: &mut Session, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    if !is_flush_mode(args) {
        return Err(ScriptError::ScriptFlushMode.into());
    }
    let cache = std::mem::take(&mut *host.scripts().cache.lock());
    drop(cache);
    host.scripts().free_interpreters(Kind::Script);
    reply.ok();
    Ok(())
}

fn kill(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    host.scripts().running.kill(Kind::Script, host.now(), host.config().busy_reply_threshold)?;
    reply.ok();
    Ok(())
}

fn debug(_: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    match args::Keyword::new(args.bytes()?).upper() {
        b"NO" => reply.ok(),
        b"YES" | b"SYNC" => return Err(ScriptError::NoDebugger.into()),
        _ => return Err(ScriptError::DebugMode.into()),
    }
    Ok(())
}
