//! Bringing several keys into the processor's cache at once.
//!
//! A lookup in a big keyspace is a chain of about six cache misses, each waiting for the last.
//! Taking a group of keys down the chain one stage at a time lets their misses overlap. Nothing
//! here changes data or results.

use std::hint::black_box;

use crate::key::Key;
use crate::page::Page;
use crate::{Keyspace, Slot};

/// About as many misses as a processor keeps in flight.
pub(crate) const PREFETCH_KEYS: usize = 16;

/// A smaller keyspace stays in the cache by itself.
const MIN_KEYS: u64 = 4096;

const CACHE_LINE_BYTES: usize = 64;
const WHOLE_PAGE_BYTES: usize = 2 * PREFETCH_KEYS * CACHE_LINE_BYTES;

impl Keyspace {
    /// Makes it quicker to look up `keys` next, as for the commands of a pipeline. It pays for a
    /// few keys to a few hundred.
    pub fn prefetch<'k>(&self, keys: impl IntoIterator<Item = (Slot, &'k [u8])>) {
        self.prefetch_keys(keys.into_iter().map(|(slot, name)| (slot, Key::in_root(name))));
    }

    pub(crate) fn prefetch_keys<'k>(&self, keys: impl Iterator<Item = (Slot, Key<'k>)>) {
        if self.stats().keys < MIN_KEYS {
            return;
        }
        let (mut previous, mut fetched_whole) = (None, None);
        let lookup = |(slot, key)| {
            let table = self.table(slot).filter(|_| fetched_whole != Some(slot))?;
            // Keys under one hash tag often share one small page, which is quicker to fetch whole.
            if previous.replace(slot) == Some(slot) && table.chunk_count() == 1 {
                let (index, entries) = table.chunk(0).page().parts();
                if entries.len() <= WHOLE_PAGE_BYTES {
                    touch(index);
                    touch(entries);
                    fetched_whole = Some(slot);
                    return None;
                }
            }
            Some((table, self.hasher.hash(key)))
        };
        let mut lookups = keys.filter_map(lookup).fuse().peekable();
        while lookups.peek().is_some() {
            let tables: [_; PREFETCH_KEYS] = std::array::from_fn(|_| lookups.next());
            let pages: [Option<(&Page, u8)>; PREFETCH_KEYS] = tables.map(|lookup| {
                lookup.map(|(table, hash)| (table.chunk(hash.position()).page(), hash.tag()))
            });
            for (page, _) in pages.iter().flatten() {
                touch(page.parts().0);
            }
            for (page, tag) in pages.iter().flatten() {
                for index in page.candidates(*tag) {
                    let entry = page.get(index);
                    touch(&entry[..entry.len().min(2 * CACHE_LINE_BYTES)]);
                }
            }
        }
    }
}

/// Reads one byte of each cache line.
#[inline]
fn touch(bytes: &[u8]) {
    for &byte in bytes.iter().step_by(CACHE_LINE_BYTES).chain(bytes.last()) {
        black_box(byte);
    }
}
