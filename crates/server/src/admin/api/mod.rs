//! The JSON of the admin API, for its handlers and its clients.
//!
//! These types are apart from the cluster's own, which are stored and may change shape. Their
//! comments are the descriptions in the OpenAPI document.

mod cluster;
mod operations;

pub use cluster::*;
pub use operations::*;
use quorate_keyspace::Slot;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Runs of slots, each as its first and its last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(example = json!([[0, 999]]))]
pub struct Ranges(pub Vec<(u64, u64)>);

impl Ranges {
    pub(super) fn of(ranges: &[(Slot, Slot)]) -> Self {
        let numbers = |(first, last): &(Slot, Slot)| (first.index() as u64, last.index() as u64);
        Self(ranges.iter().map(numbers).collect())
    }

    pub fn slot_count(&self) -> u64 {
        self.0.iter().map(|(first, last)| (last + 1).saturating_sub(*first)).sum()
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Error {
    /// The cause, in words.
    pub error: String,
}
