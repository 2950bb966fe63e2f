//! `ARGREP`: the indexes whose values match some predicates.

use memchr::memmem::Finder;
use regex::bytes::Regex;

use super::read::reply_entry;
use super::{Span, array, parse_index, parse_limit, posix_regex};
use crate::error::ArrayError;
use crate::families::prelude::*;
use crate::{Budget, glob};

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::Array.of([
    Command::read("argrep", AtLeast(6), &[Read.at(1)], argrep).cost(Cost::Value)
        .doc("key start end <EXACT string|MATCH string|GLOB pattern|RE pattern>... \
              [AND|OR] [LIMIT limit] [WITHVALUES] [NOCASE]",
             "Gives the indexes in a range whose values match."),
]);

const MAX_PREDICATES: usize = 250;
const MAX_REGEX_BYTES: usize = 2048;
/// The most that all the regular expressions of a request may compile to.
const MAX_COMPILED_BYTES: usize = 16 << 20;
/// How many pairs of a pattern's byte and a value's byte cost one unit of a budget.
const STEPS_PER_UNIT: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Exact,
    Substring,
    Glob,
    Regex,
}

#[derive(Default)]
struct Options<'a> {
    patterns: Vec<(Syntax, &'a [u8])>,
    needs_all: bool,
    limit: Option<usize>,
    with_values: bool,
    ignores_case: bool,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(word) = args.keyword() {
            match word.upper() {
                b"EXACT" => options.add(Syntax::Exact, args.bytes()?)?,
                b"MATCH" => options.add(Syntax::Substring, args.bytes()?)?,
                b"GLOB" => options.add(Syntax::Glob, args.bytes()?)?,
                b"RE" => options.add(Syntax::Regex, args.bytes()?)?,
                b"AND" => options.needs_all = true,
                b"OR" => options.needs_all = false,
                b"LIMIT" => options.limit = Some(parse_limit(&mut args)?),
                b"WITHVALUES" => options.with_values = true,
                b"NOCASE" => options.ignores_case = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        if options.patterns.is_empty() { Err(CommandError::Syntax) } else { Ok(options) }
    }

    fn add(&mut self, syntax: Syntax, pattern: &'a [u8]) -> Result<(), ArrayError> {
        if self.patterns.len() == MAX_PREDICATES {
            return Err(ArrayError::TooManyPredicates(MAX_PREDICATES));
        } else if syntax == Syntax::Regex && pattern.len() > MAX_REGEX_BYTES {
            return Err(ArrayError::RegexTooLong(MAX_REGEX_BYTES));
        }
        self.patterns.push((syntax, pattern));
        Ok(())
    }

    fn compile(&self, budget: &mut Budget) -> Result<Vec<Predicate>, CommandError> {
        let regexes = self.patterns.iter().filter(|(syntax, _)| *syntax == Syntax::Regex).count();
        let compile = |&(syntax, pattern): &(Syntax, &[u8])| {
            budget.spend(pattern.len() / STEPS_PER_UNIT)?;
            let folded =
                || if self.ignores_case { pattern.to_ascii_lowercase() } else { pattern.to_vec() };
            Ok(match syntax {
                Syntax::Exact => Predicate::Exact(folded()),
                Syntax::Substring => {
                    Predicate::Substring(Finder::new(&folded()).into_owned().into())
                }
                Syntax::Glob => Predicate::Glob(folded()),
                Syntax::Regex => {
                    // A counted repetition can make a short pattern as costly as any.
                    budget.spend(if pattern.contains(&b'{') {
                        1 << 20
                    } else {
                        256 + pattern.len()
                    })?;
                    let max_bytes = MAX_COMPILED_BYTES / regexes;
                    Predicate::Regex(posix_regex::compile(pattern, self.ignores_case, max_bytes)?)
                }
            })
        };
        self.patterns.iter().map(compile).collect()
    }
}

enum Predicate {
    Exact(Vec<u8>),
    Substring(Box<Finder<'static>>),
    Glob(Vec<u8>),
    Regex(Regex),
}

impl Predicate {
    /// `folded` is the value in lower case, if case is ignored.
    fn holds(&self, value: &[u8], folded: &[u8]) -> bool {
        match self {
            Self::Exact(text) => text == folded,
            Self::Substring(finder) => finder.find(folded).is_some(),
            // Here, unlike in `KEYS`, not even a single star matches the empty value.
            Self::Glob(pattern) if folded.is_empty() => pattern.is_empty(),
            Self::Glob(pattern) => glob::matches(pattern, folded),
            Self::Regex(regex) => regex.is_match(value),
        }
    }
}

/// `None` is the array's last index.
fn parse_bound(text: &[u8]) -> Result<Option<u64>, ArrayError> {
    match text {
        b"-" => Ok(Some(0)),
        b"+" => Ok(None),
        _ => parse_index(text).map(Some),
    }
}

fn argrep(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, mut budget) = (args.bytes()?, args.budget());
    let bounds = [parse_bound(args.bytes()?)?, parse_bound(args.bytes()?)?];
    let options = Options::parse(args)?;
    let predicates = options.compile(&mut budget)?;
    let pattern_bytes: usize = options.patterns.iter().map(|(_, it)| it.len() + 1).sum();

    let array = array(view, key)?;
    let [first, last] = bounds.map(|bound| bound.unwrap_or(array.end().saturating_sub(1)));
    let (mut count, matches) = (0, reply.begin_array());
    let (mut buffer, mut lowered) = (Vec::new(), Vec::new());
    for (index, item) in Span::new(first, last).entries(array) {
        budget.spend(1 + (item.byte_len() + 1) * pattern_bytes / STEPS_PER_UNIT)?;
        let value = item.text(&mut buffer);
        if options.ignores_case {
            lowered.clear();
            lowered.extend(value.iter().map(u8::to_ascii_lowercase));
        }
        let folded = if options.ignores_case { &lowered } else { value };
        let mut verdicts = predicates.iter().map(|predicate| predicate.holds(value, folded));
        let is_match =
            if options.needs_all { verdicts.all(|it| it) } else { verdicts.any(|it| it) };
        match (is_match, options.with_values) {
            (false, _) => continue,
            (true, false) => reply.unsigned(index),
            (true, true) => reply_entry(index, item, reply)?,
        }
        count += 1;
        if Some(count) == options.limit {
            break;
        }
    }
    reply.end_array(matches, count);
    Ok(())
}
