//! The handshake, and other commands about the connection that sends them.

use std::time::Duration;

use quorate_resp::Protocol;

use super::client::client_name;
use super::prelude::*;
use crate::REDIS_VERSION;
use crate::args::integer;
use crate::error::quote;
use crate::session::Replies;
use crate::table::Flag;

const HANDSHAKE: &[Flag] = &[NoScript, Loading, Stale, Fast, NoAuth, AllowBusy];
const TRIVIAL: &[Flag] = &[Loading, Stale, Fast];

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Connection.of([
    Command::connection("hello", AtLeast(1), hello).flags(HANDSHAKE)
        .doc("[protover [AUTH username password] [SETNAME name]]", "Picks a protocol version."),
    Command::connection("auth", AtLeast(2), auth).flags(HANDSHAKE)
        .doc("[username] password", "Signs the connection in."),
    Command::connection("reset", Exactly(1), reset).flags(HANDSHAKE)
        .doc("", "Makes the connection as it was when it opened."),
    Command::connection("quit", AtLeast(1), quit).flags(HANDSHAKE)
        .doc("", "Hangs up once earlier replies are sent."),
    Command::connection("ping", AtLeast(1), ping).flags(&[Fast]).tips(&[ToAllShards, AllSucceed])
        .doc("[message]", "Answers PONG, or the message."),
    Command::connection("echo", Exactly(2), echo).flags(TRIVIAL)
        .doc("message", "Sends the message back."),
    Command::connection("select", Exactly(2), select).flags(TRIVIAL)
        .doc("index", "Accepts database 0, the only one."),
    Command::connection("readonly", Exactly(1), readonly).flags(TRIVIAL)
        .doc("", "Permits reads from replicas. None are listed, so reads stay linearizable."),
    Command::connection("readwrite", Exactly(1), readonly).flags(TRIVIAL)
        .doc("", "Undoes READONLY."),
    Command::connection("asking", Exactly(1), asking).flags(&[Fast])
        .doc("", "Follows an ASK redirect. None is ever sent, so it has no effect."),
    Command::connection("wait", Exactly(3), wait).flags(&[Blocking]).tips(&[ToAllShards, Least])
        .doc("numreplicas timeout", "Tells how many followers hold every acknowledged write."),
    Command::connection("waitaof", Exactly(4), waitaof).flags(&[Blocking])
        .tips(&[ToAllShards, Least])
        .doc("numlocal numreplicas timeout", "Tells where every acknowledged write is synced."),
]);

fn hello(session: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let protocol = match args.next().map(|text| integer(text, "Protocol version")).transpose()? {
        None => reply.protocol(),
        Some(2) => Protocol::Resp2,
        Some(3) => Protocol::Resp3,
        Some(_) => return Err(CommandError::UnsupportedProtocol),
    };
    let (mut credentials, mut name) = (None, None);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"AUTH" if args.len() >= 2 => credentials = Some((args.bytes()?, args.bytes()?)),
            b"SETNAME" if args.len() >= 1 => name = Some(client_name(args.bytes()?)?),
            _ => return Err(CommandError::HelloSyntax(quote(option.as_sent))),
        }
    }
    match credentials {
        Some((user, password)) => check_credentials(host, user, password)?,
        None if session.authenticated => {}
        None => return Err(CommandError::HelloWithoutAuth),
    }

    session.authenticated = true;
    if let Some(name) = name {
        session.name = name;
    }
    set_protocol(session, reply, protocol);

    let id = session.id;
    let greet = |reply: &mut Reply| {
        reply.map(7);
        ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|it| reply.bulk(it));
        reply.integer(protocol.version().into());
        reply.bulk("id");
        reply.integer(id as i64);
        ["mode", "cluster", "role", "master", "modules"].iter().for_each(|it| reply.bulk(it));
        reply.array(0);
    };
    // Mail in the old protocol must come first.
    if !session.is_muted {
        host.switchboard().answer(session, reply, greet);
    }
    Ok(())
}

fn auth(session: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let user = match args.len() {
        1 if host.requires_password() => b"default",
        1 => return Err(CommandError::NoPasswordSet),
        2 => args.bytes()?,
        _ => return Err(CommandError::Syntax),
    };
    check_credentials(host, user, args.bytes()?)?;
    session.authenticated = true;
    reply.ok();
    Ok(())
}

fn check_credentials(host: &dyn Host, user: &[u8], password: &[u8]) -> Outcome {
    let matches = !host.requires_password() || host.password_matches(password);
    if matches && user == b"default" { Ok(()) } else { Err(CommandError::WrongPassword) }
}

fn set_protocol(session: &mut Session, reply: &mut Reply, protocol: Protocol) {
    session.mailbox.set_protocol(protocol);
    reply.set_protocol(protocol);
}

fn reset(session: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    host.switchboard().forget(session);
    host.refresh_interest();
    // The library's name and version stay: a pooled connection keeps its library.
    session.name.clear();
    session.authenticated = !host.requires_password();
    (session.no_touch, session.no_evict, session.is_readonly) = (false, false, false);
    set_protocol(session, reply, Protocol::Resp2);
    let was_off = std::mem::take(&mut session.replies) == Replies::Off;
    if was_off || !session.is_muted {
        host.switchboard().answer(session, reply, |reply| reply.simple("RESET"));
    }
    Ok(())
}

fn quit(session: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    session.closing = true;
    reply.ok();
    Ok(())
}

fn ping(session: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    match (args.next(), args.len()) {
        (_, 1..) => return Err(args.wrong_arity()),
        (message, _) if session.is_only_listening() => {
            reply.array(2);
            reply.bulk("pong");
            reply.bulk(message.unwrap_or_default());
        }
        (Some(message), _) => reply.bulk(message),
        (None, _) => reply.simple("PONG"),
    }
    Ok(())
}

fn echo(_: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.bulk(args.bytes()?);
    Ok(())
}

fn select(_: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    if args.database()? != 0 {
        return Err(CommandError::NotInCluster("SELECT"));
    }
    reply.ok();
    Ok(())
}

/// Only `CLIENT LIST` shows the difference.
fn readonly(session: &mut Session, _: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    session.is_readonly = args.command() == "readonly";
    reply.ok();
    Ok(())
}

fn asking(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.ok();
    Ok(())
}

fn wait(_: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    args.integer()?;
    timeout(args.bytes()?, host)?;
    reply.count(synced_followers(host));
    Ok(())
}

fn waitaof(_: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    args.integer_in(0..=1)?;
    args.integer_in(0..=i64::MAX).map_err(|_| CommandError::NotPositive)?;
    timeout(args.bytes()?, host)?;
    reply.array(2);
    reply.integer(1);
    reply.count(synced_followers(host));
    Ok(())
}

fn synced_followers(host: &dyn Host) -> usize {
    host.synced_copies().saturating_sub(1)
}

/// Parses a number of milliseconds.
pub(super) fn timeout(text: &[u8], host: &dyn Host) -> Result<Duration, CommandError> {
    let timeout_ms = integer(text, "timeout")?;
    let duration = timeout_ms.try_into().or(Err(CommandError::NegativeTimeout))?;
    let end_ms = timeout_ms.checked_add(host.now().as_millis() as i64);
    end_ms.map(|_| Duration::from_millis(duration)).ok_or(CommandError::TimeoutOutOfRange)
}
