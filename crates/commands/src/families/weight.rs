//! What handling the elements of a collection takes from a [`Budget`](crate::Budget).

use quorate_types::{Collection, Ref};

/// Copying this much takes about as long as handling one short element.
const BYTES_PER_UNIT: usize = 512;

#[inline]
pub(super) fn of_element(bytes: usize) -> usize {
    1 + bytes / BYTES_PER_UNIT
}

/// That of `count` average elements of a collection that has `len`.
#[inline]
pub(super) fn of_elements<C: Collection>(collection: Ref<C>, len: usize, count: usize) -> usize {
    let bytes = match collection {
        Ref::Packed(packed) => packed.len(),
        Ref::Large(large) => large.memory_bytes(),
    };
    count.saturating_mul(of_element(bytes / len.max(1)))
}
