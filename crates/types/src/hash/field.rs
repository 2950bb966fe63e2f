//! A field as readers get it, from either form of a hash.

use xxhash_rust::xxh3::Xxh3Default;

use crate::element::Text;
use crate::table::Entry;
use crate::{StringRef, UnixMillis};

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: Text<'a>,
    pub(super) value: FieldValue<'a>,
    pub deadline: Option<UnixMillis>,
}

#[derive(Clone, Copy)]
pub(super) enum FieldValue<'a> {
    Packed(Text<'a>),
    InTable(StringRef<'a>),
}

impl Field<'_> {
    #[inline]
    pub fn value(&self) -> StringRef<'_> {
        match &self.value {
            FieldValue::Packed(text) => (**text).into(),
            FieldValue::InTable(string) => *string,
        }
    }

    #[inline]
    pub fn is_expired(&self, now: UnixMillis) -> bool {
        self.deadline.is_some_and(|deadline| deadline.has_passed(now))
    }

    pub(super) fn digest(self) -> u64 {
        let mut digest = Xxh3Default::new();
        digest.update(&self.deadline.unwrap_or(UnixMillis::NEVER).0.to_le_bytes());
        digest.update(&(self.name.len() as u64).to_le_bytes());
        digest.update(&self.name);
        self.value().pieces().for_each(|run| digest.update(run));
        digest.digest()
    }
}

impl<'a> From<Entry<'a>> for Field<'a> {
    #[inline]
    fn from(Entry { key, value, deadline, .. }: Entry<'a>) -> Self {
        let value = value.string().expect("the table of a hash holds only strings");
        Self { name: key.name.into(), value: FieldValue::InTable(value), deadline }
    }
}
