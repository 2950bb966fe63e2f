//! Turns a large collection back into edits, a run at a time, so that another group can make it.

use std::io;

use crate::array::{self, Array};
use crate::hash::{Hash, HashEdit};
use crate::list::{self, End, List};
use crate::set::{Set, SetEdit};
use crate::sorted_set::{self, SortedSet};
use crate::{Collection, Ref};

/// How many elements make a run, unless some are long.
const RUN_ELEMENTS: usize = 128;

pub(crate) trait Export: Collection {
    /// Emits a bounded run of the edits that make this collection from nothing. Gives the cursor
    /// of the next run, if there is one. The first is at 0. It may block on a disk.
    fn export(&self, cursor: u64, emit: &mut dyn FnMut(Self::Edit<'_>)) -> io::Result<Option<u64>>;

    fn run_length(&self) -> usize {
        if self.has_long_elements() { 1 } else { RUN_ELEMENTS }
    }
}

impl Export for Hash {
    fn export(&self, cursor: u64, emit: &mut dyn FnMut(HashEdit<'_>)) -> io::Result<Option<u64>> {
        let next = Ref::Large(self).scan(cursor, self.run_length(), |field| {
            let value = &field.value().contiguous();
            emit(HashEdit::Put { name: &field.name, value, deadline: field.deadline });
        });
        Ok((next != 0).then_some(next))
    }
}

impl Export for Set {
    fn export(&self, cursor: u64, emit: &mut dyn FnMut(SetEdit<'_>)) -> io::Result<Option<u64>> {
        let next = Ref::Large(self).scan(cursor, self.run_length(), |it| emit(SetEdit::Insert(it)));
        Ok((next != 0).then_some(next))
    }
}

impl Export for SortedSet {
    fn export(&self, cursor: u64, emit: &mut dyn FnMut(Self::Edit<'_>)) -> io::Result<Option<u64>> {
        let (set, start) = (Ref::Large(self), cursor as usize);
        let end = set.len().min(start + self.run_length());
        for entry in set.range(start..end, false) {
            emit(sorted_set::Edit::Put { member: &entry.member.text(), score: entry.score });
        }
        Ok((end < set.len()).then_some(end as u64))
    }
}

impl Export for List {
    fn export(&self, cursor: u64, emit: &mut dyn FnMut(Self::Edit<'_>)) -> io::Result<Option<u64>> {
        let (list, start, mut buffer) = (Ref::Large(self), cursor as usize, Vec::new());
        let end = list.len().min(start + self.run_length());
        for item in list.range(start..end) {
            emit(list::Edit::Push(End::Back, item.text(&mut buffer)));
        }
        Ok((end < list.len()).then_some(end as u64))
    }
}

impl Export for Array {
    fn export(&self, cursor: u64, emit: &mut dyn FnMut(Self::Edit<'_>)) -> io::Result<Option<u64>> {
        let (array, mut buffer) = (Ref::Large(self), Vec::new());
        let mut values = array.scan(cursor..array::INDEXES.end, End::Front);
        for (index, item) in values.by_ref().take(self.run_length()) {
            emit(array::Edit::Set(index, item.text(&mut buffer)));
        }
        let next = values.next().map(|(index, _)| index);
        if next.is_none() {
            emit(array::Edit::Seek(array.cursor()));
        }
        Ok(next)
    }
}
