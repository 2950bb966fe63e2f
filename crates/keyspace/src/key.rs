//! Keys, and the keyed hash that orders them within a slot.
//!
//! The hash is part of the snapshot format and of `SCAN` cursors, so every node of a cluster must
//! use the same seed. Clients do not know it, and so cannot choose keys that collide.

use bincode::{BorrowDecode, Encode};
use xxhash_rust::xxh3::{xxh3_64_with_secret, xxh3_64_with_seed};

/// A name within a namespace. The empty namespace is the root.
#[derive(Clone, Copy, Debug, Encode, BorrowDecode)]
pub(crate) struct Key<'a> {
    pub namespace: &'a [u8],
    pub name: &'a [u8],
}

impl<'a> Key<'a> {
    pub fn in_root(name: &'a [u8]) -> Self {
        Self { namespace: &[], name }
    }

    pub fn len(self) -> usize {
        self.namespace.len() + self.name.len()
    }
}

impl PartialEq for Key<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // `memcmp` on the dangling pointer of an empty slice is slow on processors with AVX-512.
        let both_in_root = self.namespace.is_empty() && other.namespace.is_empty();
        self.name == other.name && (both_in_root || self.namespace == other.namespace)
    }
}

/// A [`Key`] that outlives its table.
#[derive(Clone)]
pub(crate) struct OwnedKey {
    bytes: Box<[u8]>,
    namespace_len: usize,
}

impl OwnedKey {
    pub fn as_key(&self) -> Key<'_> {
        let (namespace, name) = self.bytes.split_at(self.namespace_len);
        Key { namespace, name }
    }
}

impl From<Key<'_>> for OwnedKey {
    fn from(key: Key<'_>) -> Self {
        let bytes = [key.namespace, key.name].concat().into();
        Self { bytes, namespace_len: key.namespace.len() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    /// Where the key falls in the order of its slot.
    pub fn position(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// A byte that rules out most other keys of the same chunk.
    pub fn tag(self) -> u8 {
        self.0 as u8
    }
}

pub(crate) struct KeyHasher {
    secret: [u8; 192],
}

impl KeyHasher {
    pub fn new(seed: u64) -> Self {
        let mut secret = [0; 192];
        for (index, word) in secret.chunks_exact_mut(8).enumerate() {
            word.copy_from_slice(&xxh3_64_with_seed(&[index as u8], seed).to_le_bytes());
        }
        Self { secret }
    }

    #[inline(always)]
    pub fn hash(&self, key: Key<'_>) -> KeyHash {
        let name = xxh3_64_with_secret(key.name, &self.secret);
        if key.namespace.is_empty() {
            return KeyHash(name);
        }
        let namespace = xxh3_64_with_secret(key.namespace, &self.secret);
        let both = [namespace.to_le_bytes(), name.to_le_bytes()];
        KeyHash(xxh3_64_with_secret(both.as_flattened(), &self.secret))
    }
}
