//! Adding members and changing their scores.

use quorate_types::Editor;
use quorate_types::element::Element;
use quorate_types::sorted_set::{SortedSet, fits_packed};

use crate::double;
use crate::error::SortedSetError;
use crate::families::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::SortedSet.of([
    Command::write("zadd", AtLeast(4), &[Update.at(1)], zadd).flags(&[DenyOom, Fast])
        .doc("key [NX|XX] [GT|LT] [CH] [INCR] <score member>...",
             "Adds members, or changes their scores."),
    Command::write("zincrby", Exactly(4), &[ReadAndUpdate.at(1)], zincrby).flags(&[DenyOom, Fast])
        .doc("key increment member", "Adds to a member's score."),
]);

#[derive(Clone, Copy, Default)]
pub(in crate::families) struct AddOptions {
    pub only_new: bool,
    pub only_existing: bool,
    pub counts_changes: bool,
    only_greater: bool,
    only_less: bool,
    increments: bool,
}

/// What became of one member.
struct Added {
    /// Its score now, unless an option ruled it out. NaN if the increment was refused.
    score: Option<f64>,
    is_counted: bool,
}

fn zadd(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    add(view, args, AddOptions::default(), reply)
}

fn zincrby(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    add(view, args, AddOptions { increments: true, ..AddOptions::default() }, reply)
}

#[inline]
fn add(view: &mut View, mut args: Args, mut options: AddOptions, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let first_score = loop {
        let word = args.bytes()?;
        match options.named(word) {
            Some(option) => *option = true,
            None => break word,
        }
    };
    options.check(args.len() + 1)?;
    args.budget().spend(args.len() / 2)?;
    let first = (score(first_score)?, args.bytes()?);

    if options.increments {
        let added = view.edit(key, "zincr", |set| options.add_one(set, first, 1))?;
        match added.score {
            Some(score) if score.is_nan() => return Err(SortedSetError::ScoreNotANumber.into()),
            Some(score) => double::reply(score, reply),
            None => reply.null(),
        }
        return Ok(());
    }
    // The usual single pair allocates nothing.
    let mut others = Vec::with_capacity(args.len() / 2);
    while let Some(text) = args.next() {
        others.push((score(text)?, args.bytes()?));
    }
    let len = 1 + others.len();
    reply.count(options.add_all(view, key, std::iter::once(first).chain(others), len)?);
    Ok(())
}

#[inline]
pub(in crate::families) fn score(text: &[u8]) -> Result<f64, CommandError> {
    match double::parse(text) {
        Some(score) => Ok(score),
        None => Err(CommandError::NotAFloat("value")),
    }
}

impl AddOptions {
    #[inline]
    fn named(&mut self, word: &[u8]) -> Option<&mut bool> {
        match *word {
            [first, second] => match &[first, second].map(|byte| byte.to_ascii_uppercase()) {
                b"NX" => Some(&mut self.only_new),
                b"XX" => Some(&mut self.only_existing),
                b"GT" => Some(&mut self.only_greater),
                b"LT" => Some(&mut self.only_less),
                b"CH" => Some(&mut self.counts_changes),
                _ => None,
            },
            _ => word.eq_ignore_ascii_case(b"INCR").then_some(&mut self.increments),
        }
    }

    /// `words` is the number of arguments after the options.
    #[inline]
    fn check(self, words: usize) -> Outcome {
        let rivals = [self.only_new, self.only_greater, self.only_less];
        if !words.is_multiple_of(2) {
            Err(CommandError::Syntax)
        } else if self.only_new && self.only_existing {
            Err(CommandError::IncompatibleOptions("XX and NX"))
        } else if rivals.into_iter().filter(|&is_given| is_given).count() > 1 {
            Err(CommandError::IncompatibleOptions("GT, LT, and/or NX"))
        } else if self.increments && words > 2 {
            Err(SortedSetError::SeveralIncrements.into())
        } else {
            Ok(())
        }
    }

    /// Adds `len` pairs of a score and a member, and returns how many of them count.
    #[inline]
    pub fn add_all<'a>(
        self,
        view: &mut View,
        key: &[u8],
        pairs: impl Iterator<Item = (f64, &'a [u8])>,
        len: usize,
    ) -> Result<usize, CommandError> {
        Ok(view.edit(key, "zadd", |set| {
            pairs.filter(|&pair| self.add_one(set, pair, len).is_counted).count()
        })?)
    }

    /// Adds one of the `len` pairs of a request.
    #[inline]
    fn add_one(self, set: &mut Editor<SortedSet>, pair: (f64, &[u8]), len: usize) -> Added {
        let (given, member) = pair;
        let loses_sign = given == 0.0 && given.is_sign_negative() && stays_small(set, member, len);
        let (mut score, mut is_new) = (None, false);
        let is_changed = set.update(member, |old| {
            (score, is_new) = (self.next_score(old, given), old.is_none());
            score.filter(|score| !score.is_nan()).map(|it| if loses_sign { it + 0.0 } else { it })
        });
        Added { score, is_counted: is_changed && (is_new || self.counts_changes) }
    }

    #[inline]
    fn next_score(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let is_ruled_out =
            self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!is_ruled_out).then_some(new)
    }
}

/// Whether Redis would keep the set in its small form, which stores -0 as 0.
#[cold]
fn stays_small(set: &Editor<SortedSet>, member: &[u8], pairs: usize) -> bool {
    let (set, member) = (set.get(), Element::new(member));
    let len = set.len() + usize::from(set.score(member).is_none());
    matches!(set, super::Members::Packed(_)) && fits_packed(len.max(pairs), member)
}
