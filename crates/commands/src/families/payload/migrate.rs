//! `MIGRATE`: restores keys on another server, and then deletes them here.
//!
//! The server runs it on a worker, with the group in hand and all its earlier writes committed.

use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::time::Duration;

use quorate_keyspace::Item;
use quorate_resp::{Request, encode_request};

use super::encode;
use crate::args::{Keyword, integer};
use crate::error::PayloadError;
use crate::families::key;
use crate::families::prelude::{
    Args, AtLeast, Category, Command, CommandError, Group, Outcome, ReadAndDelete, Reply, Unstable,
    View,
};
use crate::table::{Flag, KeySpec};
use crate::{Budget, Link, Scope};

const KEY_POSITION: usize = 3;
const FIRST_OPTION_POSITION: usize = 6;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
/// Requests are sent together until they reach this size.
const BATCH_BYTES: usize = 256 << 10;
const MAX_ANSWER_BYTES: u64 = 1024;

const KEYS: &[KeySpec] = &[
    ReadAndDelete.chosen(None, single_key).from(KEY_POSITION),
    ReadAndDelete.chosen(Some("KEYS"), listed_keys),
];

#[rustfmt::skip]
pub(in crate::families) const COMMANDS: &[Command] = &Group::Generic.of([
    Command::compound("migrate", AtLeast(6), KEYS, migrate).flags(&[Flag::Write])
        .category(Category::Dangerous).tips(&[Unstable])
        .doc(
            "host port key db timeout [COPY] [REPLACE] [AUTH password|AUTH2 username password] \
             [KEYS key...]",
            "Moves keys to another server.",
        ),
]);

/// The position after the option `KEYS`.
fn list_start(request: Request) -> Option<usize> {
    let mut position = FIRST_OPTION_POSITION;
    while position < request.len() {
        position += match Keyword::new(request.get(position)).upper() {
            b"KEYS" => return Some(position + 1),
            b"AUTH" => 2,
            b"AUTH2" => 3,
            _ => 1,
        };
    }
    None
}

fn single_key(request: Request) -> Range<usize> {
    list_start(request).map_or(KEY_POSITION..KEY_POSITION + 1, |_| 0..0)
}

fn listed_keys(request: Request) -> Range<usize> {
    let start = list_start(request).filter(|_| request.get(KEY_POSITION).is_empty());
    start.map_or(0..0, |start| start..request.len())
}

#[derive(Default)]
struct Options<'a> {
    keys: Vec<&'a [u8]>,
    is_copy: bool,
    replace: bool,
    /// The arguments of `AUTH`.
    credentials: Vec<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn parse(key: &'a [u8], mut args: Args<'a>) -> Result<Self, CommandError> {
        let mut options = Self { keys: vec![key], ..Self::default() };
        while let Some(option) = args.keyword() {
            match option.upper() {
                b"COPY" => options.is_copy = true,
                b"REPLACE" => options.replace = true,
                b"AUTH" => options.credentials = vec![args.bytes()?],
                b"AUTH2" => options.credentials = vec![args.bytes()?, args.bytes()?],
                b"KEYS" if key.is_empty() => options.keys = args.by_ref().collect(),
                b"KEYS" => return Err(PayloadError::KeyBesideKeys.into()),
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }
}

fn migrate(scope: &mut Scope, mut args: Args, reply: &mut Reply) -> Outcome {
    let (host, port, key) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (database, timeout) = (args.bytes()?, args.bytes()?);
    let mut options = Options::parse(key, args)?;
    let timeout = match integer(timeout, "value")? {
        ..=0 => DEFAULT_TIMEOUT,
        millis => Duration::from_millis(millis as u64),
    };
    integer(database, "value")?;

    let view = scope.slot.and_then(|slot| scope.data.view(slot)).map(|(_, view)| view);
    let found = view.and_then(|mut view| {
        options.keys.retain(|key| view.get(key).is_some());
        (!options.keys.is_empty()).then_some(view)
    });
    let Some(mut view) = found else {
        reply.simple("NOKEY");
        return Ok(());
    };
    let address =
        str::from_utf8(host).ok().zip(str::from_utf8(port).ok().and_then(|it| it.parse().ok()));
    let link = address.and_then(|(host, port)| scope.host.connect(host, port, timeout).ok());
    let mut target = Target(BufReader::new(link.ok_or(PayloadError::Connecting)?));
    if !options.credentials.is_empty() {
        target.call(&[&[&b"AUTH"[..]], &options.credentials[..]].concat())?;
    }
    target.call(&[b"SELECT", database])?;

    let mut restored = Vec::new();
    let outcome = target.restore(&mut view, &options, &mut restored);
    for key in restored.into_iter().filter(|_| !options.is_copy) {
        key::delete(&mut view, key);
    }
    // The keys that did move stay deleted.
    match outcome {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(error),
    }
    Ok(())
}

struct Target(BufReader<Box<dyn Link>>);

impl Target {
    /// Lists the keys that the target has taken. It goes on past those that it refuses.
    fn restore<'a>(
        &mut self,
        view: &mut View,
        options: &Options<'a>,
        restored: &mut Vec<&'a [u8]>,
    ) -> Outcome {
        let (mut unsent, mut outcome) = (&options.keys[..], Ok(()));
        while !unsent.is_empty() {
            let (mut batch, mut count) = (Vec::new(), 0);
            while count < unsent.len() && batch.len() < BATCH_BYTES {
                batch.extend(restore_request(view, unsent[count], options.replace)?);
                count += 1;
            }
            self.send(&batch)?;
            for &key in &unsent[..count] {
                match self.answer() {
                    Ok(()) => restored.push(key),
                    Err(error @ PayloadError::Target(_)) => outcome = outcome.and(Err(error)),
                    Err(error) => return Err(error.into()),
                }
            }
            unsent = &unsent[count..];
        }
        Ok(outcome?)
    }

    fn call(&mut self, words: &[&[u8]]) -> Result<(), PayloadError> {
        self.send(&encode_request(words))?;
        self.answer()
    }

    fn send(&mut self, bytes: &[u8]) -> Result<(), PayloadError> {
        self.0.get_mut().write_all(bytes).or(Err(PayloadError::Transfer("writing")))
    }

    /// Only `OK` counts as success, since a key is deleted on the strength of it.
    fn answer(&mut self) -> Result<(), PayloadError> {
        let mut line = Vec::new();
        let read = self.0.by_ref().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut line);
        match read.ok().and(line.strip_suffix(b"\r\n")) {
            Some(b"+OK") => Ok(()),
            Some([b'-', text @ ..]) => {
                Err(PayloadError::Target(String::from_utf8_lossy(text).into()))
            }
            _ => Err(PayloadError::Transfer("reading")),
        }
    }
}

fn restore_request(view: &mut View, key: &[u8], replace: bool) -> Result<Vec<u8>, CommandError> {
    let now = view.now();
    let Item { value, deadline } = view.get(key).expect("the key was there at this instant");
    let ttl_ms = deadline.map_or(0, |deadline| (deadline.0 - now.0).max(1)).to_string();
    let payload = encode::payload(value, Budget::UNLIMITED)?;
    let mut words = vec![&b"RESTORE-ASKING"[..], key, ttl_ms.as_bytes(), &payload];
    words.extend(replace.then_some(&b"REPLACE"[..]));
    Ok(encode_request(&words))
}
