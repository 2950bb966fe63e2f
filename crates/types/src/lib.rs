//! The data types that keys hold.
//!
//! Each type has an owned form, for values too big to be packed into a table, and a borrowed form
//! that reads the same whether the value is packed or owned. Owned forms are made of bounded
//! pieces that are shared copy-on-write, so a clone is cheap and never sees later changes.
//!
//! This crate knows nothing of keys, deadlines or records.

mod rope;
mod string;

pub use rope::{PIECE_BYTES, Piece, Rope};
pub use string::StringRef;

/// A value that lives in allocations of its own.
#[derive(Clone, Debug)]
pub enum Value {
    String(Rope),
}

impl Value {
    #[inline]
    pub fn view(&self) -> ValueRef<'_> {
        match self {
            Self::String(rope) => ValueRef::String(rope.view()),
        }
    }

    /// The parts that a snapshot stores on their own, in order. `None` is a hole.
    pub fn pieces(&self) -> &[Option<std::sync::Arc<Piece>>] {
        match self {
            Self::String(rope) => rope.pieces(),
        }
    }
}

/// A borrowed value, wherever it lives.
#[derive(Clone, Copy, Debug)]
pub enum ValueRef<'a> {
    String(StringRef<'a>),
}

impl ValueRef<'_> {
    /// The name that `TYPE` replies with.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::String(_) => "string",
        }
    }

    /// The size of the data, without any overhead.
    #[inline]
    pub fn data_bytes(&self) -> usize {
        match self {
            Self::String(string) => string.len(),
        }
    }
}
