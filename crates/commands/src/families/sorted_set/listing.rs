//! Where a command's entries go: into its reply, or into another key.

use quorate_resp::Protocol;
use quorate_types::element::Elements;
use quorate_types::sorted_set::{Entry, SortedSet, fits_packed};

use crate::double;
use crate::families::prelude::*;

/// How a list shows each entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shown {
    Member,
    /// As two elements of the list.
    Flat,
    /// As a list of two.
    Nested,
}

impl Shown {
    /// The usual form for the reply's protocol.
    pub fn new(has_scores: bool, reply: &Reply) -> Self {
        match reply.protocol() {
            _ if !has_scores => Self::Member,
            Protocol::Resp2 => Self::Flat,
            Protocol::Resp3 => Self::Nested,
        }
    }

    /// Replies with a list of `len` entries.
    pub fn list<'a>(
        self,
        len: usize,
        entries: impl IntoIterator<Item = Entry<'a>>,
        reply: &mut Reply,
    ) -> Outcome {
        reply.array(if self == Self::Flat { 2 * len } else { len });
        entries.into_iter().for_each(|entry| self.write(entry, reply));
        Ok(reply.check_bound()?)
    }

    #[inline]
    pub fn write(self, entry: Entry, reply: &mut Reply) {
        if self == Self::Nested {
            reply.array(2);
        }
        reply.bulk(&*entry.member.text());
        if self != Self::Member {
            double::reply(entry.score, reply);
        }
    }
}

/// Entries with distinct members, which no longer borrow from any key.
#[derive(Default)]
pub(in crate::families) struct Copied {
    members: Vec<u8>,
    scores: Vec<f64>,
}

impl<'a> FromIterator<Entry<'a>> for Copied {
    fn from_iter<I: IntoIterator<Item = Entry<'a>>>(entries: I) -> Self {
        let mut copied = Self::default();
        for entry in entries {
            entry.member.write(&mut copied.members);
            copied.scores.push(entry.score);
        }
        copied
    }
}

impl Copied {
    /// Replaces whatever `key` holds with the entries, and replies with their number.
    pub fn store(self, view: &mut View, key: &[u8], event: &'static str, reply: &mut Reply) {
        let (members, len) = (Elements(&self.members), self.scores.len());
        // Redis's small form stores -0 as 0.
        let is_small = { members }.all(|member| fits_packed(len, member));
        view.store::<SortedSet, _>(key, event, |set| {
            for (member, &score) in members.zip(&self.scores) {
                set.update(&member.text(), |_| Some(if is_small { score + 0.0 } else { score }));
            }
        });
        reply.count(len);
    }
}
