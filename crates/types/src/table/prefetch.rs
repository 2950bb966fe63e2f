//! Bringing several keys into the processor's cache at once.
//!
//! A lookup in a big keyspace is a chain of about six cache misses, each waiting for the last.
//! Taking a group of keys down the chain one stage at a time lets their misses overlap. Nothing
//! here changes data or results.

use std::hint::black_box;

use super::{Key, Page, Table};

/// About as many misses as a processor keeps in flight.
pub const PREFETCH_KEYS: usize = 16;

const CACHE_LINE_BYTES: usize = 64;
const WHOLE_PAGE_BYTES: usize = 2 * PREFETCH_KEYS * CACHE_LINE_BYTES;

/// Makes it quicker to look up each key in its table next.
pub fn prefetch<'a>(keys: impl Iterator<Item = (&'a Table, Key<'a>)>) {
    let (mut previous, mut fetched_whole) = (std::ptr::null(), std::ptr::null());
    let lookup = |(table, key): (&'a Table, Key<'a>)| {
        if std::ptr::eq(table, fetched_whole) {
            return None;
        }
        // Keys under one hash tag often share one small page, which is quicker to fetch whole.
        if std::ptr::eq(table, std::mem::replace(&mut previous, table)) && table.chunk_count() == 1
        {
            let (index, entries) = table.chunk(0).page().parts();
            if entries.len() <= WHOLE_PAGE_BYTES {
                touch(index);
                touch(entries);
                fetched_whole = table;
                return None;
            }
        }
        Some((table, table.hasher.hash(key)))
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

/// Reads one byte of each cache line.
#[inline]
fn touch(bytes: &[u8]) {
    for &byte in bytes.iter().step_by(CACHE_LINE_BYTES).chain(bytes.last()) {
        black_box(byte);
    }
}
