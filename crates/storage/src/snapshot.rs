//! Snapshots: chunks stored side by side, and one manifest for each group that names its own.
//!
//! A snapshot takes effect when its manifest is synced, which is also when the chunks that only
//! the old one named are deleted. The caller runs one writer for each group at a time, and keeps
//! the switch from happening under a reader. Calls that can fail block.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use crate::{Change, Disk, GroupId, KeyValue, add_checksum, damaged, is_full, strip_checksum};

pub(crate) const FOLDER: &str = "snapshots";
const WRITE_BYTES: usize = 256 << 10;
/// Other groups' writers can run out of room while a commit is being settled.
const SETTLE_ATTEMPTS: usize = 8;
const MAX_MANIFEST_BYTES: usize = 1 << 30;

/// Names one version of a chunk within a group. Ids rise, and zero is never used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChunkId(pub u64);

impl ChunkId {
    pub const FIRST: Self = Self(1);
}

/// What a snapshot is made of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Where in the group's log the snapshot stands, as its owner encodes it.
    pub position: bytes::Bytes,
    /// The state that is in no chunk, and how the chunks fit together.
    pub root: bytes::Bytes,
    pub chunks: Vec<ChunkId>,
    /// Above every id in `chunks`.
    pub next_chunk: ChunkId,
}

impl Manifest {
    pub fn encode(&self) -> Vec<u8> {
        bincode::serde::encode_to_vec(self, bincode::config::standard())
            .expect("a manifest can always be encoded")
    }

    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        let config = bincode::config::standard().with_limit::<MAX_MANIFEST_BYTES>();
        // Decoding from the slice borrows byte strings, so a false length allocates nothing.
        let (position, root, chunks, next_chunk): (&[u8], &[u8], Vec<ChunkId>, ChunkId) =
            bincode::serde::borrow_decode_from_slice(bytes, config)
                .map_err(|error| damaged(format!("unreadable manifest: {error}")))?
                .0;
        let (position, root) = (position.to_vec().into(), root.to_vec().into());
        Ok(Self { position, root, chunks, next_chunk })
    }
}

/// The snapshots of all of a node's groups.
#[derive(Clone)]
pub struct SnapshotStore {
    store: Arc<dyn KeyValue>,
    /// Counts failed writes. Each may cost every writer the chunks that it has not synced.
    failures: Arc<AtomicU64>,
}

impl SnapshotStore {
    /// Discards any snapshots and makes an empty store.
    pub fn create(disk: &dyn Disk) -> io::Result<Self> {
        disk.reset_folder(FOLDER)?;
        Ok(Self { store: disk.open_key_value(FOLDER)?, failures: Arc::default() })
    }

    pub fn open(disk: &dyn Disk) -> io::Result<Self> {
        if disk.list(FOLDER)?.is_empty() {
            return Err(damaged("the snapshots folder is missing or empty"));
        }
        Ok(Self { store: disk.open_key_value(FOLDER)?, failures: Arc::default() })
    }

    pub fn load(&self, group: GroupId) -> io::Result<Option<Snapshot>> {
        let Some(bytes) = self.get(&manifest_key(group))? else { return Ok(None) };
        let (lineage, manifest) =
            bytes.split_first_chunk().ok_or_else(|| damaged("a manifest is cut short"))?;
        Ok(Some(Snapshot {
            place: Place { group, lineage: u64::from_be_bytes(*lineage) },
            manifest: Arc::new(Manifest::decode(manifest)?),
            store: self.clone(),
        }))
    }

    /// Starts the snapshot that follows `current`, and may share its chunks.
    pub fn extend(&self, group: GroupId, current: Option<Snapshot>) -> SnapshotWriter {
        self.writer(group, current, 0)
    }

    /// Starts a snapshot from another replica, whose chunk ids mean nothing to `current`.
    pub fn receive(&self, group: GroupId, current: Option<Snapshot>) -> SnapshotWriter {
        self.writer(group, current, 1)
    }

    /// Gives back the room of deleted chunks, and lets writes work again after a full disk.
    pub fn reclaim(&self) -> io::Result<()> {
        self.store.reclaim()
    }

    fn writer(
        &self,
        group: GroupId,
        current: Option<Snapshot>,
        lineage_step: u64,
    ) -> SnapshotWriter {
        let (place, next_chunk) = match &current {
            Some(current) => (current.place, current.manifest.next_chunk),
            None => (Place { group, lineage: 0 }, ChunkId::FIRST),
        };
        let end = Place { group, lineage: u64::MAX }.key(ChunkId(0));
        // Whatever sorts after the current chunks was left by a writer that never committed.
        let pending = vec![Change::DeleteRange(place.key(next_chunk)..end)];
        let place = Place { group, lineage: place.lineage + lineage_step };
        let failures = self.failures.load(Ordering::SeqCst);
        SnapshotWriter { store: self.clone(), failures, place, current, pending, bytes: 0 }
    }

