//! Writes the payload of one value, with nothing packed or compressed.
//!
//! Its version is the first that has its encoding, so older servers accept whatever they can hold.

use crate::value::code;
use crate::{ArrayEncoding, Error, Field, MAX_EXPANDED_BYTES, Writer};

const PLAIN_VERSION: u16 = 9;
const FIELD_DEADLINE_VERSION: u16 = 12;
const ARRAY_VERSION: u16 = 14;

/// A payload that still needs the elements that it was begun for, each by the method of its type.
pub struct Dump {
    body: Writer,
    version: u16,
    /// For a hash with deadlines, the one that they count from.
    earliest_ms: Option<u64>,
}

impl Dump {
    /// A whole string, of `len` bytes.
    pub fn string<'a>(len: usize, pieces: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut dump = Self::counted(code::STRING, len as u64);
        pieces.into_iter().for_each(|piece| dump.body.bytes(piece));
        dump
    }

    pub fn list(len: usize) -> Self {
        Self::counted(code::LIST, len as u64)
    }

    pub fn set(len: usize) -> Self {
        Self::counted(code::SET, len as u64)
    }

    pub fn sorted_set(len: usize) -> Self {
        Self::counted(code::SORTED_SET, len as u64)
    }

    /// `earliest_ms` is the least of the fields' deadlines.
    pub fn hash(len: usize, earliest_ms: Option<u64>) -> Self {
        let Some(origin_ms) = earliest_ms else { return Self::counted(code::HASH, len as u64) };
        let mut body = Writer::default();
        body.byte(code::EXPIRING_HASH);
        body.bytes(&origin_ms.to_le_bytes());
        body.length(len as u64);
        Self { body, version: FIELD_DEADLINE_VERSION, earliest_ms }
    }

    pub fn array(count: u64, last_insert: Option<u64>) -> Self {
        let mut dump = Self { version: ARRAY_VERSION, ..Self::counted(code::ARRAY, count) };
        dump.body.length(last_insert.is_some().into());
        last_insert.into_iter().for_each(|index| dump.body.length(index));
        dump
    }

    /// For a list or a set.
    pub fn element(&mut self, element: &[u8]) -> Result<(), Error> {
        if self.body.byte_len() + element.len() > MAX_EXPANDED_BYTES {
            return Err(Error::TooLarge);
        }
        self.body.string(element);
        Ok(())
    }

    pub fn scored(&mut self, member: &[u8], score: f64) -> Result<(), Error> {
        self.element(member)?;
        self.body.bytes(&score.to_le_bytes());
        Ok(())
    }

    pub fn field(&mut self, field: Field) -> Result<(), Error> {
        if let Some(earliest_ms) = self.earliest_ms {
            self.body.length(field.deadline_ms.map_or(0, |ms| ms - earliest_ms + 1));
        }
        self.element(field.name)?;
        self.element(field.value)
    }

    pub fn indexed(&mut self, index: u64, element: &[u8]) -> Result<(), Error> {
        self.body.length(index);
        self.body.length(ArrayEncoding::TEXT);
        self.element(element)
    }

    pub fn finish(self) -> Vec<u8> {
        self.body.seal(self.version)
    }

    fn counted(code: u8, count: u64) -> Self {
        let mut body = Writer::default();
        body.byte(code);
        body.length(count);
        Self { body, version: PLAIN_VERSION, earliest_ms: None }
    }
}
