//! Snapshots: chunks stored side by side, and one manifest for each group that names its own.
//!
//! A snapshot takes effect when its manifest is synced, which is also when the chunks that only
//! the old one named are deleted. Those that somebody still reads are *spared*: they are listed
//! after the manifest, until a later snapshot finds them unused. The caller runs one writer for
//! each group at a time. Calls that can fail block.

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
        Ok(Self::decode_prefix(bytes)?.0)
    }

    fn decode_prefix(bytes: &[u8]) -> io::Result<(Self, &[u8])> {
        let config = bincode::config::standard().with_limit::<MAX_MANIFEST_BYTES>();
        // Decoding from the slice borrows byte strings, so a false length allocates nothing.
        let ((position, root, chunks, next_chunk), length): ((&[u8], &[u8], _, _), _) =
            bincode::serde::borrow_decode_from_slice(bytes, config)
                .map_err(|error| damaged(format!("unreadable manifest: {error}")))?;
        let (position, root) = (position.to_vec().into(), root.to_vec().into());
        Ok((Self { position, root, chunks, next_chunk }, &bytes[length..]))
    }

    /// Whether a stored snapshot names `chunk`.
    pub fn names(&self, chunk: ChunkId) -> bool {
        self.chunks.binary_search(&chunk).is_ok()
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
        let (manifest, spared) = Manifest::decode_prefix(manifest)?;
        Ok(Some(Snapshot {
            place: Place { group, lineage: u64::from_be_bytes(*lineage) },
            manifest: Arc::new(manifest),
            spared: spared
                .as_chunks()
                .0
                .iter()
                .map(|id| ChunkId(u64::from_le_bytes(*id)))
                .collect(),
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

    /// Deletes the group's snapshot. No writer of the group may be under way.
    pub fn remove(&self, group: GroupId) -> io::Result<()> {
        let [first, last] = [0, u64::MAX].map(|lineage| Place { group, lineage }.key(ChunkId(0)));
        let changes = vec![Change::Delete(manifest_key(group)), Change::DeleteRange(first..last)];
        let removed =
            self.count_failure(self.store.write(changes).and_then(|()| self.store.sync()));
        removed.and(self.reclaim())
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
        let (store, is_in_use) = (self.clone(), Box::new(|_| false));
        SnapshotWriter { store, failures, place, current, is_in_use, pending, bytes: 0 }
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
    spared: Arc<[ChunkId]>,
}

impl Snapshot {
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub fn has_spared_chunks(&self) -> bool {
        !self.spared.is_empty()
    }

    pub fn chunks(&self) -> Chunks {
        Chunks { store: self.store.clone(), place: self.place }
    }

    pub fn read(&self, chunk: ChunkId) -> io::Result<Vec<u8>> {
        self.chunks().read(chunk)
    }
}

/// Reads the chunks of a snapshot, and of those that extend it.
pub struct Chunks {
    store: SnapshotStore,
    place: Place,
}

impl Chunks {
    /// See [`crate::is_superseded`] for the one failure that is no fault of the disk.
    pub fn read(&self, chunk: ChunkId) -> io::Result<Vec<u8>> {
        if let Some(bytes) = self.store.get(&self.place.key(chunk))? {
            return Ok(bytes);
        }
        let group = self.place.group;
        Err(match self.store.load(group)? {
            Some(current) if current.place == self.place => {
                damaged(format!("a chunk of group {group}'s snapshot is missing"))
            }
            _ => io::Error::new(io::ErrorKind::StaleNetworkFileHandle, "the snapshot is gone"),
        })
    }
}

/// A snapshot being written. Dropping it leaves the current one in force.
pub struct SnapshotWriter {
    store: SnapshotStore,
    failures: u64,
    place: Place,
    current: Option<Snapshot>,
    is_in_use: Box<dyn Fn(ChunkId) -> bool + Send + Sync>,
    pending: Vec<Change>,
    bytes: usize,
}

impl SnapshotWriter {
    pub fn put(&mut self, chunk: ChunkId, bytes: Vec<u8>) -> io::Result<()> {
        self.push(self.place.key(chunk), bytes);
        if self.bytes >= WRITE_BYTES { self.write_pending() } else { Ok(()) }
    }

    /// Has the commit keep those of the current snapshot's chunks that are still being read.
    pub fn spare(&mut self, is_in_use: impl Fn(ChunkId) -> bool + Send + Sync + 'static) {
        self.is_in_use = Box::new(is_in_use);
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
        let mut spared = Vec::new();
        if let Some(old) = &self.current {
            if old.place.lineage == self.place.lineage {
                let stored = old.manifest.chunks.iter().chain(&*old.spared).copied();
                for id in stored.filter(|id| !manifest.names(*id)) {
                    if (self.is_in_use)(id) {
                        spared.push(id);
                    } else {
                        self.pending.push(Change::Delete(old.place.key(id)));
                    }
                }
            } else {
                let keys = old.place.key(ChunkId(0))..self.place.key(ChunkId(0));
                self.pending.push(Change::DeleteRange(keys));
            }
        }
        let mut stored = [self.place.lineage.to_be_bytes().as_slice(), &manifest.encode()].concat();
        stored.extend(spared.iter().flat_map(|id| id.0.to_le_bytes()));
        self.push(manifest_key(self.place.group), stored);
        match self.sync() {
            Err(error) if is_full(&error) => {
                let in_force = self.store.settle(self.place.group).map_err(io::Error::other)?;
                let is_this = |it: Snapshot| {
                    it.place == self.place && *it.manifest == manifest && *it.spared == spared
                };
                if !in_force.is_some_and(is_this) {
                    return Err(error);
                }
            }
            synced => synced?,
        }
        let (manifest, spared) = (Arc::new(manifest), spared.into());
        Ok(Snapshot { store: self.store.clone(), place: self.place, manifest, spared })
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
