//! A small set in one run of bytes.
//!
//! Two little-endian bytes hold twice the number of members, plus one if the rest is a run of
//! [texts](super::texts). Otherwise it is a run of [integers](super::integers). The limits of both
//! are Redis's defaults.

use quorate_resp::parse_integer;

use super::integers::{self, Integers};
use super::member::{MAX_PACKED_BYTES, Member, Spelling};
use super::texts::{self, Texts};

const HEADER_BYTES: usize = 2;
const MAX_INTEGERS: usize = 512;
const MAX_TEXTS: usize = 128;

#[derive(Clone, Copy)]
pub(super) struct Packed<'a> {
    pub len: usize,
    pub has_texts: bool,
    run: &'a [u8],
}

impl<'a> Packed<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let (header, run) = bytes.split_first_chunk().unwrap_or((&[0; HEADER_BYTES], &[]));
        let header = usize::from(u16::from_le_bytes(*header));
        Self { len: header / 2, has_texts: header % 2 == 1, run }
    }

    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        if self.has_texts {
            texts::contains(self.run, member)
        } else {
            parse_integer(member).is_some_and(|value| integers::contains(self.run, value))
        }
    }

    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        let (texts, integers) = self.runs();
        texts.chain(integers.map(Spelling::of_integer)).map(Member::from)
    }

    pub fn member(self, index: usize) -> Member<'a> {
        let (mut texts, mut integers) = self.runs();
        let found = texts.nth(index).or_else(|| integers.nth(index).map(Spelling::of_integer));
        found.expect("the index is below the length").into()
    }

    /// One of the two is empty.
    fn runs(self) -> (Texts<'a>, Integers<'a>) {
        let (texts, integers) =
            if self.has_texts { (self.run, &[][..]) } else { (&[][..], self.run) };
        (Texts::new(texts), Integers::new(integers))
    }
}

/// Returns whether the member is new, or `None` if it is and there is no room for it.
#[inline]
pub(super) fn insert(bytes: &mut Vec<u8>, member: &[u8]) -> Option<bool> {
    let packed @ Packed { len, has_texts, .. } = Packed::new(bytes);
    let integer = if has_texts { None } else { parse_integer(member) };
    let max_len = if integer.is_some() { MAX_INTEGERS } else { MAX_TEXTS };
    if len >= max_len || member.len() > MAX_PACKED_BYTES {
        return packed.contains(member).then_some(false);
    }
    if len == 0 {
        bytes.resize(HEADER_BYTES, 0);
    } else if integer.is_none() && !has_texts {
        spell_out(bytes);
    }
    let is_new = match integer {
        Some(value) => integers::insert(bytes, HEADER_BYTES, value),
        None => texts::insert(bytes, HEADER_BYTES, member),
    };
    write_header(bytes, len + usize::from(is_new), integer.is_none());
    Some(is_new)
}

/// Returns whether the member was there.
pub(super) fn remove(bytes: &mut Vec<u8>, member: &[u8]) -> bool {
    let Packed { len, has_texts, .. } = Packed::new(bytes);
    let was_there = match has_texts {
        _ if len == 0 => false,
        true => texts::remove(bytes, HEADER_BYTES, member),
        false => parse_integer(member).is_some_and(|it| integers::remove(bytes, HEADER_BYTES, it)),
    };
    if was_there {
        write_header(bytes, len - 1, has_texts);
    }
    was_there
}

pub(super) fn is_valid(bytes: &[u8]) -> bool {
    let Packed { len, has_texts, run } = Packed::new(bytes);
    let (counted, max_len) = match has_texts {
        true => (texts::checked_len(run), MAX_TEXTS),
        false => (integers::checked_len(run), MAX_INTEGERS),
    };
    bytes.is_empty() || (counted == Some(len) && (1..=max_len).contains(&len))
}

/// Turns a run of integers into one of texts, and leaves the header to the caller.
#[cold]
fn spell_out(bytes: &mut Vec<u8>) {
    for value in Integers::new(&bytes.split_off(HEADER_BYTES)) {
        texts::insert(bytes, HEADER_BYTES, Spelling::of_integer(value).bytes());
    }
}

#[inline]
fn write_header(bytes: &mut Vec<u8>, len: usize, has_texts: bool) {
    let header = 2 * len as u16 + u16::from(has_texts);
    bytes[..HEADER_BYTES].copy_from_slice(&header.to_le_bytes());
    if len == 0 {
        bytes.clear();
    }
}
