//! The subcommands of `CLIENT` that list or act on this node's connections.

use std::fmt::Write;

use quorate_resp::parse_integer;

use super::optional_last;
use crate::args::{Keyword, integer};
use crate::error::{ClientError, quote};
use crate::families::connection::timeout;
use crate::families::prelude::*;
use crate::switchboard::{Topic, TrackingMode};
use crate::{Activity, Client, Ending, Paused, Unblocking};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Normal,
    Subscriber,
    /// Nodes replicate over links of their own, so no client is one.
    Peer,
}

impl Kind {
    fn parse(word: &[u8]) -> Result<Self, CommandError> {
        match Keyword::new(word).upper() {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::Subscriber),
            b"MASTER" | b"REPLICA" | b"SLAVE" => Ok(Self::Peer),
            _ => Err(CommandError::UnknownClientType(quote(word))),
        }
    }

    fn of(session: &Session) -> Self {
        if session.mailbox.subscription_count() > 0 { Self::Subscriber } else { Self::Normal }
    }
}

pub(super) fn info(own: &mut Session, host: &dyn Host, args: Args, reply: &mut Reply) -> Outcome {
    describe(host.client(own.id), own, args.command(), reply)
}

pub(super) fn list(
    own: &mut Session,
    host: &dyn Host,
    mut args: Args,
    reply: &mut Reply,
) -> Outcome {
    let command = args.command();
    let kind = match args.keyword().as_ref().map(Keyword::upper) {
        None => None,
        Some(b"TYPE") if args.len() == 1 => Some(Kind::parse(args.bytes()?)?),
        Some(b"ID") if args.len() >= 1 => {
            let ids: Option<Vec<i64>> = args.map(parse_integer).collect();
            let ids = ids.ok_or(CommandError::InvalidClientId)?.into_iter();
            return describe(ids.filter_map(|id| host.client(id as u64)), own, command, reply);
        }
        Some(_) => return Err(CommandError::Syntax),
    };
    let mut clients = host.clients();
    clients.retain(|client| kind.is_none_or(|kind| kind == Kind::of(&client.session)));
    clients.sort_unstable_by_key(|client| client.session.id);
    describe(clients, own, command, reply)
}

fn describe(
    clients: impl IntoIterator<Item = Client>,
    own: &Session,
    own_command: &str,
    reply: &mut Reply,
) -> Outcome {
    let mut text = String::new();
    for client in clients {
        if client.session.id == own.id {
            write_line(&client, own, own_command, &mut text);
        } else {
            let command = client.activity.last_command.map_or("NULL", Command::name);
            write_line(&client, &client.session, command, &mut text);
        }
        if text.len() > quorate_resp::MAX_REPLY_BYTES {
            return Err(CommandError::ReplyTooLarge);
        }
    }
    reply.verbatim(text);
    Ok(())
}

/// Client libraries index the fields that Redis has, so those without a meaning here are zero.
fn write_line(client: &Client, session: &Session, command: &str, text: &mut String) {
    let Client { local_address, age, idle, buffer_bytes, activity, .. } = client;
    let Activity { commands, rounds, reads, received_bytes, sent_bytes, .. } = activity;
    let Activity { unparsed_bytes, unsent_bytes, .. } = activity;
    let Session { id, name, library_name, library_version, watched_keys, .. } = session;
    let [sub, psub, ssub] = Topic::ALL.map(|topic| session.mailbox.subscriptions(topic));
    let (letters, mail_bytes) = session.mailbox.waiting();
    _ = writeln!(
        text,
        "id={id} addr={address} laddr={local_address} fd=0 name={name} age={age} idle={idle} \
         flags={flags} db=0 sub={sub} psub={psub} ssub={ssub} multi={queued} watch={watched_keys} \
         qbuf={unparsed_bytes} qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll={letters} \
         omem={output_bytes} omem-shared={mail_bytes} omem-unshared={unsent_bytes} \
         tot-mem={total_bytes} events={events} cmd={command} user=default redir={redirect} \
         resp={protocol} lib-name={library_name} lib-ver={library_version} io-thread=0 \
         tot-net-in={received_bytes} tot-net-out={sent_bytes} tot-cmds={commands} \
         read-events={reads} avg-pipeline-len-sum={commands} avg-pipeline-len-cnt={rounds}",
        address = client.session.address,
        age = age.as_secs(),
        idle = idle.as_secs(),
        flags = flags(session, activity),
        queued = session.queued.map_or(-1, |count| count as i64),
        output_bytes = mail_bytes + unsent_bytes,
        total_bytes = mail_bytes + buffer_bytes,
        events = if *unsent_bytes > 0 { "rw" } else { "r" },
        redirect = super::tracking::redirect_id(session),
        protocol = session.protocol().version(),
    );
}

