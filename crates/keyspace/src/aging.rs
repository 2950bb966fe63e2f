//! What the sweep does for a stream: it moves dead letters, and removes what is too old.
//!
//! A dead letter is added to its stream and acknowledged in its group in one batch. One that cannot
//! move, because its key holds another type or its block is not in memory, stays pending.

use quorate_types::stream::{Access, Entry, Fields, Id, Stream, Unreadable};
use quorate_types::{Cold, Editor, Ref};

use crate::{Keyspace, Slot, View};

/// The work of one step, in the sweep's units.
const STEP_UNITS: usize = 2048;
const LETTER_UNITS: usize = 16;
const BYTES_IN_UNIT: usize = 256;

struct Letter {
    id: Id,
    /// None for an entry that was deleted meanwhile.
    fields: Option<Fields>,
}

impl Keyspace {
    /// The blocks that the sweep has missed since the last call. It tries again soon.
    pub fn take_wanted_blocks(&mut self) -> Option<Cold> {
        self.sweep.wanted.take()
    }
}

impl View<'_> {
    /// Gives the units of work that it took.
    pub(crate) fn age_stream(&mut self, key: &[u8]) -> usize {
        let (now, mut units, mut has_moved) = (self.now(), 0, false);
        for (group, target) in self.groups_with_dead_letters(key) {
            while units < STEP_UNITS
                && let Some(id) = self.next_id(key, &target)
                && let Some(Letter { id: origin, fields }) = self.next_letter(key, &group)
            {
                units += LETTER_UNITS + fields.as_ref().map_or(0, Fields::byte_len) / BYTES_IN_UNIT;
                if let Some(fields) = fields {
                    self.edit_stream(&target, "xadd", |stream| stream.add(id, &fields));
                }
                self.edit_stream(key, "xdeadletter", |stream| stream.acknowledge(&group, [origin]));
                has_moved = true;
            }
        }
        let cold = self.edit_stream(key, "", |stream| stream.age(now, has_moved));
        cold.into_iter().for_each(|cold| self.want(cold));
        units + LETTER_UNITS
    }

    /// Each with the key that they go to.
    fn groups_with_dead_letters(&mut self, key: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
        let now = self.now();
        let Ok(Some(Ref::Large(stream))) = self.read::<Stream>(key) else { return Vec::new() };
        let due = stream.groups().filter(|(_, it)| it.dead_letters().take(1).any(|it| it.0 <= now));
        due.filter_map(|(name, it)| Some((name.into(), it.policy()?.dead_letter?.into()))).collect()
    }

    /// The id of the next dead letter in `target`, if that can take one.
    fn next_id(&mut self, source: &[u8], target: &[u8]) -> Option<Id> {
        let now = self.now();
        if target == source || Slot::of(target) != self.slot() {
            return None;
        }
        self.read::<Stream>(target).ok()?.unwrap_or_default().head().last_id.next_at(now)
    }

    fn next_letter(&mut self, key: &[u8], name: &[u8]) -> Option<Letter> {
        let now = self.now();
        let (stream, group) = self.read::<Stream>(key).ok()??.with_group(name)?;
        let (_, pending) = group.dead_letters().next().filter(|&(due, _)| due <= now)?;
        let write = |entry: Entry| {
            let mut fields = entry.to_fields();
            let origin = [
                ("origin-stream", key),
                ("origin-group", name),
                ("origin-id", &pending.id.to_text()),
                ("deliveries", &pending.deliveries.to_string().into_bytes()),
            ];
            for (name, value) in origin {
                fields.push(name.as_bytes());
                fields.push(value);
            }
            Ok(fields)
        };
        match stream.entries.find(pending.id, Access::Warm, write) {
            Ok(fields) => return Some(Letter { id: pending.id, fields }),
            Err(Unreadable::Cold(cold)) => self.want(cold),
            Err(Unreadable::Damaged) => {}
        }
        None
    }

    fn want(&mut self, cold: Cold) {
        /// Nobody may be there to take them.
        const MAX_WANTED_BLOCKS: usize = 64;
        let wanted = &mut self.keyspace.sweep.wanted.get_or_insert(Cold(Vec::new())).0;
        wanted.extend(cold.0);
        wanted.truncate(MAX_WANTED_BLOCKS);
    }

    fn edit_stream<T>(
        &mut self,
        key: &[u8],
        event: &'static str,
        edit: impl FnOnce(&mut Editor<Stream>) -> T,
    ) -> T {
        self.edit(key, event, edit).expect("the key was seen to hold a stream, or nothing")
    }
}
