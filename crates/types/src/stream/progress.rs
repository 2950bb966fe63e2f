//! How far a group has read, counted in entries. Deletions can make that unknown, by Redis's rules.

use std::cmp::Ordering;

use bincode::{Decode, Encode};

use super::{Access, Head, Id, Stream, Unreadable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Progress {
    pub last_id: Id,
    /// How many of the entries ever added come up to there, if that is known.
    pub entries_read: Option<u64>,
}

impl Stream {
    /// The progress once the next entry, `id`, is read.
    #[inline]
    pub fn advance(&self, from: Progress, id: Id, first_id: Id) -> Progress {
        let entries_read = match from.entries_read {
            Some(read) if from.last_id >= first_id && !self.has_gap_from(from.last_id) => {
                Some(read.wrapping_add(1))
            }
            _ if self.head.entries_added > 0 => self.count_through(id, first_id),
            read => read,
        };
        Progress { last_id: id, entries_read }
    }

    /// How many entries are left to read, if that is known.
    pub fn lag(&self, progress: Progress, access: Access) -> Result<Option<u64>, Unreadable> {
        let Progress { last_id, entries_read } = progress;
        if self.head.entries_added == 0 || self.entries.is_empty() {
            return Ok(Some(0));
        }
        let first_id = self.entries.first_seen_from(last_id, access)?;
        if last_id.max(self.head.max_deleted_id) < first_id {
            return Ok(Some(self.entries.len()));
        }
        let read = entries_read.filter(|_| !self.has_gap_from(last_id));
        let read = read.or_else(|| self.count_through(last_id, first_id));
        Ok(read.map(|read| self.head.entries_added.wrapping_sub(read)))
    }

    #[inline]
    fn has_gap_from(&self, id: Id) -> bool {
        self.head.max_deleted_id != Id::ZERO && id <= self.head.max_deleted_id
    }

    /// How many entries were ever added up to `id`, in a stream that has some.
    fn count_through(&self, id: Id, first_id: Id) -> Option<u64> {
        let Head { last_id, max_deleted_id, entries_added, .. } = self.head;
        let trimmed = entries_added.wrapping_sub(self.entries.len());
        match id.cmp(&first_id) {
            _ if id != Id::ZERO && id < max_deleted_id => None,
            _ if id == last_id => Some(entries_added),
            _ if id > last_id || max_deleted_id >= first_id => None,
            Ordering::Less => Some(trimmed),
            Ordering::Equal => Some(trimmed.wrapping_add(1)),
            Ordering::Greater => None,
        }
    }
}
