//! Loading a snapshot. Pages are copied whole, and then checked against every invariant that the
//! tables rely on, so bad bytes are an error here and never a panic later.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use crate::format::{FormatError, Reader, StoredChunk, StoredForm, ensure};
use crate::table::{
    Chunk, Key, KeyHasher, Layout, MIN_PAIR_ENTRIES, OwnedKey, Packed, Page, Prefix, Spill, Table,
    fits_inline,
};
use crate::{Kind, PIECE_BYTES, Piece, Rope, Sealed, Shelf, Source, Value, ValueRef};

/// Far more than any table puts in a page, and still leaves room for the next write.
const MAX_RESTORED_PAGE_BYTES: usize = 60 << 10;

/// Reads the parts of one snapshot. Bad bytes give [`io::ErrorKind::InvalidData`].
pub struct Loader<'a> {
    read_chunk: &'a mut dyn FnMut(u64) -> io::Result<Vec<u8>>,
    hasher: KeyHasher,
    /// Values that shared a piece when they were stored share it again.
    pieces: BTreeMap<u64, Arc<Piece>>,
    /// Without it, sealed blocks are read into memory and stay there.
    pub shelving: Option<Shelving>,
}

/// Has a [`Loader`] leave sealed blocks where they are stored.
pub struct Shelving {
    pub shelf: Arc<Shelf>,
    pub source: Arc<dyn Source>,
    /// Whether each is read once all the same, to find damage now.
    pub checks_blocks: bool,
}

/// What a table may hold.
#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Anything,
    /// Strings, under names without a namespace.
    Elements,
}

impl<'a> Loader<'a> {
    pub fn new(
        hasher: KeyHasher,
        read_chunk: &'a mut dyn FnMut(u64) -> io::Result<Vec<u8>>,
    ) -> Self {
        Self { read_chunk, hasher, pieces: BTreeMap::new(), shelving: None }
    }

    pub fn hasher(&self) -> &KeyHasher {
        &self.hasher
    }

    /// The table of a slot's keys. It is not empty.
    pub fn keys(&mut self, layout: &Layout) -> io::Result<Table> {
        self.chunks(layout, Contents::Anything)
    }

    /// The table of a collection's elements. It is not empty, and its values are strings.
    pub fn table(&mut self, head: &mut Reader) -> io::Result<Table> {
        self.chunks(&Layout::read(head)?, Contents::Elements)
    }

    pub fn piece(&mut self, head: &mut Reader) -> io::Result<Arc<Piece>> {
        let (id, len): (u64, usize) = head.read()?;
        if !self.pieces.contains_key(&id) {
            let bytes = read_run(self.read_chunk, id, len)?;
            self.pieces.entry(id).or_insert(Piece::new(bytes)).stored_id.set(id);
        }
        ensure(self.pieces[&id].bytes().len() == len, "a piece has the wrong length")?;
        Ok(self.pieces[&id].clone())
    }

    pub fn sealed(&mut self, head: &mut Reader) -> io::Result<Arc<Sealed>> {
        let (id, len, checksum) = head.read()?;
        let block = match &self.shelving {
            Some(Shelving { shelf, source, checks_blocks }) => {
                ensure(id != 0, "a block has no id")?;
                let block = shelf.find(source, (id, len, checksum));
                if *checks_blocks {
                    block.read()?;
                }
                block
            }
            None => Sealed::new(read_run(self.read_chunk, id, len)?),
        };
        let is_that_block = (block.len(), block.checksum()) == (len, checksum);
        ensure(is_that_block, "a block does not match its checksum")?;
        block.stored_id.set(id);
        Ok(block)
    }

    fn chunks(&mut self, layout: &Layout, contents: Contents) -> io::Result<Table> {
        let mut chunks: Vec<Chunk> = Vec::with_capacity(layout.chunks.len());
        for &(prefix, id) in &layout.chunks {
            let chunk = self.chunk(prefix, id, contents)?;
            check_keys(&self.hasher, &chunk)?;
            // Otherwise a few empty chunks could call for a huge directory.
            if let Some(buddy) = chunks.last().filter(|last| last.prefix.buddy() == Some(prefix)) {
                ensure(buddy.len() + chunk.len() >= MIN_PAIR_ENTRIES, "chunks are too sparse")?;
            }
            chunks.push(chunk);
        }
        ensure(chunks.iter().any(|chunk| chunk.len() > 0), "a table is empty")?;
        Ok(Table::from_chunks(self.hasher.clone(), chunks))
    }

    fn chunk(&mut self, prefix: Prefix, id: u64, contents: Contents) -> io::Result<Chunk> {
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
                Some((key, kind, bytes)) => {
                    ensure(fits_inline(key, bytes.len()), "an entry is too big for its page")?;
                    contents.admit(key, kind)?;
                    check_flat(kind, bytes)?;
                }
                None => spills.push(self.spill(&mut reader, contents)?),
            }
        }
        reader.finish()?;
        let chunk = Chunk::new(prefix, page, spills);
        ensure(chunk.page().used_bytes() <= MAX_RESTORED_PAGE_BYTES, "a page is too full")?;
        chunk.stored_id.set(id);
        Ok(chunk)
    }

    fn spill(&mut self, head: &mut Reader, contents: Contents) -> io::Result<Arc<Spill>> {
        let key = OwnedKey::load(self, head)?;
        let (kind, form) = head.read()?;
        contents.admit(key.as_key(), kind)?;
        let value = match (form, kind.code()) {
            (StoredForm::Flat(bytes), _) => {
                check_flat(kind, bytes).map(|()| Value::flat(kind, bytes))?
            }
            (StoredForm::Parts, None) => Value::String(Rope::load(self, head)?),
            (StoredForm::Parts, Some(code)) => code.load(self, head)?,
        };
        ensure(!value.view().is_empty_collection(), "a collection is empty")?;
        Ok(Arc::new(Spill { key, value }))
    }
}

impl Contents {
    fn admit(self, key: Key<'_>, kind: Kind) -> Result<(), FormatError> {
        let is_element = kind == Kind::String && key.namespace.is_empty();
        ensure(self == Self::Anything || is_element, "a collection holds more than strings")
    }
}

/// The `len` bytes that are stored under the ids from `id` on.
pub(crate) fn read_run(
    read_chunk: &mut dyn FnMut(u64) -> io::Result<Vec<u8>>,
    id: u64,
    len: usize,
) -> io::Result<Vec<u8>> {
    ensure(id != 0, "a piece has no id")?;
    let mut bytes = Vec::with_capacity(len.min(PIECE_BYTES));
    for id in (id..u64::MAX).take(len.div_ceil(PIECE_BYTES).max(1)) {
        let stored = read_chunk(id)?;
        let mut reader = Reader::new(&stored);
        let StoredChunk::Piece(run) = reader.read_versioned()? else {
            return Err(FormatError::Invalid("a table chunk stands for a piece").into());
        };
        reader.finish()?;
        ensure(run.len() == (len - bytes.len()).min(PIECE_BYTES), "a piece is ragged")?;
        bytes.extend_from_slice(run);
    }
    bytes.shrink_to_fit();
    Ok(bytes)
}

/// Accepts only bytes that can stand beside a key, as a string or a packed collection.
pub fn check_flat(kind: Kind, bytes: &[u8]) -> Result<(), FormatError> {
    ensure(bytes.len() <= PIECE_BYTES, "a value is too big to have no parts")?;
    ensure(!ValueRef::flat(kind, bytes).is_empty_collection(), "a collection is empty")?;
    kind.code().map_or(Ok(()), |code| code.check_packed(bytes))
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
