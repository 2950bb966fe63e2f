//! `CLIENT`. This file has the rows, and the subcommands about the connection that sends them.

mod others;
mod tracking;

use super::introspection::help;
use super::prelude::*;
use crate::args::Keyword;
use crate::error::{ClientError, quote};
use crate::session::{MAX_LABEL_BYTES, Replies};
use crate::table::Flag;

const OWN: &[Flag] = &[NoScript, Loading, Stale];
const ADMIN: &[Flag] = &[Admin, NoScript, Loading, Stale];

pub(super) const COMMANDS: &[Command] =
    &Group::Connection
        .of([Command::container("client", SUBCOMMANDS).doc("", "Lists and controls connections.")]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Connection.of([
    Command::connection("client|id", Exactly(2), id).flags(OWN)
        .doc("", "Gives this connection's number."),
    Command::connection("client|getname", Exactly(2), getname).flags(OWN)
        .doc("", "Gives this connection's name."),
    Command::connection("client|setname", Exactly(3), setname).flags(OWN)
        .tips(&[ToAllNodes, AllSucceed])
        .doc("name", "Names this connection. An empty name removes it."),
    Command::connection("client|setinfo", Exactly(4), setinfo).flags(OWN)
        .tips(&[ToAllNodes, AllSucceed])
        .doc("<LIB-NAME name|LIB-VER version>", "Notes which library this connection uses."),
    Command::connection("client|reply", Exactly(3), set_replies).flags(OWN)
        .doc("<ON|OFF|SKIP>", "Turns this connection's replies on or off, or skips the next."),
    Command::connection("client|no-evict", Exactly(3), no_evict).flags(ADMIN)
        .doc("<ON|OFF>", "Makes this connection the last to be closed for unread messages."),
    Command::connection("client|no-touch", Exactly(3), no_touch).flags(OWN)
        .doc("<ON|OFF>", "Keeps this connection's commands from counting as uses of keys."),

    Command::connection("client|info", Exactly(2), others::info).flags(OWN).tips(&[Unstable])
        .doc("", "Describes this connection."),
    Command::connection("client|list", AtLeast(2), others::list).flags(ADMIN).tips(&[Unstable])
        .cost(Cost::Unbounded)
        .doc("[TYPE type|ID id...]", "Describes the connections to this node."),
    Command::connection("client|kill", AtLeast(3), others::kill).flags(ADMIN).cost(Cost::Unbounded)
        .doc("<address|<ID id|TYPE type|USER username|ADDR address|LADDR address|SKIPME yes-or-no|MAXAGE seconds>...>",
            "Closes the connections to this node that pass every filter."),
    Command::connection("client|pause", AtLeast(3), others::pause).flags(ADMIN)
        .doc("timeout [WRITE|ALL]", "Holds this node's commands for some milliseconds."),
    Command::connection("client|unpause", Exactly(2), others::unpause).flags(ADMIN)
        .doc("", "Ends a pause."),
    Command::connection("client|unblock", AtLeast(3), others::unblock).flags(ADMIN)
        .doc("id [TIMEOUT|ERROR]", "Ends the wait of a blocked connection."),

    Command::connection("client|tracking", AtLeast(3), tracking::set).flags(OWN)
        .doc("<ON|OFF> [REDIRECT id] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
            "Asks to be told when cached keys change."),
    Command::connection("client|caching", Exactly(3), tracking::caching).flags(OWN)
        .doc("<YES|NO>", "Says whether the keys of the next command are tracked."),
    Command::connection("client|getredir", Exactly(2), tracking::getredir).flags(OWN)
        .doc("", "Gives the connection that is sent this one's invalidations."),
    Command::connection("client|trackinginfo", Exactly(2), tracking::info).flags(OWN)
        .doc("", "Describes this connection's tracking."),
    help("client|help"),
]);

fn id(session: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    reply.integer(session.id as i64);
    Ok(())
}

fn getname(session: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    match session.name.as_str() {
        "" => reply.null(),
        name => reply.bulk(name),
    }
    Ok(())
}

fn setname(session: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    session.name = client_name(args.bytes()?)?;
    reply.ok();
    Ok(())
}

fn setinfo(session: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let attribute = Keyword::new(args.bytes()?);
    let field = match attribute.upper() {
        b"LIB-NAME" => &mut session.library_name,
        b"LIB-VER" => &mut session.library_version,
        _ => return Err(CommandError::UnrecognizedOption(quote(attribute.as_sent))),
    };
    *field = label(args.bytes()?, attribute.as_sent)?;
    reply.ok();
    Ok(())
}

pub(super) fn client_name(text: &[u8]) -> Result<String, CommandError> {
    label(text, b"Client names")
}

/// Text that cannot break a line of `CLIENT LIST` into other fields.
fn label(text: &[u8], subject: &[u8]) -> Result<String, CommandError> {
    if text.len() > MAX_LABEL_BYTES {
        return Err(CommandError::LabelTooLong);
    }
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(CommandError::InvalidLabel(quote(subject)));
    }
    Ok(String::from_utf8_lossy(text).into_owned())
}

fn set_replies(
    session: &mut Session,
    host: &dyn Host,
    mut args: Args,
    reply: &mut Reply,
) -> Outcome {
    let replies = match Keyword::new(args.bytes()?).upper() {
        b"ON" => Replies::On,
        b"SKIP" if session.replies != Replies::Off => Replies::SkipNext,
        b"OFF" | b"SKIP" => Replies::Off,
        _ => return Err(CommandError::Syntax),
    };
    // The reply of `EXEC` would lack some of its elements.
    if session.is_in_transaction() && (replies != Replies::On || session.is_muted) {
        return Err(CommandError::NotInTransaction);
    }
    (session.replies, session.ends_round) = (replies, true);
    if replies == Replies::On {
        host.switchboard().answer(session, reply, Reply::ok);
    }
    Ok(())
}

fn no_evict(session: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    session.no_evict = is_on(args.bytes()?)?;
    reply.ok();
    Ok(())
}

fn no_touch(session: &mut Session, _: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    session.no_touch = is_on(args.bytes()?)?;
    reply.ok();
    Ok(())
}

fn is_on(word: &[u8]) -> Result<bool, CommandError> {
    match Keyword::new(word).upper() {
        b"ON" => Ok(true),
        b"OFF" => Ok(false),
        _ => Err(CommandError::Syntax),
    }
}

/// The last argument of a subcommand, which may be left out.
pub(super) fn optional_last<'a>(args: &mut Args<'a>) -> Result<Option<&'a [u8]>, CommandError> {
    if args.len() > 1 {
        let request = args.request();
        let command = quote(&request.get(0).to_ascii_uppercase());
        return Err(ClientError::SubcommandSyntax(quote(request.get(1)), command).into());
    }
    Ok(args.next())
}
