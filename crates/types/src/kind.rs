//! The list of data types, and the way from a type's number to its code.

use std::io;
use std::marker::PhantomData;

use bincode::{Decode, Encode};

use crate::array::Array;
use crate::export::Export;
use crate::format::{self, FormatError, Reader};
use crate::hash::Hash;
use crate::list::List;
use crate::set::Set;
use crate::sorted_set::SortedSet;
use crate::stream::Stream;
use crate::{Collection, Draft, Editor, Loader, Ref, UnixMillis, Value, ValueRef};

/// A data type. Its position here is stored, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Kind {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Array,
    Stream,
}

/// A key holds another type than the one asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::String,
        Self::List,
        Self::Set,
        Self::SortedSet,
        Self::Hash,
        Self::Array,
        Self::Stream,
    ];

    /// The name that `TYPE` replies with.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Array => "array",
            Self::Stream => "stream",
        }
    }

    /// The code of any type but strings.
    #[inline]
    pub(crate) fn code(self) -> Option<&'static dyn Code> {
        match self {
            Self::String => None,
            Self::List => Some(&PhantomData::<List>),
            Self::Set => Some(&PhantomData::<Set>),
            Self::SortedSet => Some(&PhantomData::<SortedSet>),
            Self::Hash => Some(&PhantomData::<Hash>),
            Self::Array => Some(&PhantomData::<Array>),
            Self::Stream => Some(&PhantomData::<Stream>),
        }
    }
}

/// The functions of a [`Collection`], for callers that know only its [`Kind`].
pub(crate) trait Code {
    fn replay(&self, value: &mut Value, draft: &mut Draft, edits: &[u8])
    -> Result<(), FormatError>;
    fn expire(&self, value: &mut Value, draft: &mut Draft, now: UnixMillis);
    fn check_packed(&self, packed: &[u8]) -> Result<(), FormatError>;
    fn load(&self, loader: &mut Loader, head: &mut Reader) -> io::Result<Value>;
    fn due(&self, value: ValueRef) -> Option<UnixMillis>;
    fn digest(&self, value: ValueRef) -> u64;
    fn encoding(&self, value: ValueRef) -> &'static str;
    fn export(&self, value: ValueRef, cursor: u64, edits: &mut Vec<u8>) -> io::Result<Option<u64>>;
}

impl<C: Export> Code for PhantomData<C> {
    fn replay(
        &self,
        value: &mut Value,
        draft: &mut Draft,
        edits: &[u8],
    ) -> Result<(), FormatError> {
        let (mut editor, mut edits) = (Editor::<C>::new(value, draft), Reader::new(edits));
        while !edits.is_empty() {
            C::replay(&mut editor, edits.read()?)?;
        }
        Ok(())
    }

    fn expire(&self, value: &mut Value, draft: &mut Draft, now: UnixMillis) {
        C::expire(&mut Editor::new(value, draft), now);
    }

    fn check_packed(&self, packed: &[u8]) -> Result<(), FormatError> {
        C::check_packed(packed)
    }

    fn load(&self, loader: &mut Loader, head: &mut Reader) -> io::Result<Value> {
        Ok(Value::Large(Box::new(C::load(loader, head)?)))
    }

    fn due(&self, value: ValueRef) -> Option<UnixMillis> {
        C::due(typed(value))
    }

    fn digest(&self, value: ValueRef) -> u64 {
        C::digest(typed(value))
    }

    fn encoding(&self, value: ValueRef) -> &'static str {
        C::encoding(typed(value))
    }

    fn export(&self, value: ValueRef, cursor: u64, edits: &mut Vec<u8>) -> io::Result<Option<u64>> {
        let Ref::Large(large) = typed::<C>(value) else {
            unreachable!("only large values have runs")
        };
        large.export(cursor, &mut |edit| format::write(edits, edit))
    }
}

#[inline]
fn typed<C: Collection>(value: ValueRef<'_>) -> Ref<'_, C> {
    value.collection().expect("the code was picked by the value's kind")
}
