//! `CLIENT`: naming connections and listing them.

use quorate_resp::parse_integer;

use super::introspection::help;
use super::prelude::*;
use crate::Client;
use crate::args::Keyword;
use crate::error::quote;
use crate::session::MAX_LABEL_BYTES;
use crate::table::Flag;

const OUTSIDE_SCRIPTS: &[Flag] = &[NoScript, Loading, Stale];

pub(super) const COMMANDS: &[Command] =
    &Group::Connection
        .of([Command::container("client", SUBCOMMANDS).doc("", "Names and lists connections.")]);

#[rustfmt::skip]
const SUBCOMMANDS: &[Command] = &Group::Connection.of([
    Command::connection("client|id", Exactly(2), id).flags(OUTSIDE_SCRIPTS)
        .doc("", "Gives this connection's number."),
    Command::connection("client|getname", Exactly(2), getname).flags(OUTSIDE_SCRIPTS)
        .doc("", "Gives this connection's name."),
    Command::connection("client|setname", Exactly(3), setname).flags(OUTSIDE_SCRIPTS)
        .tips(&[ToAllNodes, AllSucceed])
        .doc("name", "Names this connection. An empty name removes it."),
    Command::connection("client|setinfo", Exactly(4), setinfo).flags(OUTSIDE_SCRIPTS)
        .tips(&[ToAllNodes, AllSucceed])
        .doc("<LIB-NAME name|LIB-VER version>", "Notes which library this connection uses."),
    Command::connection("client|info", Exactly(2), info).flags(OUTSIDE_SCRIPTS).tips(&[Unstable])
        .doc("", "Describes this connection."),
    Command::connection("client|list", AtLeast(2), list).flags(OUTSIDE_SCRIPTS).flags(&[Admin])
        .tips(&[Unstable])
        .doc("[TYPE type|ID id...]", "Describes the connections to this node."),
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

fn info(session: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    describe(host.client(session.id), session, reply);
    Ok(())
}

fn list(session: &mut Session, host: &dyn Host, mut args: Args, reply: &mut Reply) -> Outcome {
    let mut clients = host.clients();
    match args.keyword().as_ref().map(Keyword::upper) {
        None => {}
        Some(b"TYPE") if args.len() == 1 => {
            let kind = Keyword::new(args.bytes()?);
            match kind.upper() {
                b"NORMAL" => {}
                b"MASTER" | b"REPLICA" | b"SLAVE" | b"PUBSUB" => clients.clear(),
                _ => return Err(CommandError::UnknownClientType(quote(kind.as_sent))),
            }
        }
        Some(b"ID") if args.len() >= 1 => {
            let ids: Option<Vec<i64>> = args.map(parse_integer).collect();
            let mut ids = ids.ok_or(CommandError::InvalidClientId)?;
            ids.sort_unstable();
            clients.retain(|client| ids.binary_search(&(client.session.id as i64)).is_ok());
        }
        Some(_) => return Err(CommandError::Syntax),
    }
    clients.sort_unstable_by_key(|client| client.session.id);
    describe(clients, session, reply);
    Ok(())
}

/// Client libraries index the fields that Redis has, so those without a meaning here are zero.
fn describe(clients: impl IntoIterator<Item = Client>, own: &Session, reply: &mut Reply) {
    let line = |client: Client| {
        let Client { session, address, local_address, age, idle, buffer_bytes } = &client;
        let session = if session.id == own.id { own } else { session };
        let Session { id, name, library_name, library_version, protocol, .. } = session;
        format!(
            "id={id} addr={address} laddr={local_address} fd=0 name={name} age={} idle={} flags=N \
             db=0 sub=0 psub=0 ssub=0 multi=-1 watch=0 qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 \
             rbs=0 rbp=0 obl=0 oll=0 omem=0 tot-mem={buffer_bytes} events=r cmd=NULL user=default \
             redir=-1 resp={} lib-name={library_name} lib-ver={library_version}\n",
            age.as_secs(),
            idle.as_secs(),
            protocol.version(),
        )
    };
    reply.verbatim(clients.into_iter().map(line).collect::<String>());
}
