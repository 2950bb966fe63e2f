//! What a leader's commands leave behind: records for the log, and notices for listeners.

use quorate_types::format::Reader;

use crate::record::{self, Effect};
use crate::{Event, EventClass, EventClasses, Notice, Slot, SlotSet};

/// The changes made since the caller last emptied it.
#[derive(Debug, Default)]
pub struct Journal {
    /// The records, for [`Keyspace::replay`](crate::Keyspace::replay). Empty means no change.
    pub batch: Vec<u8>,
    /// The slot of each record, in order.
    pub touched: Vec<Slot>,
    /// Nobody may hear of these until the batch has committed.
    pub notices: Vec<Notice>,
    /// Events of other classes are left out of `notices`.
    pub wanted: EventClasses,
}

/// What one record has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    Key(Slot, &'a [u8]),
    Flush(Slot),
}

impl Journal {
    /// The changes of the records from `offset` on, which is a past length of the batch.
    pub fn changes_since(&self, offset: usize) -> impl Iterator<Item = Change<'_>> {
        let changes = self.records_since(offset).flat_map(|(slot, effect)| {
            let keys = match effect {
                Effect::Flush => return [Some(Change::Flush(slot)), None],
                Effect::Rename { from, to } => [Some(from), Some(to)],
                Effect::Copy { to, .. } => [Some(to), None],
                _ => [effect.key(), None],
            };
            keys.map(|key| Some(Change::Key(slot, key?.name)))
        });
        changes.flatten()
    }

    /// Appends those records from `offset` on that change the keys of `slots`.
    pub fn copy_records(&self, offset: usize, slots: &SlotSet, out: &mut Vec<u8>) {
        for (slot, effect) in self.records_since(offset) {
            if slots.contains(slot) && effect.is_about_keys() {
                record::write(out, slot, &effect);
            }
        }
    }

    fn records_since(&self, offset: usize) -> impl Iterator<Item = (Slot, Effect<'_>)> {
        let mut records = Reader::new(&self.batch[offset..]);
        std::iter::from_fn(move || {
            (!records.is_empty()).then(|| record::read(&mut records).expect("it wrote them itself"))
        })
    }

    #[inline]
    pub(crate) fn append(&mut self, slot: Slot, effect: &Effect<'_>) {
        record::write(&mut self.batch, slot, effect);
        self.touched.push(slot);
    }

    #[inline]
    pub(crate) fn notify(&mut self, class: EventClass, name: &'static str, key: &[u8]) {
        if self.wanted.contains(class) {
            self.notices.push(Notice::Event(Event { class, name, key: key.into(), parts: vec![] }));
        }
    }
}
