//! Hashes: named fields, each with a value and perhaps a deadline.
//!
//! A small hash is [packed](packed). A [large](large) one stays so until it is deleted. Reads here
//! show expired fields like any other: a command removes those that it would show first.

mod field;
mod large;
mod packed;

use std::io;

use bincode::{BorrowDecode, Encode};

pub use self::field::Field;
use self::field::FieldValue;
pub use self::large::Hash;
use self::packed::Fields;
use crate::editor::Form;
use crate::element::Element;
use crate::format::{FormatError, Reader, ensure};
use crate::table::Key;
use crate::{Collection, Editor, Expiry, Kind, Loader, MAX_STRING_BYTES, Ref, Saver, UnixMillis};

/// The latest deadline that a field can have, as in Redis. The earliest is 0.
pub const MAX_FIELD_DEADLINE: UnixMillis = UnixMillis((1 << 46) - 1);

#[derive(Encode, BorrowDecode)]
pub enum HashEdit<'a> {
    Put { name: &'a [u8], value: &'a [u8], deadline: Option<UnixMillis> },
    Remove { name: &'a [u8] },
    SetDeadline { name: &'a [u8], deadline: Option<UnixMillis> },
}

impl<'a> Ref<'a, Hash> {
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Fields::new(bytes).count(),
            Self::Large(hash) => hash.table.totals().keys as usize,
        }
    }

    pub fn is_empty(self) -> bool {
        match self {
            Self::Packed(bytes) => bytes.is_empty(),
            Self::Large(hash) => hash.is_empty(),
        }
    }

    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Field<'a>> {
        Some(match self {
            Self::Packed(bytes) => packed::find(bytes, Element::new(name)).ok()?.1.into(),
            Self::Large(hash) => hash.table.find(Key::in_root(name))?.1.into(),
        })
    }

    /// Every field. A packed hash gives them in the order they came.
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        let (packed, large) = match self {
            Self::Packed(bytes) => (bytes, None),
            Self::Large(hash) => (&[][..], Some(hash.table.entries())),
        };
        Fields::new(packed).map(Field::from).chain(large.into_iter().flatten().map(Field::from))
    }

    /// Picks uniformly from a hash that is not empty.
    pub fn random(self) -> Field<'a> {
        match self {
            Self::Packed(bytes) => {
                let field = Fields::new(bytes).nth(fastrand::usize(..self.len()));
                field.expect("the index is below the length").into()
            }
            Self::Large(hash) => hash.table.random_entry().into(),
        }
    }

    /// Meets about `count` fields from `cursor` on, or all of a packed hash, and returns the next
    /// cursor. 0 is both the start and the end.
    pub fn scan(self, cursor: u64, count: usize, mut meet: impl FnMut(Field<'a>)) -> u64 {
        let Self::Large(hash) = self else {
            self.iter().for_each(meet);
            return 0;
        };
        hash.table.scan_from(cursor, count, |entry| meet(entry.into()))
    }

    /// Whether some field may have expired, in constant time.
    #[inline]
    pub fn is_due(self, now: UnixMillis) -> bool {
        Hash::due(self).is_some_and(|due| due.has_passed(now))
    }
}

