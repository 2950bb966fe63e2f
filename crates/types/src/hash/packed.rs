//! A small hash in one run of bytes: its fields in the order they came.
//!
//! ```text
//! hash    [fc, the earliest deadline] field ...
//! field   [fd, its deadline] name value
//! ```
//!
//! Names and values are [elements](crate::element), and a deadline is six little-endian bytes.
//! The hash begins with a deadline exactly when some field has one.

use std::ops::Range;

use super::{Field, FieldValue, MAX_FIELD_DEADLINE};
use crate::element::{Element, FIRST_FREE_BYTE, resize_range};
use crate::format::{FormatError, ensure};
use crate::{Expiry, UnixMillis};

const MAX_FIELDS: usize = 128;
const MAX_BYTES: usize = 8 << 10;

const EARLIEST: u8 = FIRST_FREE_BYTE;
const DEADLINE: u8 = FIRST_FREE_BYTE + 1;
/// A deadline with its mark.
const MARKED_BYTES: usize = 7;
/// The most that one change adds beside a name and a value.
const OVERHEAD_BYTES: usize = 2 * MARKED_BYTES + 6;

/// A field as it is stored.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub name: Element<'a>,
    value: Element<'a>,
    pub deadline: Option<UnixMillis>,
}

impl<'a> From<Stored<'a>> for Field<'a> {
    #[inline]
    fn from(Stored { name, value, deadline }: Stored<'a>) -> Self {
        Self { name: name.text(), value: FieldValue::Packed(value.text()), deadline }
    }
}

/// Holds the bytes that are still unread.
pub(super) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn new(mut bytes: &'a [u8]) -> Self {
        read_deadline(&mut bytes, EARLIEST);
        Self(bytes)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Stored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Stored<'a>> {
        if self.0.is_empty() {
            return None;
        }
        let deadline = read_deadline(&mut self.0, DEADLINE);
        let name = Element::read(&mut self.0);
        Some(Stored { name, value: Element::read(&mut self.0), deadline })
    }
}

#[inline]
pub(super) fn earliest(mut bytes: &[u8]) -> Option<UnixMillis> {
    read_deadline(&mut bytes, EARLIEST)
}

/// A field and where it is, or else how many there are.
#[inline]
pub(super) fn find<'a>(
    bytes: &'a [u8],
    name: Element,
) -> Result<(Range<usize>, Stored<'a>), usize> {
    let (mut fields, mut len) = (Fields::new(bytes), 0usize);
    loop {
        let start = bytes.len() - fields.0.len();
        let field = fields.next().ok_or(len)?;
        if field.name == name {
            return Ok((start..bytes.len() - fields.0.len(), field));
        }
        len += 1;
    }
}

/// Returns whether the field is new and what its deadline now is, or `None` if there is no room.
#[inline]
pub(super) fn put(
    bytes: &mut Vec<u8>,
    name: &[u8],
    value: &[u8],
    expiry: Expiry,
) -> Option<(bool, Option<UnixMillis>)> {
    if !has_room(bytes, name.len() + value.len()) {
        return None;
    }
    let (name, value) = (Element::new(name), Element::new(value));
    let (start, old, is_new) = match find(bytes, name) {
        Ok((range, Stored { value: old_value, deadline, .. })) => {
            let old_value = range.end - old_value.encoded_len()..range.end;
            value.splice(bytes, old_value);
            (range.start, deadline, false)
        }
        Err(MAX_FIELDS..) => return None,
        Err(_) => {
            let start = bytes.len();
            name.write(bytes);
            value.write(bytes);
            (start, None, true)
        }
    };
    let deadline = expiry.applied_to(old);
    change_deadline(bytes, start, old, deadline);
    Some((is_new, deadline))
}

/// Returns whether the field is there, or `None` if there is no room.
pub(super) fn set_deadline(
    bytes: &mut Vec<u8>,
    name: &[u8],
    deadline: Option<UnixMillis>,
) -> Option<bool> {
    let Ok((range, Stored { deadline: old, .. })) = find(bytes, Element::new(name)) else {
        return Some(false);
    };
    has_room(bytes, 0).then(|| {
        change_deadline(bytes, range.start, old, deadline);
        true
    })
}

/// Returns whether the field was there.
pub(super) fn remove(bytes: &mut Vec<u8>, name: &[u8]) -> bool {
    let Ok((range, Stored { deadline, .. })) = find(bytes, Element::new(name)) else {
        return false;
    };
    bytes.drain(range);
    update_earliest(bytes, deadline, None);
    true
}

pub(super) fn check(bytes: &[u8]) -> Result<(), FormatError> {
    let (mut unread, mut len) = (Fields::new(bytes).0, 0);
    while !unread.is_empty() {
        let deadline = read_deadline(&mut unread, DEADLINE);
        ensure(deadline <= Some(MAX_FIELD_DEADLINE), "a field's deadline is out of range")?;
        Element::read_checked(&mut unread)?;
        Element::read_checked(&mut unread)?;
        len += 1;
    }
    ensure(len <= MAX_FIELDS && bytes.len() <= MAX_BYTES, "a packed hash is too big")?;
    ensure(earliest(bytes) == find_earliest(bytes), "a hash misstates its earliest deadline")
}

#[inline]
fn has_room(bytes: &[u8], more_bytes: usize) -> bool {
    bytes.len() + more_bytes + OVERHEAD_BYTES <= MAX_BYTES
}

/// Changes the deadline of the field at `start`.
#[inline]
fn change_deadline(
    bytes: &mut Vec<u8>,
    start: usize,
    old: Option<UnixMillis>,
    new: Option<UnixMillis>,
) {
    if old != new {
        write_deadline(bytes, start, DEADLINE, new);
        update_earliest(bytes, old, new);
    }
}

/// Follows one field's deadline going from `old` to `new`.
fn update_earliest(bytes: &mut Vec<u8>, old: Option<UnixMillis>, new: Option<UnixMillis>) {
    let stated = earliest(bytes);
    let earliest = match old {
        Some(_) if old == stated => find_earliest(bytes),
        _ => stated.into_iter().chain(new).min(),
    };
    if earliest != stated {
        write_deadline(bytes, 0, EARLIEST, earliest);
    }
}

fn find_earliest(bytes: &[u8]) -> Option<UnixMillis> {
    Fields::new(bytes).filter_map(|field| field.deadline).min()
}

/// Takes a deadline from the front of `bytes`, if they begin with `mark`.
#[inline(always)]
fn read_deadline(bytes: &mut &[u8], mark: u8) -> Option<UnixMillis> {
    let (marked, rest) = bytes.split_first_chunk::<MARKED_BYTES>().filter(|it| it.0[0] == mark)?;
    let mut number = [0; 8];
    number[..MARKED_BYTES - 1].copy_from_slice(&marked[1..]);
    *bytes = rest;
    Some(UnixMillis(i64::from_le_bytes(number)))
}

/// Adds, replaces or removes the deadline with `mark` at `start`.
fn write_deadline(bytes: &mut Vec<u8>, start: usize, mark: u8, deadline: Option<UnixMillis>) {
    let old = start..start + if bytes[start] == mark { MARKED_BYTES } else { 0 };
    let marked = deadline.map(|deadline| ((deadline.0 << 8) | i64::from(mark)).to_le_bytes());
    let marked = marked.as_ref().map_or(&[][..], |marked| &marked[..MARKED_BYTES]);
    resize_range(bytes, old, marked.len()).copy_from_slice(marked);
}
