//! One element of a leaf: a tag, which tells its size from either side, and a body.
//!
//! If the tag's high bit is set, the body's first byte counts the bytes that the element shares
//! with the start of its leaf's stem. The other bits say how the rest is stored:
//!
//! | Tag | The rest |
//! |---|---|
//! | `00..=4f` | that many bytes |
//! | `50..=7b` | 1 to 44 digits, decimal or lower-case hexadecimal, two to a byte |
//! | `7c..=7f` | more bytes. Their number, in 1 to 4 bytes, is both before and after the body. |

use xxhash_rust::xxh3::Xxh3Default;

use crate::element::resize_range;

const SHARES: u8 = 0x80;
const DIGITS: u8 = 0x50;
const LONG: u8 = 0x7c;
const MAX_DIGITS: usize = (LONG - DIGITS) as usize;
const ALPHABET: &[u8; 16] = b"0123456789abcdef";

/// The most that an element takes beyond its own bytes.
pub(super) const MAX_OVERHEAD_BYTES: usize = 9;

/// A borrowed element.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    shared: &'a [u8],
    rest: &'a [u8],
    /// How many digits `rest` holds, or 0 if it is plain.
    digits: u8,
}

impl<'a> Item<'a> {
    #[inline]
    pub fn byte_len(self) -> usize {
        self.shared.len() + self.rest.len().max(self.digits.into())
    }

    /// Shows its bytes, in two runs.
    #[inline]
    pub fn with_runs<T>(self, show: impl FnOnce([&[u8]; 2]) -> T) -> T {
        let mut text = [[0; 2]; MAX_DIGITS / 2];
        let mut rest = self.rest;
        if self.digits > 0 {
            for (pair, byte) in text.iter_mut().zip(rest) {
                *pair = [byte >> 4, byte & 15].map(|digit| ALPHABET[usize::from(digit)]);
            }
            rest = &text.as_flattened()[..self.digits.into()];
        }
        show([self.shared, rest])
    }

    #[inline]
    pub fn is(self, text: &[u8]) -> bool {
        self.byte_len() == text.len()
            && self.with_runs(|[shared, rest]| text.ends_with(rest) && text.starts_with(shared))
    }

    /// Its bytes in one run, which is put together in `buffer`.
    pub fn text(self, buffer: &mut Vec<u8>) -> &[u8] {
        buffer.clear();
        self.with_runs(|runs| runs.into_iter().for_each(|run| buffer.extend_from_slice(run)));
        buffer
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.with_runs(|runs| runs.concat())
    }

    pub(crate) fn add_to(self, digest: &mut Xxh3Default) {
        digest.update(&(self.byte_len() as u64).to_le_bytes());
        self.with_runs(|runs| runs.into_iter().for_each(|run| digest.update(run)));
    }

    /// `body` has the size that `tag` calls for.
    #[inline(always)]
    pub(super) fn decode(tag: u8, body: &'a [u8], stem: &'a [u8]) -> Option<Self> {
        let (form, width) = (tag & !SHARES, length_width(tag));
        let mut rest = &body[width..body.len() - width];
        let shared_len = if tag & SHARES == 0 { 0 } else { *rest.split_off_first()? };
        let digits = if (DIGITS..LONG).contains(&form) { form - DIGITS + 1 } else { 0 };
        Some(Self { shared: stem.get(..shared_len.into())?, rest, digits })
    }
}

/// The size of the body of `tag`. `edge` gives that many of its first or last bytes.
#[inline(always)]
pub(super) fn body_len<'a>(tag: u8, edge: impl FnOnce(usize) -> Option<&'a [u8]>) -> Option<usize> {
    let rest_len = match tag & !SHARES {
        len @ ..DIGITS => len.into(),
        form @ DIGITS..LONG => usize::from(form - DIGITS) / 2 + 1,
        LONG.. => {
            let length = edge(length_width(tag))?;
            length.iter().rfold(0, |len, &byte| len << 8 | usize::from(byte)) + 2 * length.len()
        }
    };
    Some(rest_len + usize::from(tag & SHARES != 0))
}

#[inline(always)]
fn length_width(tag: u8) -> usize {
    (tag & !SHARES).saturating_sub(LONG - 1).into()
}

/// An element that is about to be stored.
pub(super) struct Encoded<'a> {
    pub tag: u8,
    shared_len: u8,
    rest: &'a [u8],
}

impl<'a> Encoded<'a> {
    /// `stem` is at most 255 bytes.
    #[inline]
    pub fn new(text: &'a [u8], stem: &[u8]) -> Self {
        let shared_len = text.iter().zip(stem).take_while(|(ours, its)| ours == its).count();
        // Counting one shared byte would save nothing.
        let shared_len = if shared_len > 1 { shared_len } else { 0 };
        let rest = &text[shared_len..];
        let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let form = match rest.len() {
            len @ 2..=MAX_DIGITS if rest.iter().all(is_digit) => DIGITS + len as u8 - 1,
            len if len < DIGITS.into() => len as u8,
            len => LONG + (len.ilog2() / 8) as u8,
        };
        let tag = if shared_len > 0 { form | SHARES } else { form };
        Self { tag, shared_len: shared_len as u8, rest }
    }

    #[inline]
    pub fn body_len(&self) -> usize {
        let length = self.rest.len().to_le_bytes();
        body_len(self.tag, |width| length.get(..width)).expect("a length fits its width")
    }

    /// Inserts the body at `offset`.
    #[inline]
    pub fn insert_body(&self, out: &mut Vec<u8>, offset: usize) {
        let mut body = resize_range(out, offset..offset, self.body_len());
        if let width @ 1.. = length_width(self.tag) {
            let (length, end) = (&self.rest.len().to_le_bytes()[..width], body.len() - width);
            body[..width].copy_from_slice(length);
            body[end..].copy_from_slice(length);
            body = &mut body[width..end];
        }
        if self.shared_len > 0 {
            *body.split_off_first_mut().expect("the body was measured") = self.shared_len;
        }
        if body.len() == self.rest.len() {
            return body.copy_from_slice(self.rest);
        }
        let value = |digit: &u8| (digit & 15) + 9 * (digit >> 6);
        for (byte, pair) in body.iter_mut().zip(self.rest.chunks(2)) {
            *byte = value(&pair[0]) << 4 | pair.get(1).map_or(0, value);
        }
    }
}
