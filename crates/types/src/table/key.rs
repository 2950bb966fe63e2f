//! Keys, and the keyed hash that orders them within a table.
//!
//! The hash is part of the snapshot format and of `SCAN` cursors, so every node of a cluster must
//! use the same seed. Clients do not know it, and so cannot choose keys that collide.

use std::io;
use std::sync::Arc;

use bincode::{BorrowDecode, Encode};
use xxhash_rust::xxh3::{xxh3_64_with_secret, xxh3_64_with_seed};

use crate::format::{self, Reader, StoredForm, ensure};
use crate::{Loader, PIECE_BYTES, Piece, Saver};

/// A name within a namespace. The empty namespace is the root.
#[derive(Clone, Copy, Debug, Encode, BorrowDecode)]
pub struct Key<'a> {
    pub namespace: &'a [u8],
    pub name: &'a [u8],
}

impl<'a> Key<'a> {
    #[inline]
    pub fn in_root(name: &'a [u8]) -> Self {
        Self { namespace: &[], name }
    }

    #[inline]
    pub fn byte_len(self) -> usize {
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
pub struct OwnedKey {
    bytes: KeyBytes,
    namespace_len: usize,
}

#[derive(Clone)]
enum KeyBytes {
    Short(Box<[u8]>),
    /// Stored apart from its chunk, which so stays bounded.
    Long(Arc<Piece>),
}

impl OwnedKey {
    #[inline]
    pub fn as_key(&self) -> Key<'_> {
        let (namespace, name) = self.bytes().split_at(self.namespace_len);
        Key { namespace, name }
    }

    pub(crate) fn is_long(&self) -> bool {
        matches!(self.bytes, KeyBytes::Long(_))
    }

    pub(crate) fn save(&self, saver: &mut Saver, head: &mut Vec<u8>) {
        let KeyBytes::Long(piece) = &self.bytes else { return self.write_flat(head) };
        format::write(head, (self.namespace_len, StoredForm::Parts));
        saver.piece(piece, head);
    }

    pub(crate) fn write_flat(&self, head: &mut Vec<u8>) {
        format::write(head, (self.namespace_len, StoredForm::Flat(self.bytes())));
    }

    pub(crate) fn load(loader: &mut Loader, head: &mut Reader) -> io::Result<Self> {
        let (namespace_len, form) = head.read()?;
        let bytes = match form {
            StoredForm::Flat(bytes) => KeyBytes::Short(bytes.into()),
            StoredForm::Parts => KeyBytes::Long(loader.piece(head)?),
        };
        let key = Self { bytes, namespace_len };
        ensure(namespace_len <= key.bytes().len(), "a namespace is longer than its key")?;
        Ok(key)
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.bytes {
            KeyBytes::Short(bytes) => bytes,
            KeyBytes::Long(piece) => piece.bytes(),
        }
    }
}

impl From<Key<'_>> for OwnedKey {
    fn from(key: Key<'_>) -> Self {
        let bytes = match [key.namespace, key.name].concat() {
            long if long.len() > PIECE_BYTES => KeyBytes::Long(Piece::new(long)),
            short => KeyBytes::Short(short.into()),
        };
        Self { bytes, namespace_len: key.namespace.len() }
    }
}

#[derive(Clone, Copy)]
pub struct KeyHash(u64);

impl KeyHash {
    /// Where the key falls in the order of its table.
    #[inline]
    pub fn position(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// A byte that rules out most other keys of the same chunk.
    #[inline]
    pub fn tag(self) -> u8 {
        self.0 as u8
    }
}

#[derive(Clone)]
pub struct KeyHasher {
    secret: Arc<[u8; 192]>,
}

impl KeyHasher {
    pub fn new(seed: u64) -> Self {
        let mut secret = [0; 192];
        for (index, word) in secret.chunks_exact_mut(8).enumerate() {
            word.copy_from_slice(&xxh3_64_with_seed(&[index as u8], seed).to_le_bytes());
        }
        Self { secret: Arc::new(secret) }
    }

    #[inline(always)]
    pub fn hash(&self, key: Key<'_>) -> KeyHash {
        let name = xxh3_64_with_secret(key.name, &*self.secret);
        if key.namespace.is_empty() {
            return KeyHash(name);
        }
        let namespace = xxh3_64_with_secret(key.namespace, &*self.secret);
        let both = [namespace.to_le_bytes(), name.to_le_bytes()];
        KeyHash(xxh3_64_with_secret(both.as_flattened(), &*self.secret))
    }
}
