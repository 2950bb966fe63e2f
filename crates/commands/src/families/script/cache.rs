//! The scripts that a node knows by digest. Clients send a script again when they get `NOSCRIPT`, so
//! a full cache drops the one that has been unused for longest.

use std::sync::Arc;

use lru::LruCache;
use quorate_lua::{Flags, Source};

pub(crate) const MAX_SCRIPT_BYTES: usize = 16 << 20;
/// For each of the two ways to arrive.
const MAX_CACHED_BYTES: usize = 64 << 20;
const MAX_EVALUATED: usize = 500;
/// About what a script costs beyond its code.
const ENTRY_BYTES: usize = 256;

/// A SHA-1 digest in lower-case hexadecimal.
pub(super) type Digest = [u8; 40];

pub(super) struct Script {
    pub(super) id: u64,
    pub(super) digest: Digest,
    /// Without its shebang.
    pub(super) code: Box<[u8]>,
    /// `None` without a shebang.
    pub(super) flags: Option<Flags>,
}

impl Script {
    pub(super) fn source(&self) -> Source<'_> {
        Source { id: self.id, code: &self.code }
    }
}

/// How a script came. A stream of different `EVAL`s never pushes out one that was loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Evaluated,
    Loaded,
}

#[derive(Default)]
pub(super) struct Cache {
    evaluated: Queue,
    loaded: Queue,
}

impl Cache {
    pub(super) fn len(&self) -> usize {
        self.evaluated.scripts.len() + self.loaded.scripts.len()
    }

    pub(super) fn get(&mut self, digest: &Digest) -> Option<Arc<Script>> {
        self.loaded.scripts.get(digest).or_else(|| self.evaluated.scripts.get(digest)).cloned()
    }

    pub(super) fn insert(&mut self, script: Arc<Script>, arrival: Arrival) {
        self.evaluated.remove(&script.digest);
        match arrival {
            Arrival::Loaded => self.loaded.push(script, usize::MAX),
            Arrival::Evaluated if self.loaded.scripts.contains(&script.digest) => {}
            Arrival::Evaluated => self.evaluated.push(script, MAX_EVALUATED),
        }
    }
}

struct Queue {
    scripts: LruCache<Digest, Arc<Script>>,
    bytes: usize,
}

impl Default for Queue {
    fn default() -> Self {
        Self { scripts: LruCache::unbounded(), bytes: 0 }
    }
}

impl Queue {
    fn push(&mut self, script: Arc<Script>, max_count: usize) {
        self.remove(&script.digest);
        self.bytes += script.code.len() + ENTRY_BYTES;
        self.scripts.put(script.digest, script);
        while (self.scripts.len() > max_count || self.bytes > MAX_CACHED_BYTES)
            && let Some((&oldest, _)) = self.scripts.peek_lru()
        {
            self.remove(&oldest);
        }
    }

    fn remove(&mut self, digest: &Digest) {
        if let Some(script) = self.scripts.pop(digest) {
            self.bytes -= script.code.len() + ENTRY_BYTES;
        }
    }
}
