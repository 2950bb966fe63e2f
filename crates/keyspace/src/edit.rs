//! Hands a collection to its type's code, and stores what comes back.
//!
//! A leader's edits are logged as they are made, and replay makes them again through the same
//! function. A collection that is packed into a page is changed in a copy.

use quorate_types::table::{Key, NewValue, Spill};
use quorate_types::{Draft, Value};

use crate::apply::WRONG_TYPE;
use crate::record::Effect;
use crate::{Event, EventClass, FormatError, Journal, Keyspace, Kind, Notice, Slot, WrongType};

/// About what one edit of a large collection adds to the next snapshot.
const PART_BYTES: u64 = 2 << 10;
/// The most that the buffer of edits keeps for the next command.
const RETAINED_BYTES: usize = 64 << 10;

pub(crate) struct Scratch {
    draft: Draft,
    packed: Vec<u8>,
}

/// What became of a key in an edit.
#[derive(Clone, Copy)]
struct Edited {
    existed: bool,
    exists: bool,
}

impl Keyspace {
    /// Lets `edit` change a collection, and logs what it did. The events are `new`, then those that
    /// it announces or else `event` unless that is empty, then `del`.
    #[inline]
    pub(crate) fn edit_and_log<T>(
        &mut self,
        slot: Slot,
        (key, kind): (Key<'_>, Kind),
        event: &'static str,
        journal: &mut Journal,
        edit: impl FnOnce(&mut Value, &mut Draft) -> T,
    ) -> Result<T, WrongType> {
        let mut scratch = self.take_scratch(false);
        scratch.draft.announcements = (!journal.wanted.is_empty()).then(Vec::new);
        let result = self.edit(slot, key, kind, &mut scratch, edit);
        let draft = &mut scratch.draft;
        if let Ok((_, edited)) = result
            && draft.count > 0
        {
            journal.append(slot, &Effect::Edit { key, kind, edits: &draft.edits });
            if draft.announcements.is_some() {
                announce(key.name, kind, event, edited, draft, journal);
            }
        }
        draft.edits.clear();
        draft.edits.shrink_to(RETAINED_BYTES);
        self.scratch = Some(scratch);
        result.map(|(result, _)| result)
    }

    pub(crate) fn replay_edits(
        &mut self,
        slot: Slot,
        key: Key<'_>,
        kind: Kind,
        edits: &[u8],
    ) -> Result<(), FormatError> {
        if kind == Kind::String {
            return Err(WRONG_TYPE);
        }
        let mut scratch = self.take_scratch(true);
        let result =
            self.edit(slot, key, kind, &mut scratch, |value, draft| value.replay(draft, edits));
        self.scratch = Some(scratch);
        result.or(Err(WRONG_TYPE))?.0
    }

    #[inline]
    fn take_scratch(&mut self, is_replay: bool) -> Box<Scratch> {
        let kept = self.scratch.take();
        let mut scratch =
            kept.unwrap_or_else(|| Box::new(Scratch { draft: self.draft(), packed: Vec::new() }));
        let draft = &mut scratch.draft;
        (draft.count, draft.is_replay, draft.announcements) = (0, is_replay, None);
        scratch
    }

    #[inline]
    fn edit<T>(
        &mut self,
        slot: Slot,
        key: Key<'_>,
        kind: Kind,
        Scratch { draft, packed }: &mut Scratch,
        edit: impl FnOnce(&mut Value, &mut Draft) -> T,
    ) -> Result<(T, Edited), WrongType> {
        let found = self.find(slot, key);
        if found.is_some_and(|(_, entry)| entry.value.kind() != kind) {
            return Err(WrongType);
        }
        let (place, existed) = (found.map(|(place, _)| place), found.is_some());

        if let Some(place) = place.filter(|place| self.spill(slot, *place).is_some()) {
            let (mut result, mut exists, mut is_large) = (None, true, false);
            let edit = |value: &mut Value| {
                result = Some(edit(value, draft));
                exists = !value.view().is_empty_collection();
                is_large = matches!(value, Value::Large(_));
                draft.count > 0
            };
            let (place, earliest) = self
                .edit_table(slot, |table| (table.edit_spilled(place, edit), table.earliest()))
                .expect("the slot has a table");
            self.sweep.earliest = self.sweep.earliest.min(earliest);
            self.changed_part_bytes += u64::from(is_large) * draft.count as u64 * PART_BYTES;
            if !exists {
                self.remove(slot, place);
            }
            return Ok((result.expect("the edit ran"), Edited { existed, exists }));
        }

        let deadline = found.and_then(|(_, entry)| entry.deadline);
        packed.clear();
        packed.extend_from_slice(found.and_then(|(_, it)| it.value.flat_bytes()).unwrap_or(&[]));
        let mut value = Value::Packed(kind, std::mem::take(packed));
        let result = edit(&mut value, draft);
        let exists = !value.view().is_empty_collection();
        if let Value::Packed(_, bytes) = &mut value {
            *packed = std::mem::take(bytes);
        }
        match value {
            _ if draft.count == 0 => {}
            _ if !exists => place.into_iter().for_each(|place| self.remove(slot, place)),
            Value::Packed(..) => self.put(slot, key, NewValue::Flat(kind, packed), deadline),
            large => {
                self.changed_part_bytes += large.view().memory_bytes() as u64;
                self.put(slot, key, NewValue::Spilled(Spill::new(key, large)), deadline);
            }
        }
        Ok((result, Edited { existed, exists }))
    }
}

#[cold]
fn announce(
    key: &[u8],
    kind: Kind,
    event: &'static str,
    Edited { existed, exists }: Edited,
    draft: &mut Draft,
    journal: &mut Journal,
) {
    let (class, announcements) = (kind.into(), draft.announcements.take().unwrap_or_default());
    if !existed {
        journal.notify(EventClass::New, "new", key);
    }
    if announcements.is_empty() && !event.is_empty() {
        journal.notify(class, event, key);
    } else if journal.wanted.contains(class) {
        journal.notices.extend(announcements.into_iter().map(|said| {
            Notice::Event(Event { class, name: said.event, key: key.into(), parts: said.parts })
        }));
    }
    if !exists {
        journal.notify(EventClass::Generic, "del", key);
    }
}
