//! `SORT` and `SORT_RO`. Every key that they read or write is in the slot of the first.

mod order;
mod pattern;
mod texts;

use std::ops::Range;

use quorate_keyspace::Slot;
use quorate_resp::{MAX_REPLY_BYTES, Request};
use quorate_types::list::{End, List};

use self::order::Elements;
use self::pattern::Pattern;
use self::texts::{Span, Texts};
use super::prelude::*;
use crate::Budget;
use crate::args::Keyword;
use crate::error::ListError;
use crate::table::KeySpec;

pub(super) const FILES: &[&[Command]] = &[COMMANDS];

/// The keys of `BY` and `GET`, which a request does not spell out.
const FORMED: KeySpec = Read.found(None, |_| None);

#[rustfmt::skip]
const COMMANDS: &[Command] = &[
    row(Command::write("sort", AtLeast(2), &[Read.at(1), FORMED, Replace.found(None, destination)], sort))
        .flags(&[DenyOom])
        .doc("key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC|DESC] [ALPHA] \
              [STORE destination]",
             "Sorts the elements of a list, a set or a sorted set, and gives or stores them."),
    row(Command::read("sort_ro", AtLeast(2), &[Read.at(1), FORMED], sort_ro))
        .doc("key [BY pattern] [LIMIT offset count] [GET pattern]... [ASC|DESC] [ALPHA]",
             "Gives the elements of a list, a set or a sorted set, sorted."),
];

const fn row(mut command: Command) -> Command {
    command.group = Group::Generic;
    command
        .category(Category::List)
        .category(Category::Set)
        .category(Category::SortedSet)
        .category(Category::Dangerous)
        .cost(Cost::Value)
}

/// Where the last `STORE` has its key. It steps over arguments just as [`Options::parse`] does.
fn destination(request: Request) -> Option<usize> {
    let (mut position, mut found) = (2, None);
    while position + 1 < request.len() {
        position += match Keyword::new(request.get(position)).upper() {
            b"STORE" => {
                found = Some(position + 1);
                2
            }
            b"BY" | b"GET" => 2,
            b"LIMIT" => 3,
            _ => 1,
        };
    }
    found
}

#[derive(Default)]
struct Options<'a> {
    by: Option<Pattern<'a>>,
    /// Whether some `BY` had no star.
    keeps_order: bool,
    gets: Vec<Pattern<'a>>,
    offset: usize,
    count: Option<usize>,
    is_descending: bool,
    is_alphabetic: bool,
    destination: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>, slot: Slot, may_store: bool) -> Result<Self, CommandError> {
        let check_slot = |text, option| match pattern::slot_of(text) {
            Some(named) if named == slot => Ok(()),
            _ => Err(ListError::PatternLeavesSlot(option)),
        };
        let mut options = Self::default();
        while let Some(word) = args.keyword() {
            match word.upper() {
                b"ASC" => options.is_descending = false,
                b"DESC" => options.is_descending = true,
                b"ALPHA" => options.is_alphabetic = true,
                b"LIMIT" if args.len() >= 2 => {
                    options.offset = args.integer()?.max(0) as usize;
                    options.count = args.integer()?.try_into().ok();
                }
                b"STORE" if may_store => options.destination = Some(args.bytes()?),
                b"BY" => match args.bytes()? {
                    text if text.contains(&b'*') => {
                        check_slot(text, "BY")?;
                        options.by = Some(Pattern::new(text));
                    }
                    _ => options.keeps_order = true,
                },
                b"GET" => {
                    let text = args.bytes()?;
                    if text != b"#" {
                        check_slot(text, "GET")?;
                    }
                    options.gets.push(Pattern::new(text));
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }

    /// The ranks that `LIMIT` leaves of `len`.
    fn window(&self, len: usize) -> Range<usize> {
        let start = self.offset.min(len);
        start..start + self.count.unwrap_or(len).min(len - start)
    }
}

fn sort(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    run(view, args, true, reply)
}

fn sort_ro(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    run(view, args, false, reply)
}

fn run(view: &mut View, mut args: Args, may_store: bool, reply: &mut Reply) -> Outcome {
    let (key, mut budget) = (args.bytes()?, args.budget());
    let options = Options::parse(args, view.slot(), may_store)?;
    let elements = Elements::pick(view, key, &options, &mut budget)?;
    let (texts, spans) = match options.gets.as_slice() {
        [] => (elements.texts, elements.spans.into_iter().map(Some).collect()),
        gets => fetch_all(view, &elements, gets, budget)?,
    };
    let values = spans.iter().map(|span| span.as_ref().map(|span| &texts[span]));
    if let Some(destination) = options.destination {
        view.count_lookups(false);
        view.store::<List, _>(destination, "sortstore", |list| {
            values.for_each(|value| list.push(End::Back, value.unwrap_or_default()));
        });
        reply.count(spans.len());
    } else {
        reply.array(spans.len());
        for value in values {
            match value {
                Some(value) => reply.bulk(value),
                None => reply.null(),
            }
        }
    }
    Ok(())
}

/// What each pattern names for each element. Stored or sent, it is bounded as a reply is.
fn fetch_all(
    view: &mut View,
    elements: &Elements,
    gets: &[Pattern],
    mut budget: Budget,
) -> Result<(Texts, Vec<Option<Span>>), CommandError> {
    let span_bytes = elements.spans.len().saturating_mul(gets.len() * size_of::<Option<Span>>());
    let room = MAX_REPLY_BYTES.checked_sub(span_bytes).ok_or(CommandError::ReplyTooLarge)?;
    let (mut texts, mut spans) = (Texts::default(), Vec::new());
    for element in &elements.spans {
        for pattern in gets {
            spans.push(pattern.fetch(view, &elements.texts[element], &mut texts, &mut budget)?);
            if texts.byte_len() > room {
                return Err(CommandError::ReplyTooLarge);
            }
        }
    }
    Ok((texts, spans))
}
