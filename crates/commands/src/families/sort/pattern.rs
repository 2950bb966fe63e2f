//! The patterns of `BY` and `GET`, which name a string or a hash's field for each element.

use memchr::{memchr, memmem};
use quorate_keyspace::{Slot, StringRef};

use super::texts::{BYTES_PER_UNIT, Span, Texts};
use crate::Budget;
use crate::families::hash::with_fields;
use crate::families::prelude::*;

#[derive(Clone, Copy)]
pub(super) enum Pattern<'a> {
    /// `#`
    Element,
    /// It has no star, and names nothing.
    Constant,
    /// `before*after`, or `before*after->field`
    Lookup { before: &'a [u8], after: &'a [u8], field: Option<&'a [u8]> },
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let Some(star) = memchr(b'*', text) else {
            return if text == b"#" { Self::Element } else { Self::Constant };
        };
        let (before, after) = (&text[..star], &text[star + 1..]);
        match memmem::find(after, b"->").filter(|arrow| arrow + 2 < after.len()) {
            Some(at) => Self::Lookup { before, after: &after[..at], field: Some(&after[at + 2..]) },
            None => Self::Lookup { before, after, field: None },
        }
    }

    fn byte_len(self) -> usize {
        let Self::Lookup { before, after, field } = self else { return 0 };
        before.len() + after.len() + field.map_or(0, <[u8]>::len)
    }

    /// Adds what it names for `element` to `texts`. A key of another type counts as missing.
    pub fn fetch(
        self,
        view: &mut View,
        element: &[u8],
        texts: &mut Texts,
        budget: &mut Budget,
    ) -> Result<Option<Span>, CommandError> {
        budget.spend(1 + (self.byte_len() + element.len()) / BYTES_PER_UNIT)?;
        let mut add = |value: StringRef| texts.add(value.len(), value.pieces(), budget);
        match self {
            Self::Element => add(element.into()).map(Some),
            Self::Constant => Ok(None),
            Self::Lookup { before, after, field } => {
                let key = [before, element, after].concat();
                // Each is a lookup of its own for `keymiss` and `INFO`, even in a command that writes.
                view.count_lookups(true);
                let Some(field) = field else {
                    return view.string(&key).ok().flatten().map(add).transpose();
                };
                with_fields(view, &key, [field], |hash| hash.get(field).map(|it| add(it.value())))
                    .unwrap_or_default()
                    .transpose()
            }
        }
    }
}

/// The slot of every key that `text` can form: its hash tag must end before any wildcard.
pub(super) fn slot_of(text: &[u8]) -> Option<Slot> {
    let Some(wildcard) = text.iter().position(|byte| b"*?[\\".contains(byte)) else {
        return Some(Slot::of(text));
    };
    let fixed = &text[..wildcard];
    let tag = &fixed[memchr(b'{', fixed)? + 1..];
    (memchr(b'}', tag)? > 0).then(|| Slot::of(fixed))
}
