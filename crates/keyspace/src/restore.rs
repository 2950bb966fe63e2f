//! Loading a snapshot. Pages are copied whole, and then checked against every invariant that the
//! tables rely on, so bad bytes are an error here and never a panic later.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use quorate_types::{PIECE_BYTES, Piece, Rope, Value};

use crate::chunk::{Chunk, MAX_DEPTH, MIN_PAIR_ENTRIES, Prefix};
use crate::entry::{Packed, Spill, fits_inline};
use crate::format::{HOLE_ID, Reader, RootChunk, RootSlot, StoredChunk, StoredValue, ensure};
use crate::key::KeyHasher;
use crate::page::Page;
use crate::table::Table;
use crate::{FormatError, Keyspace, MAX_STRING_BYTES, Slot, SlotSet};

/// Far more than any table puts in a page, and still leaves room for the next write.
const MAX_RESTORED_PAGE_BYTES: usize = 60 << 10;

/// What a root says of one slot.
struct SlotLayout {
    slot: Slot,
    owned: bool,
    /// In hash order, and covering every position once, unless there are none.
    chunks: Vec<(Prefix, u64)>,
}

impl Keyspace {
    /// Resets the slots in `only`, or all slots, to a snapshot: their keys and their ownership.
    /// Without a `root` they become empty and unowned.
    ///
    /// Bad bytes give [`io::ErrorKind::InvalidData`]. The old keys are freed first, so that memory
    /// never holds both, and after an error those slots must be restored again before any use.
    pub fn restore(
        &mut self,
        only: Option<&SlotSet>,
        root: Option<&[u8]>,
        read_chunk: &mut dyn FnMut(u64) -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        let layouts = root.map_or(Ok(Vec::new()), read_root)?;
        let is_chosen = |slot| only.is_none_or(|only| only.contains(slot));
        for slot in Slot::all().filter(|&slot| is_chosen(slot)) {
            self.owned.remove(slot);
            self.replace_table(slot, None);
        }
        if only.is_none() {
            self.changed_piece_bytes = 0;
        }

        let mut loader = Loader { read_chunk, pieces: BTreeMap::new() };
        for SlotLayout { slot, owned, chunks } in layouts {
            if is_chosen(slot) && !chunks.is_empty() {
                let table = loader.table(&self.hasher, &chunks)?;
                self.replace_table(slot, Some(Box::new(table)));
            }
            if is_chosen(slot) && owned {
                self.owned.insert(slot);
            }
        }
        Ok(())
    }
}

fn read_root(root: &[u8]) -> Result<Vec<SlotLayout>, FormatError> {
    let mut root = Reader::new(root);
    let mut layouts: Vec<SlotLayout> = Vec::new();
    for _ in 0..root.read_versioned::<u16>()? {
        let RootSlot { slot, owned, chunks } = root.read()?;
        let slot = Slot::try_from(slot)?;
        ensure(layouts.last().is_none_or(|last| last.slot < slot), "slots are out of order")?;
        layouts.push(SlotLayout { slot, owned, chunks: read_prefixes(&mut root, chunks)? });
    }
    root.finish()?;
    Ok(layouts)
}

fn read_prefixes(root: &mut Reader<'_>, count: u32) -> Result<Vec<(Prefix, u64)>, FormatError> {
    let mut chunks = Vec::new();
    let mut next = Some(0);
    for _ in 0..count {
        let RootChunk { depth, id } = root.read()?;
        let first: u32 = next.ok_or(FormatError::Invalid("the chunks of a slot overlap"))?;
        ensure(depth <= MAX_DEPTH, "a chunk is too deep")?;
        ensure(first & (u32::MAX >> depth) == 0, "a chunk is misaligned")?;
        ensure(id != 0, "a chunk has no id")?;
        let prefix = Prefix { first, depth };
        next = prefix.next();
        chunks.push((prefix, id));
    }
    ensure(count == 0 || next.is_none(), "the chunks of a slot leave a gap")?;
    Ok(chunks)
}

struct Loader<'a> {
    read_chunk: &'a mut dyn FnMut(u64) -> io::Result<Vec<u8>>,
    /// Values that shared a piece when they were stored share it again.
    pieces: BTreeMap<u64, Arc<Piece>>,
}

