//! Writes a payload's lengths, strings and footer.

use crate::CHECKSUM;

/// The body of a payload.
#[derive(Default)]
pub struct Writer(Vec<u8>);

impl Writer {
    pub fn byte(&mut self, byte: u8) {
        self.0.push(byte);
    }

    pub fn length(&mut self, length: u64) {
        match length {
            ..0x40 => self.byte(length as u8),
            0x40..0x4000 => self.0.extend((0x4000 | length as u16).to_be_bytes()),
            0x4000..=0xffff_ffff => {
                self.byte(0x80);
                self.0.extend((length as u32).to_be_bytes());
            }
            _ => {
                self.byte(0x81);
                self.0.extend(length.to_be_bytes());
            }
        }
    }

    pub fn string(&mut self, bytes: &[u8]) {
        self.length(bytes.len() as u64);
        self.bytes(bytes);
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.bytes(&other.0);
    }

    /// The size of the body so far.
    pub(crate) fn byte_len(&self) -> usize {
        self.0.len()
    }

    /// Adds the footer. A Redis whose own version of RDB is below `version` refuses the payload.
    pub fn seal(mut self, version: u16) -> Vec<u8> {
        self.0.extend(version.to_le_bytes());
        let checksum = CHECKSUM.checksum(&self.0);
        self.0.extend(checksum.to_le_bytes());
        self.0
    }
}
