//! Redis's RDB encoding of values, as in the payloads of `DUMP` and `RESTORE`.
//!
//! A payload is a body, a 2-byte version and a CRC-64 of both. The body of a key's payload is one
//! byte that names an [`Encoding`], and then the value. Every encoding that Redis 6 to 8.8 emits is
//! read, apart from those of modules. Only the plainest of each type is written.
//!
//! No input panics, and no allocation follows from a stated length alone. Repeated members are for
//! the caller to find. This crate knows nothing of Quorate's own types.

mod dump;
mod packed;
mod reader;
pub mod stream;
mod value;
mod writer;

use crc::{CRC_64_REDIS, Crc, Table};

pub use self::dump::Dump;
pub use self::reader::Reader;
pub use self::value::{
    ArrayElement, ArrayEncoding, Encoding, Field, HashEncoding, ListEncoding, SetEncoding,
    SortedSetEncoding,
};
pub use self::writer::Writer;

/// The version of Redis 8.8, and the latest that is read.
pub const VERSION: u16 = 14;

/// The most that the compressed strings of one payload may expand to, and that a [`Dump`] holds.
pub const MAX_EXPANDED_BYTES: usize = 1 << 30;

static CHECKSUM: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the payload's version or checksum is wrong")]
    Footer,
    #[error("the payload is damaged, or holds a type that is not supported")]
    Format,
    #[error("the payload comes to more than {MAX_EXPANDED_BYTES} bytes")]
    TooLarge,
}

fn ensure(condition: bool) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::Format) }
}
