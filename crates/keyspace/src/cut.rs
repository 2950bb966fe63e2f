//! Takes a snapshot. Its root lists the slots, each with its tenure and its table's chunks.

use std::sync::Arc;

use quorate_types::format::{self, VERSION};
use quorate_types::{ChangedChunk, Saver, Sealed};

use crate::{Keyspace, Slot, Tenure};

/// A keyspace at one instant. Later writes do not show in it.
pub struct Cut {
    /// The owned slots and the chunks of each slot, for [`Keyspace::restore`].
    pub root: Vec<u8>,
    /// The id of every chunk and piece that the snapshot needs, once each, ascending.
    pub chunks: Vec<u64>,
    /// Those of them that have to be written, ascending.
    pub changed: Vec<(u64, ChangedChunk)>,
    /// The sealed blocks among those.
    pub blocks: Vec<Arc<Sealed>>,
    /// The first id that this cut did not use.
    pub next_id: u64,
}

impl Keyspace {
    /// Takes a snapshot, in time proportional to the number of chunks and pieces.
    ///
    /// Whatever has an id in `1..stored_below` counts as stored, and keeps it. Everything else gets
    /// a fresh id from `first_id` up, which must be above every id that this keyspace has given or
    /// restored. Once a cut is stored, its `next_id` is the next `stored_below`. A cut that is
    /// never stored needs no undoing.
    pub fn cut(&mut self, stored_below: u64, first_id: u64) -> Cut {
        let (mut saver, mut root) = (Saver::new(stored_below, first_id), Vec::new());
        let slots: Vec<Slot> = Slot::all()
            .filter(|&slot| self.tenure(slot) != Tenure::default() || self.table(slot).is_some())
            .collect();
        format::write(&mut root, (VERSION, self.settled_version(), slots.len() as u16));
        for slot in slots {
            format::write(&mut root, (u16::from(slot), self.tenure(slot)));
            let holder = self.holder(slot);
            match holder.table(slot) {
                Some(table) => saver.table(table, &mut root),
                None => format::write(&mut root, 0u32),
            }
            holder.edit_table(slot, |table| table.forget_changes());
            holder.changed_part_bytes = 0;
        }
        self.changed_part_bytes = 0;
        let Saver { needed: mut chunks, changed, blocks, next_id, .. } = saver;
        // Most ids come in ascending runs, which this sort merges.
        chunks.sort();
        chunks.dedup();
        Cut { root, chunks, changed, blocks, next_id }
    }
}
