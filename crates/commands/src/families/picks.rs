//! Random picks from a collection, for `SRANDMEMBER`, `SPOP`, `HRANDFIELD` and `ZRANDMEMBER`.

use std::collections::HashSet;
use std::hash::Hash;

use quorate_resp::{MAX_REPLY_BYTES, Protocol};

use super::prelude::*;

/// A collection this small may take as long to pick from as to list.
const SMALL_LEN: usize = 512;
/// Drawing stays quick while it takes at most one element in this many.
const SPARSENESS: usize = 3;

/// How many elements to pick, and how to show them.
#[derive(Clone, Copy)]
pub(super) struct Picks {
    count: usize,
    may_repeat: bool,
    /// Whether each is shown with its value or score.
    pub(super) has_values: bool,
}

impl Picks {
    pub(super) fn distinct(count: usize) -> Self {
        Self { count, may_repeat: false, has_values: false }
    }

    /// Parses `count`. A negative one allows repeats.
    pub(super) fn parse(args: &mut Args) -> Result<Self, CommandError> {
        let count = args.integer_in(-i64::MAX..=i64::MAX)?;
        Ok(Self { may_repeat: count < 0, ..Self::distinct(count.unsigned_abs() as usize) })
    }

    /// Parses `count [option]`, where the option asks for values.
    pub(super) fn parse_with(option: &[u8], mut args: Args) -> Result<Self, CommandError> {
        let picks = Self::parse(&mut args)?;
        match args.next() {
            None => Ok(picks),
            Some(word) if args.len() > 0 || !word.eq_ignore_ascii_case(option) => {
                Err(CommandError::Syntax)
            }
            Some(_) if picks.count > i64::MAX as usize / 2 => Err(CommandError::ValueOutOfRange),
            Some(_) => Ok(Self { has_values: true, ..picks }),
        }
    }

    /// How many picks a collection of `len` elements gives, which is also their cost.
    pub(super) fn count(self, len: usize) -> usize {
        if self.may_repeat && len > 0 { self.count } else { self.count.min(len) }
    }

    /// Replies with the picks. `write` adds an element, and its value if [`Picks::has_values`].
    pub(super) fn answer<T: Copy, N: Hash + Eq>(
        self,
        from: Population<impl Iterator<Item = T>, impl FnMut() -> T, impl Fn(T) -> N>,
        reply: &mut Reply,
        mut write: impl FnMut(T, &mut Reply),
    ) -> Outcome {
        let count = self.count(from.len);
        if count > MAX_REPLY_BYTES / b"$0\r\n\r\n".len() {
            return Err(CommandError::ReplyTooLarge);
        }
        let is_nested = self.has_values && reply.protocol() == Protocol::Resp3;
        reply.array(if self.has_values && !is_nested { 2 * count } else { count });
        self.draw(from, |element| {
            if is_nested {
                reply.array(2);
            }
            write(element, reply);
            Ok(reply.check_bound()?)
        })
    }

    /// Picks uniformly. Asking for every element gives them in their own order.
    pub(super) fn draw<T: Copy, N: Hash + Eq>(
        self,
        from: Population<impl Iterator<Item = T>, impl FnMut() -> T, impl Fn(T) -> N>,
        mut take: impl FnMut(T) -> Outcome,
    ) -> Outcome {
        let Population { len, mut all, random, name } = from;
        let count = self.count(len);
        if count == len && !self.may_repeat {
            return all.try_for_each(take);
        }
        if count <= 1 || (len > SMALL_LEN && count <= len / SPARSENESS) {
            let mut seen = HashSet::new();
            let is_allowed = |&element: &T| self.may_repeat || seen.insert(name(element));
            return std::iter::repeat_with(random)
                .filter(is_allowed)
                .take(count)
                .try_for_each(take);
        }
        let mut all: Vec<T> = all.collect();
        (0..count).try_for_each(|_| {
            let index = fastrand::usize(..all.len());
            take(if self.may_repeat { all[index] } else { all.swap_remove(index) })
        })
    }
}

/// What is picked from.
pub(super) struct Population<All, Random, Name> {
    pub(super) len: usize,
    /// Every element.
    pub(super) all: All,
    /// Picks one uniformly. It is never called on an empty collection.
    pub(super) random: Random,
    /// What tells an element from the others.
    pub(super) name: Name,
}
