//! The two ends of a range of a sorted set, and the ranks that they enclose.

use std::cmp::Ordering;
use std::ops::Range;

use quorate_types::element::Element;

use super::Members;
use crate::args::integer;
use crate::error::SortedSetError;
use crate::{CommandError, double};

/// What the ends of a range are given in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum By {
    Rank,
    Score,
    Member,
}

pub(super) enum Bounds<'a> {
    /// Both are included, and negative ones count from the end.
    Ranks(i64, i64),
    Scores(End<f64>, End<f64>),
    Members(End<Word<'a>>, End<Word<'a>>),
}

#[derive(Clone, Copy)]
pub(super) struct End<T> {
    value: T,
    is_included: bool,
}

/// A member, or something below or above them all.
#[derive(Clone, Copy)]
pub(super) enum Word<'a> {
    Least,
    Member(Element<'a>),
    Greatest,
}

impl<'a> Bounds<'a> {
    pub fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Result<Self, CommandError> {
        Ok(match by {
            By::Rank => Self::Ranks(integer(min, "value")?, integer(max, "value")?),
            By::Score => Self::Scores(End::score(min)?, End::score(max)?),
            By::Member => Self::Members(End::word(min)?, End::word(max)?),
        })
    }

    /// The ranks of the entries within the bounds.
    pub fn ranks(&self, set: Members) -> Range<usize> {
        let (start, end) = match *self {
            Self::Ranks(first, last) => {
                let len = set.len() as i64;
                let absolute = |rank: i64| if rank < 0 { rank + len } else { rank };
                let end = absolute(last).saturating_add(1);
                (absolute(first).clamp(0, len) as usize, end.clamp(0, len) as usize)
            }
            Self::Scores(min, max) => {
                (min.count_below(set, !min.is_included), max.count_below(set, max.is_included))
            }
            Self::Members(min, max) => {
                (min.count_below(set, !min.is_included), max.count_below(set, max.is_included))
            }
        };
        start..end.max(start)
    }
}

impl End<f64> {
    fn score(text: &[u8]) -> Result<Self, SortedSetError> {
        let excluded = text.strip_prefix(b"(");
        let value = double::parse_loosely(excluded.unwrap_or(text));
        Ok(Self {
            value: value.ok_or(SortedSetError::BadScoreBound)?,
            is_included: excluded.is_none(),
        })
    }

    fn count_below(self, set: Members, or_equal: bool) -> usize {
        set.count_by_score(|score| score < self.value || (or_equal && score == self.value))
    }
}

impl<'a> End<Word<'a>> {
    fn word(text: &'a [u8]) -> Result<Self, SortedSetError> {
        let value = match text {
            [b'-'] | [b'-', 0, ..] => Word::Least,
            [b'+'] | [b'+', 0, ..] => Word::Greatest,
            [b'(' | b'[', member @ ..] => Word::Member(Element::new(member)),
            _ => return Err(SortedSetError::BadMemberBound),
        };
        Ok(Self { value, is_included: text[0] == b'[' })
    }

    fn count_below(self, set: Members, or_equal: bool) -> usize {
        match self.value {
            Word::Least => 0,
            Word::Greatest => set.len(),
            Word::Member(bound) => set.count_by_member(|member| match member.cmp(&bound) {
                Ordering::Equal => or_equal,
                order => order.is_lt(),
            }),
        }
    }
}
