//! The compare-and-swap options of `SET` and `DELEX`, and the digest that they can compare.

use quorate_keyspace::StringRef;
use xxhash_rust::xxh3::Xxh3Default;

use crate::CommandError;

const DIGEST_DIGITS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    DigestEqual,
    DigestNotEqual,
}

impl Comparison {
    pub(super) fn of_option(upper: &[u8]) -> Option<Self> {
        match upper {
            b"IFEQ" => Some(Self::Equal),
            b"IFNE" => Some(Self::NotEqual),
            b"IFDEQ" => Some(Self::DigestEqual),
            b"IFDNE" => Some(Self::DigestNotEqual),
            _ => None,
        }
    }

    /// A missing value equals nothing.
    pub(super) fn holds(
        self,
        value: Option<StringRef>,
        operand: &[u8],
    ) -> Result<bool, CommandError> {
        let equal = match (value, self) {
            (None, _) => false,
            (Some(value), Self::Equal | Self::NotEqual) => equals(value, operand),
            (Some(_), _) if operand.len() != DIGEST_DIGITS => {
                return Err(CommandError::InvalidDigest);
            }
            (Some(value), _) => digest_of(value).as_bytes().eq_ignore_ascii_case(operand),
        };
        Ok(equal == matches!(self, Self::Equal | Self::DigestEqual))
    }
}

fn equals(value: StringRef, other: &[u8]) -> bool {
    value.len() == other.len()
        && value.pieces().try_fold(other, |rest, piece| rest.strip_prefix(piece)).is_some()
}

/// XXH3, in hexadecimal.
pub(super) fn digest_of(value: StringRef) -> String {
    let mut hasher = Xxh3Default::new();
    value.pieces().for_each(|piece| hasher.update(piece));
    format!("{:0DIGEST_DIGITS$x}", hasher.digest())
}
