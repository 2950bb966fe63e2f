//! Makes a whole collection apart from any key, for a command that may still fail while it does.

use quorate_types::table::{Key, NewValue, Spill};
use quorate_types::{Collection, Editor, Value};

use crate::record::Effect;
use crate::{EventClass, UnixMillis, ValueRef, View};

/// A collection that is not stored yet, with the edits that make it.
pub struct Assembled {
    value: Value,
    edits: Vec<u8>,
}

impl Assembled {
    pub fn value(&self) -> ValueRef<'_> {
        self.value.view()
    }
}

impl View<'_> {
    /// Changes nothing in the view.
    pub fn assemble<C: Collection, E>(
        &self,
        fill: impl FnOnce(&mut Editor<C>) -> Result<(), E>,
    ) -> Result<Assembled, E> {
        let mut value = Value::Packed(C::KIND, Vec::new());
        let mut draft = self.keyspace.draft();
        fill(&mut Editor::new(&mut value, &mut draft))?;
        Ok(Assembled { value, edits: draft.edits })
    }

    /// Creates `key`, after deleting whatever it held.
    ///
    /// # Panics
    ///
    /// If the collection is empty.
    pub fn install(&mut self, key: &[u8], assembled: Assembled, deadline: Option<UnixMillis>) {
        let Assembled { value, edits } = assembled;
        assert!(!value.view().is_empty_collection(), "an empty collection is no value");
        self.delete(key);
        let (slot, name, key) = (self.slot(), key, Key::in_root(key));
        self.journal.append(slot, &Effect::Edit { key, kind: value.view().kind(), edits: &edits });
        match value {
            Value::Packed(kind, packed) => {
                self.keyspace.put(slot, key, NewValue::Flat(kind, &packed), None);
            }
            large => {
                self.keyspace.changed_part_bytes += large.view().memory_bytes() as u64;
                self.keyspace.put(slot, key, NewValue::Spilled(Spill::new(key, large)), None);
            }
        }
        self.set_deadline(name, deadline);
        self.notify(EventClass::New, "new", name);
    }
}
