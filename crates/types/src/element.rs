//! One element, as packed forms and leaves store it.
//!
//! | First byte | Element | Then |
//! |---|---|---|
//! | `00..=7f` | that many bytes | the bytes |
//! | `80..=df` | an integer from 0 to 95 | |
//! | `e0..=ef` | an integer below 4096, with these as its high bits | its low byte |
//! | `f0..=f7` | any other integer | 1 to 8 bytes, signed |
//! | `f8..=fb` | more bytes | their number in 1 to 4 bytes, then the bytes |
//!
//! Numbers are little-endian. Every text has exactly one encoding, the shortest, so two elements are
//! equal exactly when their encodings are.

use std::cmp::Ordering;
use std::io::Write;
use std::ops::{Deref, Range};

use quorate_resp::parse_integer;

use crate::MAX_STRING_BYTES;
use crate::format::{FormatError, ensure};

const TINY_INTEGER: u8 = 0x80;
const SMALL_INTEGER: u8 = 0xe0;
const INTEGER: u8 = 0xf0;
const LONG_BYTES: u8 = 0xf8;
/// No element begins with this byte or a higher one, so a layout may use them as marks.
pub const FIRST_FREE_BYTE: u8 = 0xfc;

/// The length of `i64::MIN` as text.
const MAX_DIGITS: usize = 20;

/// A string, field or member. To search, make one with [`Element::new`] and compare with `==`.
/// Elements are ordered as their texts are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element<'a> {
    Integer(i64),
    /// Never the canonical text of an integer.
    Bytes(&'a [u8]),
}

impl<'a> Element<'a> {
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        parse_integer(text).map_or(Self::Bytes(text), Self::Integer)
    }

    /// Its bytes, without allocating.
    #[inline]
    pub fn text(self) -> Text<'a> {
        Text(match self {
            Self::Bytes(bytes) => Held::Borrowed(bytes),
            Self::Integer(value) => {
                let (mut buffer, mut digits) = (itoa::Buffer::new(), [0; MAX_DIGITS]);
                let text = buffer.format(value).as_bytes();
                digits[..text.len()].copy_from_slice(text);
                Held::Digits(digits, text.len() as u8)
            }
        })
    }

    /// How many bytes [`Element::write`] appends.
    #[inline]
    pub fn encoded_len(self) -> usize {
        let (_, header_len, body) = self.parts();
        header_len + body.len()
    }

    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let (header, header_len, body) = self.parts();
        out.reserve(header_len + body.len());
        out.extend_from_slice(&header[..header_len]);
        out.extend_from_slice(body);
    }

    /// Writes it in place of `range`, which may be empty.
    pub fn splice(self, out: &mut Vec<u8>, range: Range<usize>) {
        let (header, header_len, body) = self.parts();
        let mut gap = resize_range(out, range, header_len + body.len());
        for part in [&header[..header_len], body] {
            gap.write_all(part).expect("the gap has the element's size");
        }
    }

    /// Takes one from the front of bytes that were written here, or have been checked.
    #[inline(always)]
    pub fn read(bytes: &mut &'a [u8]) -> Self {
        Self::decode(bytes).expect("stored elements are well formed")
    }

    /// Takes one from the front of any bytes.
    pub fn read_checked(bytes: &mut &'a [u8]) -> Result<Self, FormatError> {
        let before = bytes.len();
        let element = Self::decode(bytes).ok_or(FormatError::Invalid("an element is malformed"))?;
        if let Self::Bytes(text) = element {
            ensure(text.len() <= MAX_STRING_BYTES, "an element is too long")?;
            ensure(parse_integer(text).is_none(), "an integer is stored as text")?;
        }
        ensure(element.encoded_len() == before - bytes.len(), "an element is padded")?;
        Ok(element)
    }

    #[inline(always)]
    pub(crate) fn decode(bytes: &mut &'a [u8]) -> Option<Self> {
        let first = *bytes.split_off_first()?;
        Some(match first {
            ..TINY_INTEGER => Self::Bytes(bytes.split_off(..usize::from(first))?),
            TINY_INTEGER..SMALL_INTEGER => Self::Integer((first - TINY_INTEGER).into()),
            SMALL_INTEGER..INTEGER => {
                let low = *bytes.split_off_first()?;
                Self::Integer(u16::from_le_bytes([low, first - SMALL_INTEGER]).into())
            }
            INTEGER..LONG_BYTES => {
                let width = first - INTEGER + 1;
                let unused_bits = 64 - 8 * width;
                Self::Integer((read_number(bytes, width)? << unused_bits) as i64 >> unused_bits)
            }
            LONG_BYTES..FIRST_FREE_BYTE => {
                let len = read_number(bytes, first - LONG_BYTES + 1)?;
                Self::Bytes(bytes.split_off(..len as usize)?)
            }
            FIRST_FREE_BYTE.. => return None,
        })
    }

    /// A buffer that begins with the header, the header's length, and what follows it.
    #[inline(always)]
    fn parts(self) -> ([u8; 9], usize, &'a [u8]) {
        let (first, number, width, body): (u8, u64, u32, &[u8]) = match self {
            Self::Bytes(bytes) if bytes.len() < TINY_INTEGER.into() => {
                (bytes.len() as u8, 0, 0, bytes)
            }
            Self::Bytes(bytes) => {
                let extra = bytes.len().ilog2() / 8;
                (LONG_BYTES + extra as u8, bytes.len() as u64, extra + 1, bytes)
            }
            Self::Integer(value @ 0..96) => (TINY_INTEGER + value as u8, 0, 0, &[]),
            Self::Integer(value @ 96..4096) => {
                (SMALL_INTEGER + (value >> 8) as u8, value as u64, 1, &[])
            }
            Self::Integer(value) => {
                let extra = (64 - (value ^ value >> 63).leading_zeros()) / 8;
                (INTEGER + extra as u8, value as u64, extra + 1, &[])
            }
        };
        let mut header = [first; 9];
        header[1..].copy_from_slice(&number.to_le_bytes());
        (header, 1 + width as usize, body)
    }
}

