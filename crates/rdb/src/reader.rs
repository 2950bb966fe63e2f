//! Reads a payload's footer, lengths and strings.
//!
//! ```text
//! 00nnnnnn                  a length below 64
//! 01nnnnnn nnnnnnnn         a length below 16,384
//! 0x80, 0x81                a length in the next 4 or 8 bytes, big-endian
//! 0xc0, 0xc1, 0xc2          a string that is an integer of 1, 2 or 4 bytes, little-endian
//! 0xc3                      a string in LZF: its stored length, its own length, the bytes
//! ```

use std::borrow::Cow;

use crate::{CHECKSUM, Error, MAX_EXPANDED_BYTES, VERSION, ensure};

/// Three bytes of LZF stand for at most 264.
const MAX_LZF_RATIO: usize = 88;

/// The unread part of a payload's body.
pub struct Reader<'a> {
    rest: &'a [u8],
    expanded_bytes: usize,
}

impl<'a> Reader<'a> {
    /// Checks the footer of `payload`. A checksum of zero means that none was computed.
    pub fn open(payload: &'a [u8]) -> Result<Self, Error> {
        let (summed, checksum) = payload.split_last_chunk().ok_or(Error::Footer)?;
        let (body, version) = summed.split_last_chunk().ok_or(Error::Footer)?;
        let checksum = u64::from_le_bytes(*checksum);
        let is_sound = u16::from_le_bytes(*version) <= VERSION
            && (checksum == 0 || checksum == CHECKSUM.checksum(summed));
        is_sound.then(|| Self::new(body)).ok_or(Error::Footer)
    }

    pub(crate) fn new(rest: &'a [u8]) -> Self {
        Self { rest, expanded_bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn byte(&mut self) -> Result<u8, Error> {
        self.array().map(|[byte]| byte)
    }

    pub fn length(&mut self) -> Result<u64, Error> {
        match self.byte()? {
            first @ ..0x40 => Ok(first.into()),
            first @ 0x40..0x80 => Ok(u16::from_be_bytes([first & 0x3f, self.byte()?]).into()),
            0x80 => Ok(u32::from_be_bytes(self.array()?).into()),
            0x81 => Ok(u64::from_be_bytes(self.array()?)),
            _ => Err(Error::Format),
        }
    }

    pub fn string(&mut self) -> Result<Cow<'a, [u8]>, Error> {
        if self.peek()? < 0xc0 {
            let len = self.length()?;
            return self.bytes(len).map(Cow::Borrowed);
        }
        match self.byte()? {
            first @ 0xc0..=0xc2 => self.signed(1 << (first & 3)).map(decimal),
            0xc3 => self.expand().map(Cow::Owned),
            _ => Err(Error::Format),
        }
    }

    pub(crate) fn peek(&self) -> Result<u8, Error> {
        self.rest.first().copied().ok_or(Error::Format)
    }

    pub(crate) fn bytes(&mut self, len: u64) -> Result<&'a [u8], Error> {
        let len = usize::try_from(len).or(Err(Error::Format))?;
        self.rest.split_off(..len).ok_or(Error::Format)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or(Error::Format)?;
        self.rest = rest;
        Ok(*taken)
    }

    /// A little-endian integer of 1 to 8 bytes.
    pub(crate) fn signed(&mut self, width: usize) -> Result<i64, Error> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.bytes(width as u64)?);
        Ok(i64::from_le_bytes(bytes) >> (64 - 8 * width))
    }

    pub(crate) fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn expand(&mut self) -> Result<Vec<u8>, Error> {
        let (stored_len, len) = (self.length()?, self.length()?);
        let stored = self.bytes(stored_len)?;
        ensure(len <= (stored.len() * MAX_LZF_RATIO) as u64)?;
        self.expanded_bytes += len as usize;
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            return Err(Error::TooLarge);
        }
        lzf_rust::decompress_into_vec(stored, len as usize).or(Err(Error::Format))
    }
}

pub(crate) fn decimal<'a>(number: i64) -> Cow<'a, [u8]> {
    Cow::Owned(number.to_string().into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Writer;

    fn expand(stored_len: usize, len: usize) -> Result<usize, Error> {
        let mut writer = Writer::default();
        writer.byte(0xc3);
        writer.length(stored_len as u64);
        writer.length(len as u64);
        writer.bytes(&vec![0; stored_len]);
        Reader::open(&writer.seal(VERSION))?.string().map(|string| string.len())
    }

    #[test]
    fn a_stated_length_is_checked_before_it_is_allocated() {
        assert_eq!(expand(2, 1), Ok(1));
        assert_eq!(expand(2, usize::MAX), Err(Error::Format));
        assert_eq!(expand(13 << 20, MAX_EXPANDED_BYTES + 1), Err(Error::TooLarge));
    }
}
