//! Changing a sorted set in either form.

use std::ops::Range;

use bincode::{BorrowDecode, Encode};

use super::packed::{self, Run, fits_packed};
use super::{Entry, SortedSet};
use crate::editor::Form;
use crate::element::{Element, Elements};
use crate::format::{FormatError, ensure};
use crate::{Editor, MAX_STRING_BYTES};

/// A longer range is logged member by member: a follower judges by a batch's size whether its
/// replay needs a thread of its own.
const MAX_LOGGED_RANKS: usize = 32;

/// One logged change of a sorted set.
#[derive(Encode, BorrowDecode)]
pub enum Edit<'a> {
    Put { member: &'a [u8], score: f64 },
    Remove { member: &'a [u8] },
    RemoveRanks { start: usize, end: usize },
}

impl Editor<'_, SortedSet> {
    /// Tells `decide` the score of `member`, if it is there, and gives it the score that `decide`
    /// returns, if any. Returns whether that changed the set.
    ///
    /// # Panics
    ///
    /// If the new score is NaN.
    #[inline]
    pub fn update(&mut self, text: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) -> bool {
        let member = Element::new(text);
        let changed = |old: Option<f64>| {
            let score = decide(old).filter(|&score| Some(score) != old)?;
            assert!(!score.is_nan(), "a score is a number");
            Some(Entry { member, score })
        };
        let score = match self.form() {
            Form::Large(set) => {
                let (position, found) = set.find(member);
                let Some(entry) = changed(found.map(|(_, score)| score)) else { return false };
                if let Some((place, _)) = found {
                    set.remove(place, position);
                }
                set.insert(entry, position);
                entry.score
            }
            Form::Packed(bytes) => {
                let found = packed::find(bytes, member);
                let old = found.as_ref().ok().map(|(score, _)| *score);
                let Some(entry) = changed(old) else { return false };
                match found {
                    Ok((_, span)) => {
                        bytes.drain(span);
                        packed::insert(bytes, entry);
                    }
                    Err(len) if fits_packed(len + 1, member) => packed::insert(bytes, entry),
                    Err(_) => {
                        let bytes = std::mem::take(bytes);
                        let entries = Run(&bytes).chain([entry]);
                        self.promote(SortedSet::of(self.hasher().clone(), entries));
                    }
                }
                entry.score
            }
        };
        self.log(Edit::Put { member: text, score });
        true
    }

    /// Returns whether the member was there.
    #[inline]
    pub fn remove(&mut self, text: &[u8]) -> bool {
        let member = Element::new(text);
        match self.form() {
            Form::Large(set) => {
                let (position, Some((place, _))) = set.find(member) else { return false };
                set.remove(place, position);
            }
            Form::Packed(bytes) => {
                let Ok((_, span)) = packed::find(bytes, member) else { return false };
                bytes.drain(span);
            }
        }
        self.log(Edit::Remove { member: text });
        true
    }

    /// # Panics
    ///
    /// If one of `ranks` does not exist.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        match ranks.len() {
            0 => return,
            1..=MAX_LOGGED_RANKS => {
                self.log(Edit::RemoveRanks { start: ranks.start, end: ranks.end });
            }
            _ => {
                let mut members = Vec::new();
                self.get().range(ranks.clone(), false).for_each(|it| it.member.write(&mut members));
                Elements(&members).for_each(|it| self.log(Edit::Remove { member: &it.text() }));
            }
        }
        match self.form() {
            Form::Large(set) => set.remove_ranks(ranks),
            Form::Packed(bytes) => packed::remove_ranks(bytes, ranks),
        }
    }

    #[inline]
    pub(super) fn replay(&mut self, edit: Edit) -> Result<(), FormatError> {
        match edit {
            Edit::Put { member, score } => {
                ensure(!score.is_nan() && member.len() <= MAX_STRING_BYTES, "an entry is bad")?;
                self.update(member, |_| Some(score));
            }
            Edit::Remove { member } => ensure(self.remove(member), "a member is missing")?,
            Edit::RemoveRanks { start, end } => {
                ensure(start < end && end <= self.get().len(), "a rank is missing")?;
                self.remove_ranks(start..end);
            }
        }
        Ok(())
    }
}
