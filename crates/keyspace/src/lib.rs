//! Slots, tables, expiry, effect records and the view that commands use.
//!
//! A [`Keyspace`] is the data of one slot group. A leader changes it through a [`View`] or a
//! [`NodeView`], which append a record to a [`Journal`] for every change. A follower passes those
//! records to [`Keyspace::replay`]. [`Keyspace::cut`] and [`Keyspace::restore`] make and load
//! snapshots.
//!
//! # Invariants
//!
//! - Apart from a restore, data changes only by applying a record, in one function that views and
//!   replay share.
//! - A record names one slot. Its effect depends on that slot and the record alone: on no clock,
//!   random source, setting or table layout.
//! - Bytes from the log or a snapshot are checked before use. Bad ones give a [`FormatError`].
//!
//! Nothing here does I/O, reads a clock or knows whether a batch has committed.

mod chunk;
mod cut;
mod deadline;
mod entry;
mod expire;
mod format;
mod key;
mod keyspace;
mod node_view;
mod page;
mod prefetch;
mod record;
mod restore;
mod slot;
mod stats;
mod table;
mod view;

pub use cut::{ChangedChunk, Cut};
pub use deadline::{Expiry, UnixMillis};
pub use format::FormatError;
pub use keyspace::Keyspace;
pub use node_view::NodeView;
pub use quorate_types::{StringRef, ValueRef};
pub use record::Journal;
pub use slot::{Slot, SlotSet};
pub use stats::Stats;
pub use view::{Item, View};

/// The longest key that a command may create.
pub const MAX_KEY_BYTES: usize = 1 << 20;

/// The longest string value.
pub const MAX_STRING_BYTES: usize = 512 << 20;
