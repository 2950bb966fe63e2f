//! The one encoding of messages and small stored values.

use std::io;

use quorate_storage::damaged;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most that decoding one value may read or allocate.
pub const MAX_BYTES: usize = 8 << 20;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_into(value, &mut bytes);
    bytes
}

pub fn encode_into(value: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, out, bincode::config::standard())
        .expect("writing to memory cannot fail");
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match decode_prefix(bytes)? {
        (value, []) => Ok(value),
        (_, rest) => Err(damaged(format!("{} bytes follow a value", rest.len()))),
    }
}

/// Decodes the value that `bytes` start with, and gives the rest.
pub fn decode_prefix<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<(T, &[u8])> {
    let config = bincode::config::standard().with_limit::<MAX_BYTES>();
    let (value, used) = bincode::serde::decode_from_slice(bytes, config).map_err(damaged)?;
    Ok((value, &bytes[used..]))
}
