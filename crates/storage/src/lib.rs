//! What a node keeps on disk: one write-ahead log shared by its groups, and their snapshots.
//!
//! This crate knows nothing of Redis or Raft. It reaches the machine only through [`Disk`] and
//! [`Workers`], so that the simulator can run it on a disk that tears writes.

mod disk;
mod failure;
mod histogram;
mod rocks;
mod snapshot;
mod wal;
mod workers;

pub use disk::{Change, Disk, File, KeyValue, LocalDisk};
pub use failure::Failure;
pub use histogram::Histogram;
pub use snapshot::{ChunkId, Chunks, Manifest, Snapshot, SnapshotStore, SnapshotWriter};
pub use wal::{Wal, WalOptions};
pub use workers::{HUGE_BYTES, ThreadPool, Workers};

use std::{fmt, io};

/// The version of everything that a data directory holds.
pub const FORMAT_VERSION: u32 = 1;

/// Names a Raft group, and with it the group's part of the log and its snapshot.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct GroupId(pub u32);

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether a data directory holds a log or snapshots. Blocks.
pub fn holds_data(disk: &dyn Disk) -> io::Result<bool> {
    Ok(!disk.list(wal::FOLDER)?.is_empty() || !disk.list(snapshot::FOLDER)?.is_empty())
}

/// The error for stored bytes that are not what was written.
pub fn damaged(what: impl fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what.to_string())
}

/// Whether an error reports damage, as opposed to a failing or full disk.
pub fn is_damage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}

/// Whether an error reports a chunk that went with its snapshot, when a peer's took its place.
pub fn is_superseded(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::StaleNetworkFileHandle
}

/// Whether an error reports a lack of room, which may pass.
pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Appends a checksum of `name` and `bytes`, so that bytes found under another name also fail.
pub fn add_checksum(name: &[u8], bytes: &mut Vec<u8>) {
    let sum = checksum(name, bytes);
    bytes.extend_from_slice(&sum.to_le_bytes());
}

/// Undoes [`add_checksum`], or gives `None` if the bytes have changed.
pub fn strip_checksum<'a>(name: &[u8], bytes: &'a [u8]) -> Option<&'a [u8]> {
    let (body, sum) = bytes.split_last_chunk()?;
    (checksum(name, body) == u32::from_le_bytes(*sum)).then_some(body)
}

fn checksum(name: &[u8], bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(name);
    hasher.update(bytes);
    hasher.finalize()
}
