//! Lists. A packed list is one leaf, and a large one is a queue of them.

mod item;
mod large;
pub(crate) mod leaf;
mod totals;

use std::io;
use std::ops::Range;

use bincode::{BorrowDecode, Decode, Encode};
use xxhash_rust::xxh3::Xxh3Default;

pub use self::item::Item;
pub use self::large::List;
use self::leaf::Leaf;
pub(crate) use self::totals::Totals;
use crate::editor::Form;
use crate::format::{self, FormatError, Reader, ensure};
use crate::{Collection, Editor, Kind, Loader, MAX_STRING_BYTES, Ref, Saver};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum End {
    Front,
    Back,
}

impl End {
    /// The `count` indexes at this end of `len`.
    #[inline]
    pub fn range(self, count: usize, len: usize) -> Range<usize> {
        match self {
            Self::Front => 0..count,
            Self::Back => len - count..len,
        }
    }
}

#[derive(Encode, BorrowDecode)]
pub enum Edit<'a> {
    Push(End, &'a [u8]),
    Trim(End, usize),
    Insert(usize, &'a [u8]),
    Set(usize, &'a [u8]),
    /// For each element that goes, how many stay between it and the one before.
    Remove(&'a [u8]),
}

impl<'a> Ref<'a, List> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(packed) => Leaf::new(packed).len(),
            Self::Large(list) => list.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<Item<'a>> {
        (index < self.len()).then(|| {
            let (first, leaf) = self.leaf(self.locate(index));
            leaf.get(index - first)
        })
    }

    #[inline]
    pub fn outermost(self, end: End) -> Option<Item<'a>> {
        self.get(if end == End::Front { 0 } else { self.len().checked_sub(1)? })
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Item<'a>> {
        self.range(0..self.len())
    }

    /// The elements at `range`, which ends within the list.
    #[inline]
    pub fn range(self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Item<'a>> {
        let Range { start, end } = range;
        let leaves = if start < end { self.locate(start)..self.locate(end - 1) + 1 } else { 0..0 };
        leaves.flat_map(move |at| {
            let (first, leaf) = self.leaf(at);
            leaf.slice(start.saturating_sub(first)..leaf.len().min(end - first))
        })
    }

    #[inline]
    fn locate(self, index: usize) -> usize {
        match self {
            Self::Packed(_) => 0,
            Self::Large(list) => list.locate(index),
        }
    }

    #[inline]
    fn leaf(self, at: usize) -> (usize, Leaf<'a>) {
        match self {
            Self::Packed(packed) => (0, Leaf::new(packed)),
            Self::Large(list) => list.leaf(at),
        }
    }
}

impl Editor<'_, List> {
    #[inline]
    pub fn push(&mut self, end: End, text: &[u8]) {
        match (self.form_for(text), end) {
            (Form::Packed(packed), End::Front) => leaf::insert(packed, 0, text),
            (Form::Packed(packed), End::Back) => leaf::push(packed, text),
            (Form::Large(list), _) => list.push(end, text),
        }
        self.log(Edit::Push(end, text));
    }

    /// Removes `count` elements, which is at most the length.
    #[inline]
    pub fn trim(&mut self, end: End, count: usize) {
        if count == 0 {
            return;
        }
        match self.form() {
            Form::Packed(packed) => leaf::remove(packed, end.range(count, Leaf::new(packed).len())),
            Form::Large(list) => list.trim(end, count),
        }
        self.log(Edit::Trim(end, count));
    }

    /// `index` is at most the length.
    pub fn insert(&mut self, index: usize, text: &[u8]) {
        if index == self.get().len() {
            return self.push(End::Back, text);
        }
        match self.form_for(text) {
            Form::Packed(packed) => leaf::insert(packed, index, text),
            Form::Large(list) => list.splice(index..index, text),
        }
        self.log(Edit::Insert(index, text));
    }

    /// `index` is below the length.
    pub fn set(&mut self, index: usize, text: &[u8]) {
        match self.form_for(text) {
            Form::Packed(packed) => {
                leaf::remove(packed, index..index + 1);
                leaf::insert(packed, index, text);
            }
            Form::Large(list) => list.set(index, text),
        }
        self.log(Edit::Set(index, text));
    }

    /// `indexes` ascend, and are below the length.
    pub fn remove(&mut self, indexes: &[usize]) {
        if indexes.is_empty() {
            return;
        }
        match self.form() {
            Form::Packed(packed) => leaf::remove_each(packed, indexes.iter().copied()),
            Form::Large(list) => list.remove_each(indexes),
        }
        let (mut gaps, mut next) = (Vec::new(), 0);
        for index in indexes {
            format::write(&mut gaps, index - next);
            next = index + 1;
        }
        self.log(Edit::Remove(&gaps));
    }

    /// A form that can take `text`.
    #[inline]
    fn form_for(&mut self, text: &[u8]) -> Form<'_, List> {
        if let Form::Packed(packed) = self.form()
            && !leaf::has_room(packed, text)
        {
            let list = List::from_packed(packed);
            self.promote(list);
        }
        self.form()
    }
}

impl Collection for List {
    const KIND: Kind = Kind::List;
    type Edit<'a> = Edit<'a>;

    fn replay(editor: &mut Editor<Self>, edit: Edit) -> Result<(), FormatError> {
        const MISFIT: &str = "an edit does not fit its list";
        let len = editor.get().len();
        if let Edit::Push(_, text) | Edit::Insert(_, text) | Edit::Set(_, text) = edit {
            ensure(text.len() <= MAX_STRING_BYTES, "an element is too long")?;
        }
        match edit {
            Edit::Push(end, text) => editor.push(end, text),
            Edit::Trim(end, count) if count <= len => editor.trim(end, count),
            Edit::Insert(index, text) if index <= len => editor.insert(index, text),
            Edit::Set(index, text) if index < len => editor.set(index, text),
            Edit::Remove(gaps) => {
                let (mut gaps, mut indexes) = (Reader::new(gaps), Vec::new());
                while !gaps.is_empty() {
                    let next = indexes.last().map_or(0, |last| last + 1);
                    let gap: usize = gaps.read()?;
                    ensure(gap < len - next, MISFIT)?;
                    indexes.push(next + gap);
                }
                editor.remove(&indexes);
            }
            _ => return Err(FormatError::Invalid(MISFIT)),
        }
        Ok(())
    }

    fn check_packed(packed: &[u8]) -> Result<(), FormatError> {
        Leaf::checked(packed).map(drop)
    }

    fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        self.save_leaves(saver, head);
    }

    fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        Self::load_leaves(loader, head)
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn memory_bytes(&self) -> usize {
        self.totals.memory_bytes
    }

    fn has_long_elements(&self) -> bool {
        self.totals.has_long_elements()
    }

    fn digest(list: Ref<Self>) -> u64 {
        let mut digest = Xxh3Default::new();
        list.iter().for_each(|item| item.add_to(&mut digest));
        digest.digest()
    }

    fn encoding(list: Ref<Self>) -> &'static str {
        match list {
            Ref::Large(list) if list.leaf_count() > 1 || list.totals.has_long_elements() => {
                "quicklist"
            }
            _ => "listpack",
        }
    }
}
