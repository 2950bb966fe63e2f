//! Records: the effects that a leader logs and its followers replay.
//!
//! A batch is records end to end, each with its own version byte, so batches can be joined. Effects
//! are numbered by position: new ones go last, and an existing one never changes its meaning.

use bincode::{BorrowDecode, Encode};
use quorate_types::format::Reader;
use quorate_types::table::Key;

use crate::{FormatError, Kind, Slot, UnixMillis};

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
    /// Changes a collection, which starts empty if the key is missing, and is deleted if it ends so.
    Edit {
        key: Key<'a>,
        kind: Kind,
        /// The type's own edits, end to end.
        edits: &'a [u8],
    },
    /// Changes nothing. It makes a command count as a write, so that it takes effect once at most.
    Mark,
}

impl<'a> Effect<'a> {
    /// The key that applying the effect looks up first.
    pub fn key(&self) -> Option<Key<'a>> {
        match *self {
            Self::Own | Self::Flush | Self::Mark => None,
            Self::SetString { key, .. }
            | Self::WriteRange { key, .. }
            | Self::Edit { key, .. }
            | Self::Delete { key }
            | Self::SetDeadline { key, .. }
            | Self::Rename { from: key, .. }
            | Self::Copy { from: key, .. } => Some(key),
        }
    }
}

#[inline]
pub(crate) fn read<'a>(batch: &mut Reader<'a>) -> Result<(Slot, Effect<'a>), FormatError> {
    let (slot, effect): (u16, Effect<'a>) = batch.read_versioned()?;
    Ok((slot.try_into()?, effect))
}