impl Ord for Element<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bytes(left), Self::Bytes(right)) => left.cmp(right),
            _ => self.text().cmp(&other.text()),
        }
    }
}

impl PartialOrd for Element<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[inline(always)]
fn read_number(bytes: &mut &[u8], width: u8) -> Option<u64> {
    let number = bytes.split_off(..usize::from(width))?;
    Some(number.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// Makes `range` `len` bytes long by moving what follows it, and returns it to be filled.
pub(crate) fn resize_range(bytes: &mut Vec<u8>, range: Range<usize>, len: usize) -> &mut [u8] {
    let (old_len, end) = (bytes.len(), range.start + len);
    let new_len = old_len - range.len() + len;
    bytes.resize(old_len.max(new_len), 0);
    bytes.copy_within(range.end..old_len, end);
    bytes.truncate(new_len);
    &mut bytes[range.start..end]
}

/// The bytes of an element.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a>(Held<'a>);

#[derive(Clone, Copy, Debug)]
enum Held<'a> {
    Borrowed(&'a [u8]),
    Digits([u8; MAX_DIGITS], u8),
}

impl<'a> From<&'a [u8]> for Text<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Held::Borrowed(bytes))
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Held::Borrowed(bytes) => bytes,
            Held::Digits(digits, len) => &digits[..usize::from(*len)],
        }
    }
}

impl PartialEq for Text<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Text<'_> {}

impl std::hash::Hash for Text<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

/// The elements of a run that holds nothing else. It holds the bytes that are still unread.
#[derive(Clone, Copy, Default)]
pub struct Elements<'a>(pub &'a [u8]);

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        (!self.0.is_empty()).then(|| Element::read(&mut self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_text_comes_back() {
        let edges = (0..63).flat_map(|bit| [-1, 0, 1].map(|step| (1i64 << bit) + step));
        let integers = edges.flat_map(|it| [it, -it]).chain([95, 96, i64::MIN, i64::MAX]);
        let strings = [0, 1, 127, 128, 255, 256, 65535, 65536, 1 << 24].map(|len| "x".repeat(len));
        let odd = ["-0", "007", "+1", "9223372036854775808"].map(String::from);
        for text in integers.map(|it| it.to_string()).chain(strings).chain(odd) {
            let (element, mut bytes) = (Element::new(text.as_bytes()), vec![1, 2, 3]);
            element.splice(&mut bytes, 0..2);
            element.write(&mut bytes);
            assert_eq!(bytes.len(), 2 * element.encoded_len() + 1);
            let mut rest = &bytes[..];
            assert_eq!(Element::read_checked(&mut rest), Ok(element));
            assert_eq!(rest.split_off_first(), Some(&3));
            assert_eq!(*Element::read(&mut rest).text(), *text.as_bytes());
        }
    }

    #[test]
    fn only_the_shortest_encoding_is_accepted() {
        let bad: [&[u8]; 7] =
            [b"", b"\x02a", b"\x017", b"\xe0\x05", b"\xf1\x00\x01", b"\xf8\x01a", b"\xfc"];
        for mut bytes in bad {
            assert!(Element::read_checked(&mut bytes).is_err());
        }
    }
}
