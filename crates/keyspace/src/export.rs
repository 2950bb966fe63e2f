//! Some slots as they were at one instant, as the records that make them from nothing.

use std::io;

use quorate_types::table::{Entry, OwnedKey, Table};
use quorate_types::{PIECE_BYTES, StringRef};

use crate::record::{self, Effect};
use crate::{Keyspace, Kind, Slot, SlotSet, ValueRef};

/// Later changes to the keyspace do not show in it.
pub struct Export {
    /// The last is the one under way.
    tables: Vec<(Slot, Table)>,
    next_chunk: usize,
    /// The keys of the chunks so far that take several records. The last is the one under way.
    large: Vec<OwnedKey>,
    cursor: u64,
}

impl Keyspace {
    /// Takes time in proportion to the slots' chunks.
    pub fn export(&self, slots: &SlotSet) -> Export {
        let tables = slots.iter().filter_map(|slot| Some((slot, self.table(slot)?.clone())));
        Export { tables: tables.collect(), next_chunk: 0, large: Vec::new(), cursor: 0 }
    }
}

impl Export {
    /// Gives the next records, of little more than `bytes` unless one element is. Gives none at the
    /// end. It may block on a disk.
    pub fn next(&mut self, bytes: usize) -> io::Result<Vec<u8>> {
        let mut out = Vec::with_capacity(bytes + bytes / 8);
        while out.len() < bytes
            && let Some((slot, table)) = self.tables.last()
        {
            if let Some(key) = self.large.last() {
                let (_, entry) = table.find(key.as_key()).expect("the table does not change");
                match write_part(*slot, entry, self.cursor, &mut out)? {
                    Some(cursor) => self.cursor = cursor,
                    None => (_, self.cursor) = (self.large.pop(), 0),
                }
            } else if let Some(entries) = table.chunk_entries(self.next_chunk) {
                let large = entries.filter(|entry| !write_whole(*slot, *entry, &mut out));
                self.large.extend(large.map(|entry| entry.key.into()));
                self.next_chunk += 1;
            } else {
                (_, self.next_chunk) = (self.tables.pop(), 0);
            }
        }
        Ok(out)
    }
}

/// Gives false for a value that takes several records.
fn write_whole(slot: Slot, Entry { key, value, deadline }: Entry, out: &mut Vec<u8>) -> bool {
    let effect = match (value.kind(), value.flat_bytes()) {
        (_, None) => return false,
        (Kind::String, Some(value)) => Effect::SetString { key, value, deadline },
        (kind, Some(packed)) => Effect::SetPacked { key, kind, packed, deadline },
    };
    record::write(out, slot, &effect);
    true
}

/// Gives the cursor of the next part, if there is one.
fn write_part(slot: Slot, entry: Entry, cursor: u64, out: &mut Vec<u8>) -> io::Result<Option<u64>> {
    let Entry { key, value, deadline } = entry;
    let next = if let ValueRef::String(string) = value {
        let (bytes, next) = piece_at(string, cursor as usize);
        // A gap of zeros stays a gap.
        if next.is_none() || bytes.iter().any(|&byte| byte != 0) {
            record::write(out, slot, &Effect::WriteRange { key, offset: cursor, bytes: &bytes });
        }
        next
    } else {
        let mut edits = Vec::new();
        let next = value.export(cursor, &mut edits)?;
        record::write(out, slot, &Effect::Edit { key, kind: value.kind(), edits: &edits });
        next
    };
    if next.is_none() && deadline.is_some() {
        record::write(out, slot, &Effect::SetDeadline { key, deadline });
    }
    Ok(next)
}

fn piece_at(string: StringRef, start: usize) -> (Vec<u8>, Option<u64>) {
    let end = string.len().min(start + PIECE_BYTES);
    (
        string.range(start..end).collect::<Vec<_>>().concat(),
        (end < string.len()).then_some(end as u64),
    )
}
