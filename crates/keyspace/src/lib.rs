//! Slots, tables, expiry, effect records and the view that commands use.
//!
//! A [`Keyspace`] is the data of one slot group. A leader changes it through a [`View`] or a
//! [`NodeView`], which append a record to a [`Journal`] for every change. A follower passes those
//! records to [`Keyspace::replay`]. [`Keyspace::cut`] and [`Keyspace::restore`] make and load
//! snapshots.
//!
//! # Invariants
//!
//! - Apart from a restore, data changes only by applying a record, by code that views and replay
//!   share.
//! - A record names one slot. Its effect depends on that slot and the record alone: on no clock,
//!   random source, setting or table layout.
//! - Bytes from the log or a snapshot are checked before use. Bad ones give a [`FormatError`].
//!
//! Nothing here does I/O, reads a clock or knows whether a batch has committed.

mod aging;
mod apply;
mod assemble;
mod counters;
mod cut;
mod edit;
mod evict;
mod expire;
mod export;
mod journal;
mod keyspace;
mod node_view;
mod notice;
mod policy;
mod record;
mod restore;
mod slot;
mod tenure;
mod usage;
mod view;

pub use assemble::Assembled;
pub use counters::{Counter, Counters};
pub use cut::Cut;
pub use evict::Eviction;
pub use export::Export;
pub use journal::{Change, Journal};
pub use keyspace::{Keyspace, Stats};
pub use node_view::NodeView;
pub use notice::{Event, EventClass, EventClasses, Message, Notice};
pub use policy::{Policy, Ranking};
pub use quorate_types::format::FormatError;
pub use quorate_types::{
    Cache, ChangedChunk, Cold, Expiry, Kind, MAX_STRING_BYTES, Pinned, Shelf, Shelving, Source,
    StringRef, UnixMillis, ValueRef, WrongType,
};
pub use record::whole_records;
pub use slot::{Slot, SlotSet};
pub use tenure::{Phase, Tenure};
pub use view::{Item, View};

/// The longest key that a command may create.
pub const MAX_KEY_BYTES: usize = 1 << 20;
