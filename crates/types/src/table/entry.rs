//! A key with its value and deadline, and how they are packed into a page.
//!
//! ```text
//! kind       1 byte, for a packed collection only: the spilled flag and the kind's number
//! header     1 byte: three flags, and the length of the name if it is below 31
//! deadline   8 bytes, if flagged
//! name size  2 bytes, if the header says 31
//! namespace  1 byte of length and then the bytes, if flagged
//! name
//! value      the rest: the page knows where an entry ends
//! ```
//!
//! A spilled entry stops after its deadline. Numbers are little-endian.

use std::sync::Arc;

use super::key::{Key, OwnedKey};
use crate::{Kind, PIECE_BYTES, UnixMillis, Value, ValueRef};

/// The most bytes of key and value that are packed into a page.
pub const MAX_INLINE_BYTES: usize = 1024;

const HAS_DEADLINE: u8 = 0x80;
const HAS_NAMESPACE: u8 = 0x40;
const SPILLED: u8 = 0x20;
const LONG_NAME: u8 = 0x1f;

/// An entry as readers see it, whether it is inline or spilled.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: Key<'a>,
    pub value: ValueRef<'a>,
    pub deadline: Option<UnixMillis>,
}

impl Entry<'_> {
    #[inline]
    pub fn is_expired(&self, now: UnixMillis) -> bool {
        self.deadline.is_some_and(|deadline| deadline.has_passed(now))
    }

    /// A time before which neither the entry nor any of its elements expires.
    #[inline]
    pub fn due(&self) -> Option<UnixMillis> {
        self.deadline.into_iter().chain(self.value.due()).min()
    }

    /// Whether reading its key, its string or one of its elements can take long.
    #[inline]
    pub fn is_long(&self) -> bool {
        self.value.is_long() || self.key.byte_len() > PIECE_BYTES
    }
}

/// A key and value that live beside their page.
#[derive(Clone)]
pub struct Spill {
    pub(crate) key: OwnedKey,
    pub value: Value,
}

impl Spill {
    pub fn new(key: Key<'_>, value: Value) -> Arc<Self> {
        Arc::new(Self { key: key.into(), value })
    }

    /// Whether a snapshot stores some of it apart from its chunk.
    pub(crate) fn has_parts(&self) -> bool {
        self.key.is_long() || self.value.view().flat_bytes().is_none()
    }

    /// About how much this adds to the stored form of its chunk.
    pub(crate) fn stored_bytes(&self) -> usize {
        /// The id of a part takes about this much less than the part.
        const PART_BYTES_PER_BYTE: usize = 1024;
        let value = self.value.view();
        let value_bytes =
            value.flat_bytes().map_or(value.memory_bytes() / PART_BYTES_PER_BYTE, <[u8]>::len);
        self.key.as_key().byte_len().min(PIECE_BYTES) + value_bytes
    }
}

#[inline]
pub fn fits_inline(key: Key<'_>, value_len: usize) -> bool {
    key.byte_len() + value_len <= MAX_INLINE_BYTES && key.namespace.len() <= u8::MAX.into()
}

/// The part of an entry that is in the page.
#[derive(Clone, Copy)]
pub(crate) struct Packed<'a> {
    pub deadline: Option<UnixMillis>,
    /// The key and the value, which must [fit](fits_inline), unless they are spilled.
    pub inline: Option<(Key<'a>, Kind, &'a [u8])>,
}

impl<'a> Packed<'a> {
    #[inline(always)]
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let ([mut header], mut kind) = (take(&mut bytes)?, Kind::String);
        if header & SPILLED != 0 && header & LONG_NAME != 0 {
            kind = *Kind::ALL.get(usize::from(header ^ SPILLED))?;
            [header] = take(&mut bytes)?;
        }
        let deadline = match header & HAS_DEADLINE {
            0 => None,
            _ => Some(UnixMillis(i64::from_le_bytes(take(&mut bytes)?))),
        };
        if header & SPILLED != 0 {
            return bytes.is_empty().then_some(Self { deadline, inline: None });
        }
        let name_len = match header & LONG_NAME {
            LONG_NAME => u16::from_le_bytes(take(&mut bytes)?),
            short => short.into(),
        };
        let [namespace_len] = if header & HAS_NAMESPACE == 0 { [0] } else { take(&mut bytes)? };
        let namespace = bytes.split_off(..usize::from(namespace_len))?;
        let name = bytes.split_off(..usize::from(name_len))?;
        Some(Self { deadline, inline: Some((Key { namespace, name }, kind, bytes)) })
    }

    #[inline]
    pub fn len(&self) -> usize {
        let inline_len = self.inline.map_or(0, |(key, kind, value)| {
            let name_size = if key.name.len() < LONG_NAME.into() { 0 } else { 2 };
            let markers =
                usize::from(kind != Kind::String) + usize::from(!key.namespace.is_empty());
            name_size + markers + key.byte_len() + value.len()
        });
        1 + self.deadline.map_or(0, |_| 8) + inline_len
    }

    /// Fills `out`, which is [`Packed::len`] bytes long.
    #[inline]
    pub fn write(&self, mut out: &mut [u8]) {
        if let Some((_, kind, _)) = self.inline.filter(|(_, kind, _)| *kind != Kind::String) {
            put(&mut out, &[SPILLED | kind as u8]);
        }
        let (header, mut out) = out.split_first_mut().expect("an entry has a header");
        *header = 0;
        if let Some(deadline) = self.deadline {
            *header |= HAS_DEADLINE;
            put(&mut out, &deadline.0.to_le_bytes());
        }
        let Some((key, _, value)) = self.inline else {
            *header |= SPILLED;
            return;
        };
        if key.name.len() < LONG_NAME.into() {
            *header |= key.name.len() as u8;
        } else {
            *header |= LONG_NAME;
            put(&mut out, &(key.name.len() as u16).to_le_bytes());
        }
        if !key.namespace.is_empty() {
            *header |= HAS_NAMESPACE;
            put(&mut out, &[key.namespace.len() as u8]);
            put(&mut out, key.namespace);
        }
        put(&mut out, key.name);
        out.copy_from_slice(value);
    }
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*taken)
}

#[inline]
fn put(out: &mut &mut [u8], bytes: &[u8]) {
    out.split_off_mut(..bytes.len()).expect("the entry was measured").copy_from_slice(bytes);
}
