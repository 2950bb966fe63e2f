//! The data types that keys hold, and the hash table that both they and the keyspace are built on.
//!
//! A small value is a run of bytes, which a table packs beside its key. A large one is made of
//! bounded parts that are shared copy-on-write, so that growing it or taking a snapshot of it never
//! moves much at once. A borrowed value reads the same in either form.
//!
//! This crate knows nothing of slots, and reads no clock.

pub mod array;
mod collection;
mod deadline;
mod editor;
pub mod element;
mod export;
pub mod format;
pub mod hash;
mod kind;
pub mod list;
mod load;
mod piece;
mod rope;
mod save;
mod sealed;
pub mod set;
pub mod sorted_set;
pub mod stream;
mod string;
pub mod table;
mod value;

pub use collection::{Collection, Ref};
pub use deadline::{Expiry, UnixMillis};
pub use editor::{Announcement, Draft, Editor};
pub use kind::{Kind, WrongType};
pub use load::{Loader, Shelving, check_flat};
pub use piece::{PIECE_BYTES, Piece};
pub use rope::Rope;
pub use save::{ChangedChunk, Saver};
pub use sealed::{Cache, Cold, Pinned, Sealed, Shelf, Source};
pub use string::StringRef;
pub use value::{Value, ValueRef};

/// The longest string, field, member or element.
pub const MAX_STRING_BYTES: usize = 512 << 20;
