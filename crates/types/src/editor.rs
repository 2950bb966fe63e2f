//! Changing a collection, on a leader and in replay alike.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::table::KeyHasher;
use crate::{Collection, Ref, Shelf, Value, format};

/// What an [`Editor`] needs beside its value, and what it leaves behind.
pub struct Draft {
    hasher: KeyHasher,
    /// Where the blocks that are sealed are counted.
    pub shelf: Option<Arc<Shelf>>,
    /// The changes so far, unless they are being replayed.
    pub edits: Vec<u8>,
    /// How many there were.
    pub count: usize,
    pub is_replay: bool,
    /// `None` while nobody listens.
    pub announcements: Option<Vec<Announcement>>,
}

/// An event for keyspace notifications.
pub struct Announcement {
    pub event: &'static str,
    /// The fields that it is about, where a type names them.
    pub parts: Vec<Box<[u8]>>,
}

impl Draft {
    pub fn new(hasher: KeyHasher) -> Self {
        Self {
            hasher,
            shelf: None,
            edits: Vec::new(),
            count: 0,
            is_replay: false,
            announcements: None,
        }
    }
}

/// A collection that is being changed. Each of its type's methods logs the change that it makes,
/// and logs nothing if it makes none.
pub struct Editor<'a, C> {
    value: &'a mut Value,
    draft: &'a mut Draft,
    collection: PhantomData<C>,
}

/// The two forms of a collection, for its own code to change.
pub(crate) enum Form<'a, C> {
    Packed(&'a mut Vec<u8>),
    Large(&'a mut C),
}

impl<'a, C: Collection> Editor<'a, C> {
    /// `value` must be of the kind of `C`.
    #[inline]
    pub fn new(value: &'a mut Value, draft: &'a mut Draft) -> Self {
        Self { value, draft, collection: PhantomData }
    }

    #[inline]
    pub fn get(&self) -> Ref<'_, C> {
        self.value.view().collection().expect("an editor has a value of its own kind")
    }

    /// Names an event, in place of the one that the edit began with.
    pub fn announce<'p>(&mut self, event: &'static str, parts: impl IntoIterator<Item = &'p [u8]>) {
        if let Some(announcements) = &mut self.draft.announcements {
            let parts = parts.into_iter().map(Box::from).collect();
            announcements.push(Announcement { event, parts });
        }
    }

    /// Adds a part to the last announcement if that is of `event`, and otherwise starts one.
    #[inline]
    pub fn announce_part(&mut self, event: &'static str, part: &[u8]) {
        match self.draft.announcements.as_mut().and_then(|all| all.last_mut()) {
            Some(last) if last.event == event => last.parts.push(part.into()),
            _ => self.announce(event, [part]),
        }
    }

    /// Whether anybody hears of what is announced.
    pub fn is_heard(&self) -> bool {
        self.draft.announcements.is_some()
    }

    #[inline]
    pub(crate) fn form(&mut self) -> Form<'_, C> {
        match self.value {
            Value::Packed(_, packed) => Form::Packed(packed),
            Value::Large(large) => {
                let large: &mut dyn Any = &mut **large;
                Form::Large(large.downcast_mut().expect("an editor has a value of its own kind"))
            }
            Value::String(_) => unreachable!("an editor has a value of its own kind"),
        }
    }

    /// Takes `large`, which has the same elements, as the collection's form from now on.
    pub(crate) fn promote(&mut self, large: C) {
        *self.value = Value::Large(Box::new(large));
    }

    pub(crate) fn shelf(&self) -> Option<&Arc<Shelf>> {
        self.draft.shelf.as_ref()
    }

    pub(crate) fn hasher(&self) -> &KeyHasher {
        &self.draft.hasher
    }

    #[inline]
    pub(crate) fn log(&mut self, edit: C::Edit<'_>) {
        self.draft.count += 1;
        if !self.draft.is_replay {
            format::write(&mut self.draft.edits, edit);
        }
    }
}
