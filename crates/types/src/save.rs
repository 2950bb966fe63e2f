//! Taking a snapshot: references to what has changed, to be encoded later on another thread.
//!
//! Table chunks and pieces remember the id that they were last stored under. A part gets its id
//! before any chunk that names it, so a chunk that keeps its id names only parts that keep theirs.
//! A snapshot shares those parts and never a whole large value, which the next write would copy.

use std::sync::Arc;

use crate::format::{self, StoredChunk, StoredForm, VERSION};
use crate::piece::StoredId;
use crate::table::{Chunk, Page, Spill, Table};
use crate::{PIECE_BYTES, Piece, Sealed, Value};

/// Collects the parts of one snapshot.
pub struct Saver {
    stored_below: u64,
    first_id: u64,
    /// The first id that is not used yet.
    pub next_id: u64,
    /// The ids that the snapshot needs, in no order, and some perhaps twice.
    pub needed: Vec<u64>,
    /// Those of them that have to be written, ascending.
    pub changed: Vec<(u64, ChangedChunk)>,
    /// The sealed blocks among those.
    pub blocks: Vec<Arc<Sealed>>,
}

/// A reference to a table chunk or to part of a piece, as it was when the snapshot was taken.
pub struct ChangedChunk(Changed);

enum Changed {
    /// None of its values has parts.
    FlatChunk(Chunk),
    Chunk(Page, Vec<SavedSpill>),
    Piece {
        piece: Arc<Piece>,
        offset: usize,
    },
    Sealed {
        block: Arc<Sealed>,
        offset: usize,
    },
}

enum SavedSpill {
    Flat(Arc<Spill>),
    Encoded(Vec<u8>),
}

impl Saver {
    /// Whatever has an id in `1..stored_below` counts as stored, and keeps it. Everything else gets
    /// a fresh id from `first_id` up, which must be above every id given or loaded before.
    pub fn new(stored_below: u64, first_id: u64) -> Self {
        assert!(first_id >= stored_below.max(1), "fresh ids must be above the stored ones");
        let (needed, changed, blocks) = Default::default();
        Self { stored_below, first_id, next_id: first_id, needed, changed, blocks }
    }

    /// Appends to `head` what [`Loader::piece`](crate::Loader::piece) reads. A long piece takes a
    /// run of ids.
    pub fn piece(&mut self, piece: &Arc<Piece>, head: &mut Vec<u8>) {
        let part = |offset| Changed::Piece { piece: piece.clone(), offset };
        self.run(&piece.stored_id, piece.bytes().len(), part, head);
    }

    /// Appends to `head` what [`Loader::sealed`](crate::Loader::sealed) reads.
    pub fn sealed(&mut self, block: &Arc<Sealed>, head: &mut Vec<u8>) {
        let part = |offset| Changed::Sealed { block: block.clone(), offset };
        if self.is_new(&block.stored_id) {
            self.blocks.push(block.clone());
        }
        self.run(&block.stored_id, block.len(), part, head);
        format::write(head, block.checksum());
    }

    fn run(
        &mut self,
        stored_id: &StoredId,
        len: usize,
        part: impl Fn(usize) -> Changed,
        head: &mut Vec<u8>,
    ) {
        let offsets = (0..len.max(1)).step_by(PIECE_BYTES);
        if self.is_new(stored_id) {
            stored_id.set(self.next_id);
            for offset in offsets.clone() {
                self.add(part(offset));
            }
        }
        let id = stored_id.get();
        self.needed.extend((id..).take(offsets.len()));
        format::write(head, (id, len));
    }

    /// Appends to `head` what [`Loader::table`](crate::Loader::table) reads.
    pub fn table(&mut self, table: &Table, head: &mut Vec<u8>) {
        format::write(head, table.chunk_count() as u32);
        for chunk in table.chunks_from(0) {
            let spills: Option<Vec<_>> =
                chunk.has_parts().then(|| chunk.spills().map(|spill| self.spill(spill)).collect());
            if !self.is_stored(&chunk.stored_id) {
                chunk.stored_id.set(self.add(match spills {
                    Some(spills) => Changed::Chunk(chunk.page().clone(), spills),
                    None => Changed::FlatChunk(chunk.clone()),
                }));
            }
            self.needed.push(chunk.stored_id.get());
            format::write(head, (chunk.prefix.depth, chunk.stored_id.get()));
        }
    }

    fn spill(&mut self, spill: &Arc<Spill>) -> SavedSpill {
        if !spill.has_parts() {
            return SavedSpill::Flat(spill.clone());
        }
        let mut head = Vec::new();
        spill.key.save(self, &mut head);
        let kind = spill.value.view().kind();
        match (&spill.value, spill.value.view().flat_bytes()) {
            (Value::Large(large), _) => {
                format::write(&mut head, (kind, StoredForm::Parts));
                large.save_parts(self, &mut head);
            }
            (Value::String(rope), None) => {
                format::write(&mut head, (kind, StoredForm::Parts));
                rope.save(self, &mut head);
            }
            _ => write_flat(&spill.value, &mut head),
        }
        SavedSpill::Encoded(head)
    }

    fn is_stored(&self, id: &StoredId) -> bool {
        (1..self.stored_below).contains(&id.get())
    }

    /// Values can share a piece, so this snapshot may have met it already.
    fn is_new(&self, id: &StoredId) -> bool {
        !self.is_stored(id) && id.get() < self.first_id
    }

    fn add(&mut self, changed: Changed) -> u64 {
        self.changed.push((self.next_id, ChangedChunk(changed)));
        self.next_id += 1;
        self.next_id - 1
    }
}

impl ChangedChunk {
    /// Appends the bytes to store under this chunk's id.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match &self.0 {
            Changed::FlatChunk(chunk) => {
                write_page(chunk.page(), out);
                chunk.spills().for_each(|spill| write_flat_spill(spill, out));
            }
            Changed::Chunk(page, spills) => {
                write_page(page, out);
                for spill in spills {
                    match spill {
                        SavedSpill::Flat(spill) => write_flat_spill(spill, out),
                        SavedSpill::Encoded(head) => out.extend_from_slice(head),
                    }
                }
            }
            Changed::Piece { piece, offset } => write_run(&piece.bytes()[*offset..], out),
            Changed::Sealed { block, offset } => {
                let bytes = block.bytes().expect("a block holds its bytes until they are stored");
                write_run(&bytes[*offset..], out);
            }
        }
    }
}

fn write_run(rest: &[u8], out: &mut Vec<u8>) {
    format::write(out, (VERSION, StoredChunk::Piece(&rest[..rest.len().min(PIECE_BYTES)])));
}

fn write_page(page: &Page, out: &mut Vec<u8>) {
    let (index, entries) = page.parts();
    format::write(out, (VERSION, StoredChunk::Table { index, entries }));
}

fn write_flat_spill(spill: &Spill, out: &mut Vec<u8>) {
    spill.key.write_flat(out);
    write_flat(&spill.value, out);
}

fn write_flat(value: &Value, out: &mut Vec<u8>) {
    let bytes = value.view().flat_bytes().expect("the value has no parts");
    format::write(out, (value.view().kind(), StoredForm::Flat(bytes)));
}
