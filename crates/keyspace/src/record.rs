//! Records: the effects that a leader logs and its followers replay.
//!
//! A batch is records end to end, each with its own version byte, so batches can be joined. Effects
//! are numbered by position: new ones go last, and an existing one never changes its meaning.

use bincode::{BorrowDecode, Encode};
use quorate_types::format::{self, Reader, VERSION};
use quorate_types::table::Key;

use crate::{FormatError, Kind, Slot, Tenure, UnixMillis};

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
    /// Creates or replaces the key, with a collection in its packed form.
    SetPacked {
        key: Key<'a>,
        kind: Kind,
        packed: &'a [u8],
        deadline: Option<UnixMillis>,
    },
    Tenure(Tenure),
    /// The group has just the slots that this version of the cluster's plan gives it.
    Settled {
        version: u64,
    },
}

impl<'a> Effect<'a> {
    /// The key that applying the effect looks up first.
    pub fn key(&self) -> Option<Key<'a>> {
        match *self {
            Self::Own | Self::Flush | Self::Mark | Self::Tenure(_) | Self::Settled { .. } => None,
            Self::SetString { key, .. }
            | Self::WriteRange { key, .. }
            | Self::SetPacked { key, .. }
            | Self::Edit { key, .. }
            | Self::Delete { key }
            | Self::SetDeadline { key, .. }
            | Self::Rename { from: key, .. }
            | Self::Copy { from: key, .. } => Some(key),
        }
    }

    /// Whether it changes the slot's keys, and so goes wherever they are.
    #[inline]
    pub fn is_about_keys(&self) -> bool {
        !matches!(self, Self::Own | Self::Mark | Self::Tenure(_) | Self::Settled { .. })
    }
}

#[inline]
pub(crate) fn read<'a>(batch: &mut Reader<'a>) -> Result<(Slot, Effect<'a>), FormatError> {
    let (slot, effect): (u16, Effect<'a>) = batch.read_versioned()?;
    Ok((slot.try_into()?, effect))
}

#[inline]
pub(crate) fn write(batch: &mut Vec<u8>, slot: Slot, effect: &Effect<'_>) {
    format::write(batch, (VERSION, u16::from(slot), effect));
}

/// The length of the first records of `batch`, which a leader has written. It takes at least one,
/// and stops once it has `bytes`.
pub fn whole_records(batch: &[u8], bytes: usize) -> usize {
    if batch.len() <= bytes {
        return batch.len();
    }
    let mut rest = Reader::new(batch);
    while batch.len() - rest.len() < bytes {
        read(&mut rest).expect("a leader writes whole records");
    }
    batch.len() - rest.len()
}
