//! Sets of strings.
//!
//! A small set is [packed](packed). A large one is a [`Table`] whose keys are its members and whose
//! values are empty. It stays large until it is deleted.

mod integers;
mod member;
mod packed;
mod texts;

use std::io;

use bincode::{BorrowDecode, Encode};
use xxhash_rust::xxh3::xxh3_64;

pub use self::member::Member;
use self::packed::Packed;
use crate::editor::Form;
use crate::format::{FormatError, Reader, ensure};
use crate::table::{Key, KeyHasher, NewValue, Table};
use crate::{Collection, Draft, Editor, Kind, Loader, MAX_STRING_BYTES, Ref, Saver, Value};

/// The large form of a set.
#[derive(Clone)]
pub struct Set(Table);

#[derive(Encode, BorrowDecode)]
pub enum SetEdit<'a> {
    Insert(&'a [u8]),
    Remove(&'a [u8]),
    Clear,
}

impl Set {
    /// The members of `set` in a table, where looking many of them up is quicker than in a packed set.
    pub fn of(set: Ref<Self>, hasher: &KeyHasher) -> Self {
        let mut large = Self(Table::new(hasher.clone()));
        set.iter().for_each(|member| _ = large.insert(&member));
        large
    }

    #[inline]
    fn insert(&mut self, member: &[u8]) -> bool {
        let key = Key::in_root(member);
        let (spot, None) = self.0.seek(key) else { return false };
        self.0.put_at(spot, key, NewValue::Flat(Kind::String, b""), None);
        true
    }

    fn remove(&mut self, member: &[u8]) -> bool {
        let Some((place, _)) = self.0.find(Key::in_root(member)) else { return false };
        self.0.remove(place);
        true
    }
}

impl<'a> Ref<'a, Set> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Packed::new(bytes).len,
            Self::Large(set) => set.0.totals().keys as usize,
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        match self {
            Self::Packed(bytes) => Packed::new(bytes).contains(member),
            Self::Large(set) => set.0.find(Key::in_root(member)).is_some(),
        }
    }

    /// Every member. A packed set gives them in ascending order if it has only held integers, and
    /// otherwise in the order they came.
    pub fn iter(self) -> impl Iterator<Item = Member<'a>> {
        let (packed, large) = match self {
            Self::Packed(bytes) => (bytes, None),
            Self::Large(set) => (&[][..], Some(set.0.entries())),
        };
        let large = large.into_iter().flatten().map(|entry| entry.key.name.into());
        Packed::new(packed).members().chain(large)
    }

    /// Picks uniformly from a set that is not empty.
    pub fn random(self) -> Member<'a> {
        match self {
            Self::Packed(bytes) => {
                let packed = Packed::new(bytes);
                packed.member(fastrand::usize(..packed.len))
            }
            Self::Large(set) => set.0.random_entry().key.name.into(),
        }
    }

    /// Meets about `count` members from `cursor` on, or all of a packed set, and returns the next
    /// cursor. 0 is both the start and the end.
    pub fn scan(self, cursor: u64, count: usize, mut meet: impl FnMut(&[u8])) -> u64 {
        let Self::Large(set) = self else {
            self.iter().for_each(|member| meet(&member));
            return 0;
        };
        set.0.scan_from(cursor, count, |entry| meet(entry.key.name))
    }
}

impl Editor<'_, Set> {
    /// Returns whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: &[u8]) -> bool {
        let is_new = match self.form() {
            Form::Packed(bytes) => packed::insert(bytes, member),
            Form::Large(set) => Some(set.insert(member)),
        };
        let is_new = is_new.unwrap_or_else(|| {
            let mut large = Set::of(self.get(), self.hasher());
            let is_new = large.insert(member);
            self.promote(large);
            is_new
        });
        if is_new {
            self.log(SetEdit::Insert(member));
        }
        is_new
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let was_there = match self.form() {
            Form::Packed(bytes) => packed::remove(bytes, member),
            Form::Large(set) => set.remove(member),
        };
        if was_there {
            self.log(SetEdit::Remove(member));
        }
        was_there
    }

    pub fn clear(&mut self) {
        if self.get().is_empty() {
            return;
        }
        match self.form() {
            Form::Packed(bytes) => bytes.clear(),
            Form::Large(_) => self.promote(Set(Table::new(self.hasher().clone()))),
        }
        self.log(SetEdit::Clear);
    }
}

/// A set that belongs to no key, for working out a result. Its changes are not logged.
pub struct OwnedSet {
    value: Value,
    draft: Draft,
}

impl OwnedSet {
    pub fn new(hasher: KeyHasher) -> Self {
        let mut draft = Draft::new(hasher);
        draft.is_replay = true;
        Self { value: Value::Packed(Kind::Set, Vec::new()), draft }
    }

    pub fn editor(&mut self) -> Editor<'_, Set> {
        Editor::new(&mut self.value, &mut self.draft)
    }
}

impl Collection for Set {
    const KIND: Kind = Kind::Set;
    type Edit<'a> = SetEdit<'a>;

    #[inline]
    fn replay(editor: &mut Editor<Self>, edit: SetEdit) -> Result<(), FormatError> {
        match edit {
            SetEdit::Insert(member) => {
                ensure(member.len() <= MAX_STRING_BYTES, "a member is too long")?;
                ensure(editor.insert(member), "a member is added twice")
            }
            SetEdit::Remove(member) => ensure(editor.remove(member), "a member is missing"),
            SetEdit::Clear => {
                editor.clear();
                Ok(())
            }
        }
    }

    fn check_packed(bytes: &[u8]) -> Result<(), FormatError> {
        ensure(packed::is_valid(bytes), "a packed set is malformed")
    }

    fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        saver.table(&self.0, head);
    }

    fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        loader.table(head).map(Self)
    }

    fn is_empty(&self) -> bool {
        self.0.totals().keys == 0
    }

    fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }

    fn has_long_elements(&self) -> bool {
        self.0.totals().long_values > 0
    }

    fn digest(set: Ref<Self>) -> u64 {
        set.iter().map(|member| xxh3_64(&member)).fold(0, u64::wrapping_add)
    }

    fn encoding(set: Ref<Self>) -> &'static str {
        match set {
            Ref::Packed(bytes) if Packed::new(bytes).has_texts => "listpack",
            Ref::Packed(_) => "intset",
            Ref::Large(_) => "hashtable",
        }
    }
}