    /// The snapshot that is durable, after a commit that ran out of room.
    fn settle(&self, group: GroupId) -> io::Result<Option<Snapshot>> {
        for _ in 0..SETTLE_ATTEMPTS {
            self.reclaim().or_else(|error| if is_full(&error) { Ok(()) } else { Err(error) })?;
            match self.count_failure(self.store.sync()) {
                Err(error) if is_full(&error) => {}
                synced => return synced.and_then(|()| self.load(group)),
            }
        }
        Err(io::ErrorKind::StorageFull.into())
    }

    fn count_failure(&self, result: io::Result<()>) -> io::Result<()> {
        result.inspect_err(|_| _ = self.failures.fetch_add(1, Ordering::SeqCst))
    }

    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let Some(mut bytes) = self.store.get(key)? else { return Ok(None) };
        let body = strip_checksum(key, &bytes).ok_or_else(|| damaged("a snapshot is damaged"))?;
        bytes.truncate(body.len());
        Ok(Some(bytes))
    }
}

/// Where a snapshot's chunks are. Each snapshot received from a peer starts a new lineage.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    group: GroupId,
    lineage: u64,
}

impl Place {
    fn key(self, chunk: ChunkId) -> Vec<u8> {
        let group = self.group.0.to_be_bytes();
        [b"c".as_slice(), &group, &self.lineage.to_be_bytes(), &chunk.0.to_be_bytes()].concat()
    }
}

fn manifest_key(group: GroupId) -> Vec<u8> {
    [b"m".as_slice(), &group.0.to_be_bytes()].concat()
}

/// A stored snapshot of one group.
#[derive(Clone)]
pub struct Snapshot {
    store: SnapshotStore,
    place: Place,
    manifest: Arc<Manifest>,
}

impl Snapshot {
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn read(&self, chunk: ChunkId) -> io::Result<Vec<u8>> {
        let group = self.place.group;
        (self.store.get(&self.place.key(chunk))?)
            .ok_or_else(|| damaged(format!("a chunk of group {group}'s snapshot is missing")))
    }
}

/// A snapshot being written. Dropping it leaves the current one in force.
pub struct SnapshotWriter {
    store: SnapshotStore,
    failures: u64,
    place: Place,
    current: Option<Snapshot>,
    pending: Vec<Change>,
    bytes: usize,
}

impl SnapshotWriter {
    pub fn put(&mut self, chunk: ChunkId, bytes: Vec<u8>) -> io::Result<()> {
        self.push(self.place.key(chunk), bytes);
        if self.bytes >= WRITE_BYTES { self.write_pending() } else { Ok(()) }
    }

    /// Makes the chunks durable, so that the commit needs little room and little time.
    pub fn sync(&mut self) -> io::Result<()> {
        self.write_pending()?;
        self.store.count_failure(self.store.store.sync())?;
        if self.failures == self.store.failures.load(Ordering::SeqCst) {
            Ok(())
        } else {
            Err(io::ErrorKind::StorageFull.into())
        }
    }

    /// Switches the group to this snapshot, after [`Self::sync`]. After a lack of room the current
    /// one is still in force, and the call may be repeated. After any other error either may be.
    pub fn commit(&mut self, mut manifest: Manifest) -> io::Result<Snapshot> {
        // The chunks are durable, so no failure since has cost this writer any.
        self.failures = self.store.failures.load(Ordering::SeqCst);
        manifest.chunks.sort_unstable();
        if let Some(old) = &self.current {
            if old.place.lineage == self.place.lineage {
                let dropped = |id: &&ChunkId| manifest.chunks.binary_search(id).is_err();
                let keys = old.manifest.chunks.iter().filter(dropped).map(|id| old.place.key(*id));
                self.pending.extend(keys.map(Change::Delete));
            } else {
                let keys = old.place.key(ChunkId(0))..self.place.key(ChunkId(0));
                self.pending.push(Change::DeleteRange(keys));
            }
        }
        let stored = [self.place.lineage.to_be_bytes().as_slice(), &manifest.encode()].concat();
        self.push(manifest_key(self.place.group), stored);
        match self.sync() {
            Err(error) if is_full(&error) => {
                let in_force = self.store.settle(self.place.group).map_err(io::Error::other)?;
                if in_force.is_none_or(|it| it.place != self.place || *it.manifest != manifest) {
                    return Err(error);
                }
            }
            synced => synced?,
        }
        Ok(Snapshot { store: self.store.clone(), place: self.place, manifest: Arc::new(manifest) })
    }

    fn push(&mut self, key: Vec<u8>, mut bytes: Vec<u8>) {
        add_checksum(&key, &mut bytes);
        self.bytes += bytes.len();
        self.pending.push(Change::Put(key, bytes));
    }

    fn write_pending(&mut self) -> io::Result<()> {
        self.bytes = 0;
        self.store.count_failure(self.store.store.write(std::mem::take(&mut self.pending)))
    }
}
