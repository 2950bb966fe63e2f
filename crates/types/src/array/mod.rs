//! Arrays: values at indexes below `u64::MAX`, with gaps that cost nothing, and a cursor that says
//! where the next one goes.
//!
//! A packed array is one slice, then the cursor in 8 little-endian bytes. A large one is an ordered
//! map of slices.

mod large;
mod slice;

use std::io;
use std::ops::Range;

use bincode::{BorrowDecode, Encode};
use xxhash_rust::xxh3::Xxh3Default;

pub use self::large::Array;
pub use self::slice::SLICE_ELEMENTS;
use self::slice::Slice;
use crate::editor::Form;
use crate::format::{FormatError, Reader, ensure};
use crate::list::{End, Item};
use crate::{Collection, Editor, Kind, Loader, MAX_STRING_BYTES, Ref, Saver};

/// Every index.
pub const INDEXES: Range<u64> = 0..u64::MAX;

const CURSOR_BYTES: usize = size_of::<u64>();

#[derive(Encode, BorrowDecode)]
pub enum Edit<'a> {
    Set(u64, &'a [u8]),
    Remove { start: u64, end: u64 },
    Seek(u64),
}

/// The slice and the cursor of a packed array.
#[inline]
fn unpack(packed: &[u8]) -> (&[u8], u64) {
    packed.split_last_chunk().map_or((&[], 0), |(slice, it)| (slice, u64::from_le_bytes(*it)))
}

#[inline]
fn edit_packed(packed: &mut Vec<u8>, edit: impl FnOnce(&mut Vec<u8>)) {
    let (slice, cursor) = unpack(packed);
    packed.truncate(slice.len());
    edit(packed);
    if !packed.is_empty() {
        packed.extend(cursor.to_le_bytes());
    }
}

impl<'a> Ref<'a, Array> {
    /// How many indexes have a value.
    #[inline]
    pub fn count(self) -> usize {
        match self {
            Self::Packed(_) => self.slice(0).count(),
            Self::Large(array) => array.totals.elements,
        }
    }

    /// One more than the last index that has a value.
    #[inline]
    pub fn end(self) -> u64 {
        self.slice(u64::MAX).span().end
    }

    #[inline]
    pub fn cursor(self) -> u64 {
        match self {
            Self::Packed(packed) => unpack(packed).1,
            Self::Large(array) => array.cursor,
        }
    }

    #[inline]
    pub fn get(self, index: u64) -> Option<Item<'a>> {
        self.slice(index).get(index)
    }

    /// The values in `range` with their indexes, starting at one end of it.
    pub fn scan(
        self,
        range: Range<u64>,
        from: End,
    ) -> Box<dyn Iterator<Item = (u64, Item<'a>)> + 'a> {
        let slices = self.slices(range.clone());
        let parts = slices.map(move |it| (it.indexes(range.clone()), it.values(range.clone())));
        match from {
            End::Front => Box::new(parts.flat_map(|(indexes, values)| indexes.zip(values))),
            End::Back => {
                Box::new(parts.rev().flat_map(|(indexes, values)| indexes.rev().zip(values.rev())))
            }
        }
    }

    /// How many values each slice has in `range`.
    pub fn counts(self, range: Range<u64>) -> impl Iterator<Item = usize> {
        self.slices(range.clone()).map(move |slice| slice.count_in(range.clone()))
    }

    pub fn slice_count(self) -> usize {
        match self {
            Self::Packed(packed) => usize::from(!packed.is_empty()),
            Self::Large(array) => array.slice_count(),
        }
    }

    /// How many values each slice has, and whether there are gaps between them.
    pub fn layout(self) -> impl Iterator<Item = (usize, bool)> {
        self.slices(INDEXES).map(|slice| (slice.count(), slice.has_gaps()))
    }

    #[inline]
    fn slice(self, index: u64) -> Slice<'a> {
        match self {
            Self::Packed(packed) => Slice::new(unpack(packed).0),
            Self::Large(array) => array.slice(index),
        }
    }

    fn slices(self, range: Range<u64>) -> impl DoubleEndedIterator<Item = Slice<'a>> {
        let (packed, large) = match self {
            _ if range.is_empty() => (None, None),
            Self::Packed(_) => (Some(self.slice(0)), None),
            Self::Large(array) => (None, Some(array.slices(range))),
        };
        packed.into_iter().chain(large.into_iter().flatten())
    }
}

impl Editor<'_, Array> {
    /// `index` is below `u64::MAX`.
    #[inline]
    pub fn set(&mut self, index: u64, text: &[u8]) {
        if let Ref::Packed(packed) = self.get()
            && let (slice, cursor) = unpack(packed)
            && !Slice::new(slice).has_room(index, text)
        {
            self.promote(Array::from_packed(slice, cursor));
        }
        match self.form() {
            Form::Packed(packed) => edit_packed(packed, |bytes| slice::set(bytes, index, text)),
            Form::Large(array) => array.set(index, text),
        }
        self.log(Edit::Set(index, text));
    }

    /// Returns how many values were in `range`. An array that is left empty forgets its cursor.
    pub fn remove(&mut self, range: Range<u64>) -> usize {
        let (count, Range { start, end }) = (self.get().count(), range);
        match self.form() {
            _ if start >= end => {}
            Form::Packed(packed) => edit_packed(packed, |bytes| slice::remove(bytes, start..end)),
            Form::Large(array) => array.remove(start..end),
        }
        let removed = count - self.get().count();
        if removed > 0 {
            self.log(Edit::Remove { start, end });
        }
        removed
    }

    /// Moves the cursor, unless the array is empty.
    #[inline]
    pub fn seek(&mut self, cursor: u64) {
        if self.get().count() == 0 {
            return;
        }
        match self.form() {
            Form::Packed(packed) => {
                let start = packed.len() - CURSOR_BYTES;
                packed[start..].copy_from_slice(&cursor.to_le_bytes());
            }
            Form::Large(array) => array.cursor = cursor,
        }
        self.log(Edit::Seek(cursor));
    }
}

impl Collection for Array {
    const KIND: Kind = Kind::Array;
    type Edit<'a> = Edit<'a>;

    fn replay(editor: &mut Editor<Self>, edit: Edit) -> Result<(), FormatError> {
        match edit {
            Edit::Set(index, text) => {
                ensure(INDEXES.contains(&index), "an index is too high")?;
                ensure(text.len() <= MAX_STRING_BYTES, "an element is too long")?;
                editor.set(index, text);
            }
            Edit::Remove { start, end } => _ = editor.remove(start..end),
            Edit::Seek(cursor) => editor.seek(cursor),
        }
        Ok(())
    }

    fn check_packed(packed: &[u8]) -> Result<(), FormatError> {
        Slice::checked(unpack(packed).0).map(drop)
    }

    fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        self.save_slices(saver, head);
    }

    fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        Self::load_slices(loader, head)
    }

    fn is_empty(&self) -> bool {
        self.totals.elements == 0
    }

    fn memory_bytes(&self) -> usize {
        self.totals.memory_bytes
    }

    fn has_long_elements(&self) -> bool {
        self.totals.has_long_elements()
    }

    fn digest(array: Ref<Self>) -> u64 {
        let mut digest = Xxh3Default::new();
        digest.update(&array.cursor().to_le_bytes());
        for (index, item) in array.scan(INDEXES, End::Front) {
            digest.update(&index.to_le_bytes());
            item.add_to(&mut digest);
        }
        digest.digest()
    }

    fn encoding(_: Ref<Self>) -> &'static str {
        "sliced-array"
    }
}
