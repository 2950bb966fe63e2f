//! Short strings in the order they came, each without the start that it shares with the one before.
//! Members of one set tend to begin alike, as `user:1041` and `user:977` do.
//!
//! ```text
//! lengths   1 byte: that of the shared start in the high four bits, that of the ending in the low
//! shared    1 byte, if its four bits say 15
//! length    1 byte, if its four bits say 15
//! ending
//! ```

use std::ops::Range;

use super::member::{MAX_PACKED_BYTES, Spelling};
use crate::element::resize_range;

const IN_OWN_BYTE: usize = 15;

/// One text as it is stored.
#[derive(Clone, Copy)]
struct Stored<'a> {
    shared: usize,
    ending: &'a [u8],
}

impl<'a> Stored<'a> {
    /// Takes one from the front of `run`, unless that is empty or cut short.
    #[inline(always)]
    fn read(run: &mut &'a [u8]) -> Option<Self> {
        let lengths = usize::from(*run.split_off_first()?);
        let mut length = |bits| match bits {
            IN_OWN_BYTE => run.split_off_first().map(|&byte| usize::from(byte)),
            _ => Some(bits),
        };
        let (shared, len) = (length(lengths >> 4)?, length(lengths & 15)?);
        Some(Self { shared, ending: run.split_off(..len)? })
    }

    #[inline]
    fn write(self, bytes: &mut Vec<u8>, range: Range<usize>) {
        let Self { shared, ending } = self;
        let lengths = (shared.min(IN_OWN_BYTE) << 4) | ending.len().min(IN_OWN_BYTE);
        let (mut header, mut header_len) = ([lengths as u8; 3], 1);
        for length in [shared, ending.len()].into_iter().filter(|&it| it >= IN_OWN_BYTE) {
            header[header_len] = length as u8;
            header_len += 1;
        }
        let gap = resize_range(bytes, range, header_len + ending.len());
        gap[..header_len].copy_from_slice(&header[..header_len]);
        gap[header_len..].copy_from_slice(ending);
    }
}

pub(super) struct Texts<'a> {
    unread: &'a [u8],
    previous: Spelling,
}

impl<'a> Texts<'a> {
    pub fn new(run: &'a [u8]) -> Self {
        Self { unread: run, previous: Spelling::EMPTY }
    }
}

impl Iterator for Texts<'_> {
    type Item = Spelling;

    #[inline]
    fn next(&mut self) -> Option<Spelling> {
        let Stored { shared, ending } = Stored::read(&mut self.unread)?;
        self.previous.replace_from(shared, ending);
        Some(self.previous)
    }
}

/// The offset of `text` in `run`, or else how much of it the last text begins with. It spells
/// nothing out.
#[inline]
fn find(run: &[u8], text: &[u8]) -> Result<usize, usize> {
    let (mut unread, mut matched) = (run, 0);
    loop {
        let offset = run.len() - unread.len();
        let Stored { shared, ending } = Stored::read(&mut unread).ok_or(matched)?;
        // One that shares more differs from `text` just where the one before did.
        if shared <= matched {
            let same = ending.iter().zip(&text[shared..]).take_while(|(a, b)| a == b).count();
            matched = shared + same;
            if same == ending.len() && matched == text.len() {
                return Ok(offset);
            }
        }
    }
}

#[inline]
pub(super) fn contains(run: &[u8], text: &[u8]) -> bool {
    find(run, text).is_ok()
}

/// Adds `text` to the run that is `bytes` from `start` on. Returns whether it is new.
#[inline]
pub(super) fn insert(bytes: &mut Vec<u8>, start: usize, text: &[u8]) -> bool {
    let Err(shared) = find(&bytes[start..], text) else { return false };
    let end = bytes.len();
    Stored { shared, ending: &text[shared..] }.write(bytes, end..end);
    true
}

/// Takes `text` from the run that is `bytes` from `start` on. Returns whether it was there.
pub(super) fn remove(bytes: &mut Vec<u8>, start: usize, text: &[u8]) -> bool {
    let Ok(offset) = find(&bytes[start..], text) else { return false };
    let mut unread = &bytes[start + offset..];
    let Some((gone, next)) = Stored::read(&mut unread).zip(Stored::read(&mut unread)) else {
        bytes.truncate(start + offset);
        return true;
    };
    let mut spelling = Spelling::EMPTY;
    spelling.replace_from(0, text);
    spelling.replace_from(next.shared, next.ending);
    let (shared, both) = (gone.shared.min(next.shared), start + offset..bytes.len() - unread.len());
    Stored { shared, ending: &spelling.bytes()[shared..] }.write(bytes, both);
    true
}

/// How many texts any bytes hold, if they are a valid run.
pub(super) fn checked_len(mut run: &[u8]) -> Option<usize> {
    let (mut len, mut previous_bytes) = (0, 0);
    while !run.is_empty() {
        let Stored { shared, ending } = Stored::read(&mut run)?;
        if shared > previous_bytes || shared + ending.len() > MAX_PACKED_BYTES {
            return None;
        }
        (len, previous_bytes) = (len + 1, shared + ending.len());
    }
    Some(len)
}
