//! Taking a snapshot: references to what has changed, to be encoded later on another thread.
//!
//! Table chunks and the pieces of large values remember the id that they were last stored under.
//! A piece gets its id before any chunk that names it, so a chunk that keeps its id names only
//! pieces that keep theirs.

use std::sync::Arc;

use quorate_types::{Piece, ValueRef};

use crate::chunk::Chunk;
use crate::format::{self, HOLE_ID, RootChunk, RootSlot, StoredChunk, StoredValue, VERSION};
use crate::table::Table;
use crate::{Keyspace, Slot};

/// A keyspace at one instant. Later writes do not show in it.
pub struct Cut {
    /// The owned slots and the chunks of each slot, for [`Keyspace::restore`].
    pub root: Vec<u8>,
    /// The id of every chunk and piece that the snapshot needs, once each, ascending.
    pub chunks: Vec<u64>,
    /// Those of them that have to be written, ascending.
    pub changed: Vec<(u64, ChangedChunk)>,
    /// The first id that this cut did not use.
    pub next_id: u64,
}

/// A reference to a table chunk or a piece, as it was at the cut.
pub struct ChangedChunk(Changed);

enum Changed {
    /// With the ids of its pieces in order, since a later cut may give them others.
    Table(Chunk, Vec<u64>),
    Piece(Arc<Piece>),
}

impl Keyspace {
    /// Takes a snapshot, in time proportional to the number of chunks and pieces.
    ///
    /// Whatever has an id in `1..stored_below` counts as stored, and keeps it. Everything else gets
    /// a fresh id from `first_id` up, which must be above every id that this keyspace has given or
    /// restored. Once a cut is stored, its `next_id` is the next `stored_below`. A cut that is
    /// never stored needs no undoing.
    pub fn cut(&mut self, stored_below: u64, first_id: u64) -> Cut {
        assert!(first_id >= stored_below.max(1), "fresh ids must be above the stored ones");
        let mut cut =
            Cut { root: Vec::new(), chunks: Vec::new(), changed: Vec::new(), next_id: first_id };
        let is_stored = |id| (1..stored_below).contains(&id);

        let slots: Vec<Slot> = Slot::all()
            .filter(|&slot| self.owned.contains(slot) || self.table(slot).is_some())
            .collect();
        format::write(&mut cut.root, (VERSION, slots.len() as u16));
        for slot in slots {
            let owned = self.owned.contains(slot);
            let chunks = self.table(slot).map_or(0, Table::chunk_count) as u32;
            format::write(&mut cut.root, RootSlot { slot: slot.into(), owned, chunks });
            self.edit_table(slot, |table, _| {
                let has_pieces = table.totals().large_values > 0;
                table.store_chunks(|chunk| {
                    let piece_ids = match has_pieces {
                        true => cut.add_pieces(chunk, |id| is_stored(id) || id >= first_id),
                        false => Vec::new(),
                    };
                    let id = match chunk.stored_id {
                        id if is_stored(id) => id,
                        _ => cut.add_changed(Changed::Table(chunk.clone(), piece_ids)),
                    };
                    cut.chunks.push(id);
                    format::write(&mut cut.root, RootChunk { depth: chunk.prefix.depth, id });
                    id
                });
            });
        }
        self.changed_piece_bytes = 0;
        cut.chunks.sort_unstable();
        cut.chunks.dedup();
        cut
    }
}

impl Cut {
    fn add_changed(&mut self, changed: Changed) -> u64 {
        let id = self.next_id;
        self.next_id += 1;
        self.changed.push((id, ChangedChunk(changed)));
        id
    }

    /// Adds the pieces of the large values in `chunk`, and returns their ids in order.
    fn add_pieces(&mut self, chunk: &Chunk, keeps_id: impl Fn(u64) -> bool) -> Vec<u64> {
        let pieces = chunk.spills().flat_map(|spill| spill.value.pieces());
        let ids = pieces.map(|piece| {
            let Some(piece) = piece else { return HOLE_ID };
            if !keeps_id(piece.stored_id()) {
                piece.set_stored_id(self.add_changed(Changed::Piece(Arc::clone(piece))));
            }
            self.chunks.push(piece.stored_id());
            piece.stored_id()
        });
        ids.collect()
    }
}

impl ChangedChunk {
    /// Appends the bytes to store under this chunk's id.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match &self.0 {
            Changed::Table(chunk, piece_ids) => encode_table_chunk(chunk, piece_ids, out),
            Changed::Piece(piece) => {
                format::write(out, (VERSION, StoredChunk::Piece(piece.bytes())));
            }
        }
    }
}

fn encode_table_chunk(chunk: &Chunk, piece_ids: &[u64], out: &mut Vec<u8>) {
    let (index, entries) = chunk.page().parts();
    format::write(out, (VERSION, StoredChunk::Table { index, entries }));
    let mut piece_ids = piece_ids.iter();
    for spill in chunk.spills() {
        format::write(out, spill.key.as_key());
        let ValueRef::String(string) = spill.value.view();
        match spill.value.pieces().len() {
            0 => format::write(out, StoredValue::String(&string.contiguous())),
            pieces => {
                format::write(out, StoredValue::LargeString { len: string.len() as u32 });
                piece_ids.by_ref().take(pieces).for_each(|id| format::write(out, id));
            }
        }
    }
}
