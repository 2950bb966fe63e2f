//! The changes of a stream. A leader works them out first, and then applies them as replay does.

use bincode::{BorrowDecode, Encode};

use super::block::{Block, Content, Span};
use super::run::count_pairs;
use super::{
    Fields, Group, Head, Id, NAME_OVERHEAD_BYTES, Policy, Presence, Producers, Progress, Spot,
    Stream,
};
use crate::editor::Form;
use crate::format::{self, FormatError, Reader, ensure};
use crate::{Editor, Piece, Ref, Sealed, UnixMillis};

const MISFIT: FormatError = FormatError::Invalid("an edit does not fit its stream");

#[derive(Clone, Copy, Encode, BorrowDecode)]
pub enum Edit<'a> {
    /// It also creates a stream. A new window forgets all that producers have added.
    Head(Head),
    Add(Id, &'a [u8]),
    /// Removes that many of the first entries.
    Trim(u64),
    Delete(Spot),
    /// Creates the group if it is missing.
    Progress {
        group: &'a [u8],
        progress: Progress,
    },
    Policy {
        group: &'a [u8],
        policy: Option<Policy<&'a [u8]>>,
    },
    DestroyGroup(&'a [u8]),
    /// Creates the consumer if it is missing.
    Presence {
        group: &'a [u8],
        consumer: &'a [u8],
        presence: Presence,
    },
    DeleteConsumer {
        group: &'a [u8],
        consumer: &'a [u8],
    },
    /// Makes the entries of [`Deliveries`] pending, with serial numbers from `serial` on.
    Deliver {
        group: &'a [u8],
        consumer: Option<&'a [u8]>,
        at: UnixMillis,
        serial: u64,
        entries: &'a [u8],
    },
    Acknowledge {
        group: &'a [u8],
        ids: &'a [u8],
    },
    Remember {
        producer: &'a [u8],
        tag: &'a [u8],
        id: Id,
    },
    Forget {
        producer: &'a [u8],
        through_ms: u64,
    },
    /// A whole block, after the others. One without a directory of its own is sealed.
    Block {
        span: Span,
        marks: &'a [u8],
        directory: Option<&'a [u8]>,
        bytes: &'a [u8],
    },
}

/// Entries to make pending, each with its count of deliveries.
#[derive(Default)]
pub struct Deliveries(pub(super) Vec<u8>);

impl Deliveries {
    #[inline]
    pub fn push(&mut self, id: Id, deliveries: u64) {
        format::write(&mut self.0, (id, deliveries));
    }

    pub fn one(id: Id, deliveries: u64) -> Self {
        let mut one = Self::default();
        one.push(id, deliveries);
        one
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Editor<'_, Stream> {
    /// # Panics
    ///
    /// If the edit does not fit the stream.
    #[inline]
    pub fn apply(&mut self, edit: Edit) {
        self.try_apply(edit).expect("a leader makes only edits that fit");
    }

    /// `id` is above the last, and `fields` are one or more pairs.
    #[inline]
    pub fn add(&mut self, id: Id, fields: &Fields) {
        self.apply(Edit::Add(id, &fields.0));
    }

    /// Gives whether the entry was still there.
    pub fn delete(&mut self, spot: Spot) -> bool {
        let is_there = self.get().open().entries.holds(spot);
        if is_there {
            self.apply(Edit::Delete(spot));
        }
        is_there
    }

    /// Makes entries pending for a consumer that exists or, without one, releases them.
    #[inline]
    pub fn deliver(&mut self, group: &[u8], to: Option<(&[u8], UnixMillis)>, all: &Deliveries) {
        if !all.is_empty() {
            let serial = self.get().with_group(group).map_or(0, |(_, group)| group.next_serial);
            let (consumer, at) = (to.map(|to| to.0), to.map_or(UnixMillis(0), |to| to.1));
            self.apply(Edit::Deliver { group, consumer, at, serial, entries: &all.0 });
        }
    }

    /// Gives how many of `ids` were pending in the group, if it exists.
    #[inline]
    pub fn acknowledge(&mut self, group: &[u8], ids: impl IntoIterator<Item = Id>) -> usize {
        let (mut logged, mut count) = (Vec::new(), 0);
        if let Form::Large(stream) = self.form() {
            _ = stream.change_group(group, |group| {
                let acknowledged = ids.into_iter().filter(|&id| group.acknowledge(id));
                count = acknowledged.map(|id| format::write(&mut logged, id)).count();
                Ok(())
            });
        }
        if count > 0 {
            self.log(Edit::Acknowledge { group, ids: &logged });
        }
        count
    }

    /// Removes `id` from the pending entries of every group.
    pub fn acknowledge_everywhere(&mut self, id: Id) {
        let Ref::Large(stream) = self.get() else { return };
        let holders = stream.groups().filter(|(_, group)| group.pending(id).is_some());
        for name in holders.map(|(name, _)| name.to_vec()).collect::<Vec<_>>() {
            self.acknowledge(&name, [id]);
        }
    }

    #[inline]
    pub(super) fn try_apply(&mut self, edit: Edit) -> Result<(), FormatError> {
        match self.form() {
            Form::Large(stream) => {
                let sealed_bytes = stream.entries.sealed_bytes();
                stream.apply(edit)?;
                if stream.entries.sealed_bytes() > sealed_bytes {
                    self.shelve_newest();
                }
            }
            Form::Packed(packed) => {
                let mut stream = Stream::unpack(packed)?;
                stream.apply(edit)?;
                if !stream.pack(packed) {
                    stream.due = stream.find_due();
                    self.promote(stream);
                    self.shelve_newest();
                }
            }
        }
        self.log(edit);
        Ok(())
    }

    /// Counts the blocks that an edit has sealed: the one that was open, and the one that it added.
    #[cold]
    fn shelve_newest(&self) {
        if let (Ref::Large(stream), Some(shelf)) = (self.get(), self.shelf()) {
            let newest = stream.entries.blocks.iter().rev().take(2);
            newest.filter_map(Block::sealed).for_each(|block| shelf.add(block));
        }
    }
}

impl Stream {
    #[inline]
    fn apply(&mut self, edit: Edit) -> Result<(), FormatError> {
        match edit {
            Edit::Head(head) if head.last_id >= self.entries.ceiling() => self.set_head(head),
            Edit::Add(id, fields) if id > self.head.last_id => {
                self.entries.push(id, (count_pairs(fields).ok_or(MISFIT)?, fields));
                self.head.last_id = id;
                self.head.entries_added = self.head.entries_added.wrapping_add(1);
                if self.entries.len() == 1 {
                    self.note_due(self.entries_due());
                }
            }
            Edit::Trim(count) if count <= self.entries.len() => self.entries.trim(count),
            Edit::Delete(spot) if self.entries.holds(spot) => self.entries.delete(spot),
            Edit::Remember { producer, tag, id } => {
                self.producers.remember(producer, tag, id, self.head.window_entries as usize);
                self.note_due(self.producers_due());
            }
            Edit::Forget { producer, through_ms } => self.producers.forget(producer, through_ms),
            Edit::Block { span, marks, directory, bytes } => {
                let content = match directory.map(Vec::from) {
                    Some(directory) => Content::Open { directory, body: Piece::new(bytes.into()) },
                    None => Content::Sealed(Sealed::new(bytes.into())),
                };
                let block = Block { span, marks: marks.into(), content };
                block.check().and(ensure(span.last <= self.head.last_id, "a block is too new"))?;
                self.entries.push_block(block)?;
                self.note_due(self.entries_due());
            }
            _ => self.apply_to_group(edit)?,
        }
        Ok(())
    }

    #[inline]
    fn apply_to_group(&mut self, edit: Edit) -> Result<(), FormatError> {
        match edit {
            Edit::Progress { group, progress } => match self.groups.get_mut(group) {
                Some(group) => group.progress = progress,
                None => {
                    let mut new = Group::default();
                    new.progress = progress;
                    self.insert_group(group, new);
                }
            },
            Edit::DestroyGroup(name) => {
                self.group_bytes -= group_cost(name, &*self.groups.remove(name).ok_or(MISFIT)?);
            }
            Edit::Policy { group, policy } => self.change_group(group, |group| {
                group.set_policy(policy);
                Ok(())
            })?,
            Edit::Presence { group, consumer, presence } => self.change_group(group, |group| {
                group.set_presence(consumer, presence);
                Ok(())
            })?,
            Edit::DeleteConsumer { group, consumer } => {
                self.change_group(group, |group| group.delete_consumer(consumer).ok_or(MISFIT))?
            }
            Edit::Deliver { group, consumer, at, mut serial, entries } => {
                self.change_group(group, |group| {
                    let owner = group.number_of(consumer).ok_or(MISFIT)?;
                    group.next_serial = group.next_serial.max(serial);
                    each(entries, |(id, deliveries)| {
                        group.put(id, owner, at, deliveries, serial);
                        serial = serial.saturating_add(1);
                    })
                })?
            }
            Edit::Acknowledge { group, ids } => {
                self.change_group(group, |group| each(ids, |id| _ = group.acknowledge(id)))?
            }
            _ => return Err(MISFIT),
        }
        Ok(())
    }

    fn set_head(&mut self, head: Head) {
        let old = std::mem::replace(&mut self.head, head);
        if (old.window_seconds, old.window_entries) != (head.window_seconds, head.window_entries) {
            self.producers = Producers::default();
        }
        if old.max_age_ms != head.max_age_ms {
            self.note_due(self.entries_due());
        }
    }

    pub(super) fn insert_group(&mut self, name: &[u8], group: Group) {
        self.group_bytes += group_cost(name, &group);
        self.groups.insert(name.into(), Box::new(group));
    }

    /// Keeps the stream's size and due time true.
    #[inline]
    fn change_group(
        &mut self,
        name: &[u8],
        change: impl FnOnce(&mut Group) -> Result<(), FormatError>,
    ) -> Result<(), FormatError> {
        let group = self.groups.get_mut(name).ok_or(MISFIT)?;
        self.group_bytes -= group.memory_bytes();
        let result = change(group);
        self.group_bytes += group.memory_bytes();
        let due = group.due();
        self.note_due(due);
        result
    }
}

fn group_cost(name: &[u8], group: &Group) -> usize {
    name.len() + NAME_OVERHEAD_BYTES + group.memory_bytes()
}

#[inline]
fn each<'a, T: BorrowDecode<'a, ()>>(
    bytes: &'a [u8],
    mut visit: impl FnMut(T),
) -> Result<(), FormatError> {
    let mut items = Reader::new(bytes);
    while !items.is_empty() {
        visit(items.read()?);
    }
    Ok(())
}