fn flags(session: &Session, activity: &Activity) -> String {
    let tracking = session.tracking.as_deref();
    let flags = [
        ('O', session.is_monitor),
        ('P', Kind::of(session) == Kind::Subscriber),
        ('x', session.is_in_transaction()),
        ('b', activity.is_blocked),
        ('t', tracking.is_some()),
        ('R', tracking.is_some_and(super::tracking::has_broken_redirect)),
        ('B', tracking.is_some_and(|tracking| tracking.mode == TrackingMode::Broadcast)),
        ('r', session.is_readonly),
        ('e', session.no_evict),
        ('T', session.no_touch),
    ];
    let letters: String = flags.iter().filter(|flag| flag.1).map(|flag| flag.0).collect();
    if letters.is_empty() { "N".into() } else { letters }
}

/// The filters of `CLIENT KILL`.
#[derive(Default)]
struct Filters<'a> {
    id: Option<u64>,
    kind: Option<Kind>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    least_age_s: u64,
    includes_own: bool,
}

impl<'a> Filters<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let above_zero = |number: Option<i64>, subject| match number {
            Some(number @ 1..) => Ok(number as u64),
            _ => Err(CommandError::NotAboveZero(subject)),
        };
        let mut filters = Self::default();
        while let Some(filter) = args.keyword() {
            let value = args.bytes()?;
            match filter.upper() {
                b"ID" => filters.id = Some(above_zero(parse_integer(value), "client-id")?),
                b"MAXAGE" => {
                    filters.least_age_s = above_zero(Some(integer(value, "maxage")?), "maxage")?
                }
                b"TYPE" => filters.kind = Some(Kind::parse(value)?),
                b"ADDR" => filters.address = Some(value),
                b"LADDR" => filters.local_address = Some(value),
                b"USER" if value == b"default" => {}
                b"USER" => return Err(ClientError::NoSuchUser(quote(value)).into()),
                b"SKIPME" if value.eq_ignore_ascii_case(b"yes") => filters.includes_own = false,
                b"SKIPME" if value.eq_ignore_ascii_case(b"no") => filters.includes_own = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(filters)
    }

    fn pass(&self, client: &Client, own_id: u64) -> bool {
        let session = &client.session;
        self.kind.is_none_or(|kind| kind == Kind::of(session))
            && self.address.is_none_or(|address| address == session.address.as_bytes())
            && self.local_address.is_none_or(|address| address == client.local_address.as_bytes())
            && client.age.as_secs() >= self.least_age_s
            && (self.includes_own || session.id != own_id)
    }
}

pub(super) fn kill(
    own: &mut Session,
    host: &dyn Host,
    mut args: Args,
    reply: &mut Reply,
) -> Outcome {
    let is_old_form = args.len() == 1;
    let filters = match is_old_form {
        true => Filters { address: args.next(), includes_own: true, ..Filters::default() },
        false => Filters::parse(args)?,
    };
    let mut clients =
        filters.id.map_or_else(|| host.clients(), |id| Vec::from_iter(host.client(id)));
    clients.retain(|client| filters.pass(client, own.id));
    for Client { session, .. } in &clients {
        if session.id == own.id {
            own.closing = true
        } else {
            session.mailbox.end(Ending::Dismissed)
        }
    }
    match (is_old_form, clients.len()) {
        (true, 0) => return Err(ClientError::NoSuchClient.into()),
        (true, _) => reply.ok(),
        (false, count) => reply.count(count),
    }
    Ok(())
}

pub(super) fn pause(
    own: &mut Session,
    host: &dyn Host,
    mut args: Args,
    reply: &mut Reply,
) -> Outcome {
    let duration = args.bytes()?;
    let paused = match optional_last(&mut args)?.map(Keyword::new).as_ref().map(Keyword::upper) {
        None | Some(b"ALL") => Paused::Everything,
        Some(b"WRITE") => Paused::Writes,
        Some(_) => return Err(ClientError::InvalidPauseMode.into()),
    };
    host.pause(paused, timeout(duration, host)?);
    own.ends_round = true;
    reply.ok();
    Ok(())
}

pub(super) fn unpause(_: &mut Session, host: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    host.unpause();
    reply.ok();
    Ok(())
}

pub(super) fn unblock(
    _: &mut Session,
    host: &dyn Host,
    mut args: Args,
    reply: &mut Reply,
) -> Outcome {
    let id = args.bytes()?;
    let how = match optional_last(&mut args)?.map(Keyword::new).as_ref().map(Keyword::upper) {
        None | Some(b"TIMEOUT") => Unblocking::Timeout,
        Some(b"ERROR") => Unblocking::Error,
        Some(_) => return Err(ClientError::InvalidUnblockReason.into()),
    };
    reply.integer(host.unblock(integer(id, "value")? as u64, how).into());
    Ok(())
}