impl Loader<'_> {
    fn table(&mut self, hasher: &KeyHasher, layout: &[(Prefix, u64)]) -> io::Result<Table> {
        let mut chunks: Vec<Chunk> = Vec::with_capacity(layout.len());
        for &(prefix, id) in layout {
            let chunk = self.chunk(prefix, id)?;
            check_keys(hasher, &chunk)?;
            // Otherwise a few empty chunks could call for a huge directory.
            if let Some(buddy) = chunks.last().filter(|last| last.prefix.buddy() == Some(prefix)) {
                ensure(buddy.len() + chunk.len() >= MIN_PAIR_ENTRIES, "chunks are too sparse")?;
            }
            chunks.push(chunk);
        }
        ensure(chunks.iter().any(|chunk| chunk.len() > 0), "a table is empty")?;
        Ok(Table::from_chunks(chunks))
    }

    fn chunk(&mut self, prefix: Prefix, id: u64) -> io::Result<Chunk> {
        let bytes = (self.read_chunk)(id)?;
        let mut reader = Reader::new(&bytes);
        let StoredChunk::Table { index, entries } = reader.read_versioned()? else {
            return Err(FormatError::Invalid("a piece stands for a table chunk").into());
        };
        let page = Page::from_parts(index, entries)?;
        let mut spills = Vec::new();
        for index in 0..page.len() {
            let packed = Packed::parse(page.get(index));
            match packed.ok_or(FormatError::Invalid("an entry is malformed"))?.inline {
                Some((key, string)) => {
                    ensure(fits_inline(key, string.len()), "an entry is too big for its page")?;
                }
                None => spills.push(Spill::new(reader.read()?, self.value(&mut reader)?)),
            }
        }
        reader.finish()?;
        let mut chunk = Chunk::new(prefix, page, spills);
        ensure(chunk.page().used_bytes() <= MAX_RESTORED_PAGE_BYTES, "a page is too full")?;
        chunk.stored_id = id;
        Ok(chunk)
    }

    fn value(&mut self, reader: &mut Reader<'_>) -> io::Result<Value> {
        let rope = match reader.read()? {
            StoredValue::String(bytes) => (bytes.len() <= PIECE_BYTES).then(|| bytes.into()),
            StoredValue::LargeString { len } => {
                let len = len as usize;
                ensure(len <= MAX_STRING_BYTES, "a string is too long")?;
                let pieces = (0..len.div_ceil(PIECE_BYTES)).map(|_| self.piece(reader.read()?));
                Rope::from_pieces(pieces.collect::<io::Result<_>>()?, len)
            }
        };
        Ok(Value::String(rope.ok_or(FormatError::Invalid("a string has the wrong pieces"))?))
    }

    fn piece(&mut self, id: u64) -> io::Result<Option<Arc<Piece>>> {
        if id != HOLE_ID && !self.pieces.contains_key(&id) {
            let bytes = (self.read_chunk)(id)?;
            let mut reader = Reader::new(&bytes);
            let StoredChunk::Piece(piece) = reader.read_versioned()? else {
                return Err(FormatError::Invalid("a table chunk stands for a piece").into());
            };
            reader.finish()?;
            self.pieces.insert(id, Arc::new(Piece::restored(id, piece.to_vec())));
        }
        Ok(self.pieces.get(&id).cloned())
    }
}

/// Checks that a lookup of each key would find that very entry.
fn check_keys(hasher: &KeyHasher, chunk: &Chunk) -> Result<(), FormatError> {
    // Only keys that share bits of their hash need a real lookup to tell them apart.
    let mut seen = [0u64; 64];
    for (index, entry) in chunk.entries().enumerate() {
        let hash = hasher.hash(entry.key);
        let in_place =
            chunk.prefix.contains(hash.position()) && chunk.page().tags()[index] == hash.tag();
        ensure(in_place, "a key is misplaced, or was stored under another seed")?;

        let (word, bit) = (hash.position() as usize % seen.len(), 1 << (hash.tag() % 64));
        if seen[word] & bit != 0 {
            let found = chunk.find(entry.key, hash).map(|(found, _)| found);
            ensure(found == Some(index), "a key appears twice")?;
        }
        seen[word] |= bit;
    }
    Ok(())
}
