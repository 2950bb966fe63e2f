//! Records: the effects that a leader logs and its followers replay.
//!
//! A batch is records end to end, each with its own version byte, so batches can be joined. Effects
//! are numbered by position: new ones go last, and an existing one never changes its meaning.

use bincode::{BorrowDecode, Encode};

use crate::format::{self, Reader, VERSION};
use crate::key::Key;
use crate::{FormatError, Slot, UnixMillis};

/// A change to one slot.
#[derive(Clone, Copy, Debug, Encode, BorrowDecode)]
pub(crate) enum Effect<'a> {
    /// The group owns the slot.
    Own,
    /// Removes every key of every namespace.
    Flush,
    /// Creates or replaces the key.
    SetString {
        key: Key<'a>,
        value: &'a [u8],
        deadline: Option<UnixMillis>,
    },
    /// Creates the key if need be, and fills any gap with zeros. The deadline stays.
    WriteRange {
        key: Key<'a>,
        offset: u64,
        bytes: &'a [u8],
    },
    Delete {
        key: Key<'a>,
    },
    SetDeadline {
        key: Key<'a>,
        deadline: Option<UnixMillis>,
    },
    /// Moves the value and deadline, replacing `to`.
    Rename {
        from: Key<'a>,
        to: Key<'a>,
    },
    /// Copies the value and deadline, replacing `to`.
    Copy {
        from: Key<'a>,
        to: Key<'a>,
    },
}

impl<'a> Effect<'a> {
    /// The key that applying the effect looks up first.
    pub fn key(&self) -> Option<Key<'a>> {
        match *self {
            Self::Own | Self::Flush => None,
            Self::SetString { key, .. }
            | Self::WriteRange { key, .. }
            | Self::Delete { key }
            | Self::SetDeadline { key, .. }
            | Self::Rename { from: key, .. }
            | Self::Copy { from: key, .. } => Some(key),
        }
    }
}

/// The changes made since the caller last emptied it.
#[derive(Debug, Default)]
pub struct Journal {
    /// The records, for [`Keyspace::replay`](crate::Keyspace::replay). Empty means no change.
    pub batch: Vec<u8>,
    /// The slot of each record, in order.
    pub touched: Vec<Slot>,
}

impl Journal {
    #[inline]
    pub(crate) fn append(&mut self, slot: Slot, effect: &Effect<'_>) {
        format::write(&mut self.batch, (VERSION, u16::from(slot), effect));
        self.touched.push(slot);
    }
}

#[inline]
pub(crate) fn read<'a>(batch: &mut Reader<'a>) -> Result<(Slot, Effect<'a>), FormatError> {
    let (slot, effect): (u16, Effect<'a>) = batch.read_versioned()?;
    Ok((slot.try_into()?, effect))
}