/// No deadline given to these may be negative or past [`MAX_FIELD_DEADLINE`].
impl Editor<'_, Hash> {
    /// Creates or replaces a field. Returns whether it is new.
    #[inline]
    pub fn put(&mut self, name: &[u8], value: &[u8], expiry: Expiry) -> bool {
        let (is_new, deadline) = self.change(
            |bytes| packed::put(bytes, name, value, expiry),
            |hash| hash.put(name, value, expiry),
        );
        self.log(HashEdit::Put { name, value, deadline });
        is_new
    }

    /// Returns whether the field is there.
    pub fn set_deadline(&mut self, name: &[u8], deadline: Option<UnixMillis>) -> bool {
        let is_there = self.change(
            |bytes| packed::set_deadline(bytes, name, deadline),
            |hash| hash.set_deadline(name, deadline),
        );
        if is_there {
            self.log(HashEdit::SetDeadline { name, deadline });
        }
        is_there
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let was_there = match self.form() {
            Form::Packed(bytes) => packed::remove(bytes, name),
            Form::Large(hash) => hash.remove(name),
        };
        if was_there {
            self.log(HashEdit::Remove { name });
        }
        was_there
    }

    /// Removes those of the named fields that have expired.
    #[inline]
    pub fn expire_among<'n>(&mut self, names: impl IntoIterator<Item = &'n [u8]>, now: UnixMillis) {
        if !self.get().is_due(now) {
            return;
        }
        for name in names {
            if self.get().get(name).is_some_and(|field| field.is_expired(now)) {
                self.remove_expired(name);
            }
        }
    }

    /// Removes every expired field. That can take as long as reading them all.
    pub fn expire_all(&mut self, now: UnixMillis) {
        while self.get().is_due(now) {
            Hash::expire(self, now);
        }
    }

    fn remove_expired(&mut self, name: &[u8]) {
        self.remove(name);
        self.announce_part("hexpired", name);
    }

    /// Changes the packed form or, if that has no room, the large one.
    #[inline(always)]
    fn change<T>(
        &mut self,
        packed: impl FnOnce(&mut Vec<u8>) -> Option<T>,
        large: impl FnOnce(&mut Hash) -> T,
    ) -> T {
        let result = match self.form() {
            Form::Packed(bytes) => packed(bytes),
            Form::Large(hash) => return large(hash),
        };
        result.unwrap_or_else(|| {
            let mut hash = Hash::of(self.get().iter(), self.hasher());
            let result = large(&mut hash);
            self.promote(hash);
            result
        })
    }
}

impl Collection for Hash {
    const KIND: Kind = Kind::Hash;
    type Edit<'a> = HashEdit<'a>;

    #[inline]
    fn replay(editor: &mut Editor<Self>, edit: HashEdit) -> Result<(), FormatError> {
        let check = |deadline: Option<UnixMillis>| {
            let is_in_range = |it| (UnixMillis(0)..=MAX_FIELD_DEADLINE).contains(&it);
            ensure(deadline.is_none_or(is_in_range), "a field's deadline is out of range")
        };
        match edit {
            HashEdit::Put { name, value, deadline } => {
                check(deadline)?;
                ensure(name.len().max(value.len()) <= MAX_STRING_BYTES, "a field is too long")?;
                editor.put(name, value, deadline.map_or(Expiry::Clear, Expiry::At));
                Ok(())
            }
            HashEdit::Remove { name } => ensure(editor.remove(name), "a field is missing"),
            HashEdit::SetDeadline { name, deadline } => {
                check(deadline)?;
                ensure(editor.set_deadline(name, deadline), "a field is missing")
            }
        }
    }

    fn check_packed(bytes: &[u8]) -> Result<(), FormatError> {
        packed::check(bytes)
    }

    fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        saver.table(&self.table, head);
    }

    fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        loader.table(head).map(Self::new)
    }

    fn is_empty(&self) -> bool {
        self.table.totals().keys == 0
    }

    fn memory_bytes(&self) -> usize {
        self.table.memory_bytes()
    }

    fn has_long_elements(&self) -> bool {
        self.table.totals().long_values > 0
    }

    fn digest(hash: Ref<Self>) -> u64 {
        hash.iter().map(Field::digest).fold(0, u64::wrapping_add)
    }

    fn encoding(hash: Ref<Self>) -> &'static str {
        match hash {
            Ref::Packed(bytes) if packed::earliest(bytes).is_some() => "listpackex",
            Ref::Packed(_) => "listpack",
            Ref::Large(_) => "hashtable",
        }
    }

    #[inline]
    fn due(hash: Ref<Self>) -> Option<UnixMillis> {
        match hash {
            Ref::Packed(bytes) => packed::earliest(bytes),
            Ref::Large(hash) => hash.earliest(),
        }
    }

    /// One step removes all that have expired from a packed hash.
    fn expire(editor: &mut Editor<Self>, now: UnixMillis) {
        match editor.form() {
            Form::Packed(bytes) => {
                let before = bytes.clone();
                let fields = Ref::<Self>::Packed(&before).iter();
                let expired = fields.filter(|field| field.is_expired(now));
                expired.for_each(|field| editor.remove_expired(&field.name));
            }
            Form::Large(hash) => {
                // Later entries of a page are the cheaper ones to remove.
                for key in hash.sweep(now).expired.iter().rev() {
                    editor.remove_expired(key.as_key().name);
                }
            }
        }
    }
}
