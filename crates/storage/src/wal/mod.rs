//! The write-ahead log: one for each node, shared by its groups.
//!
//! Appends never block: they queue frames, and one writer syncs all that has gathered. Segments
//! are filled with zeros once and then reused, because syncing an overwrite is twice as fast as
//! syncing an append. A failed write or sync is final: nothing is reported as synced after it.

mod format;
mod index;
mod recovery;
mod writer;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use self::format::{BARE_FRAME_BYTES, Frame, Head, Header, Kind, Stamp};
use self::index::{GroupIndex, Location, Position};
use self::recovery::Recovered;
use crate::{Disk, Failure, File, GroupId, Histogram, Workers, damaged};

pub(crate) const FOLDER: &str = "wal";

#[derive(Clone, Copy, Debug)]
pub struct WalOptions {
    pub segment_bytes: u32,
    /// Freed segments beyond this many are deleted instead of kept for reuse.
    pub max_spares: usize,
}

#[derive(Clone)]
pub struct Wal(Arc<Shared>);

struct Shared {
    disk: Arc<dyn Disk>,
    workers: Arc<dyn Workers>,
    options: WalOptions,
    log: Mutex<Log>,
    failure: Failure,
}

struct Segment {
    stamp: Stamp,
    file: Arc<dyn File>,
}

type Callback = Box<dyn FnOnce() + Send>;

/// Frames that go to one place with one sync.
struct Write {
    at: Position,
    /// Set if `bytes` begin a segment.
    opens: Option<Header>,
    bytes: Vec<u8>,
    on_synced: Vec<Callback>,
}

struct Log {
    groups: BTreeMap<GroupId, GroupIndex>,
    /// The segments on disk, oldest first.
    segments: VecDeque<Arc<Segment>>,
    spares: writer::Spares,
    /// The segment and offset of the next frame.
    stamp: Stamp,
    end: u32,
    synced: Position,
    /// The end of the last frame that dropped entries. Their room is free once it is synced.
    trimmed: Position,
    /// Whether the last frame is one whose loss would matter.
    needs_mark: bool,
    queue: VecDeque<Write>,
    is_writing: bool,
    is_full: bool,
    sync_durations: Histogram,
}

impl Wal {
    /// Discards any log and makes an empty one. Blocks.
    pub fn create(
        disk: Arc<dyn Disk>,
        workers: Arc<dyn Workers>,
        options: WalOptions,
    ) -> io::Result<Self> {
        disk.reset_folder(FOLDER)?;
        let wal = Self::resume(disk, workers, options, Recovered::default())?;
        while wal.write_next()? {}
        if wal.0.log.lock().segments.is_empty() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(wal)
    }

    /// Reads the log back, less a torn tail. Blocks.
    pub fn open(
        disk: Arc<dyn Disk>,
        workers: Arc<dyn Workers>,
        options: WalOptions,
    ) -> io::Result<Self> {
        let recovered = recovery::recover(&*disk)?;
        Self::resume(disk, workers, options, recovered)
    }

    fn resume(
        disk: Arc<dyn Disk>,
        workers: Arc<dyn Workers>,
        options: WalOptions,
        Recovered { groups, segments, end, clean_size }: Recovered,
    ) -> io::Result<Self> {
        let stamp = segments.back().map_or(Stamp { generation: 0, salt: 0 }, |last| last.stamp);
        let synced = Position { generation: stamp.generation, offset: end };
        let mut log = Log {
            groups,
            segments,
            spares: writer::Spares::find(&*disk, options)?,
            stamp,
            end,
            synced,
            trimmed: synced,
            needs_mark: true,
            queue: VecDeque::new(),
            is_writing: false,
            is_full: false,
            sync_durations: Histogram::default(),
        };
        // New frames could end just where a whole one lies beyond a torn one, and bring it back.
        if clean_size != Some(options.segment_bytes) {
            log.open_segment(options);
        }
        let (log, failure) = (Mutex::new(log), Failure::default());
        Ok(Self(Arc::new(Shared { disk, workers, options, log, failure })))
    }

    /// The indexes of a group's entries.
    pub fn range(&self, group: GroupId) -> Range<u64> {
        self.0.log.lock().groups.get(&group).map_or(0..0, GroupIndex::range)
    }

    /// What was last given to [`Self::set_state`], or nothing.
    pub fn state(&self, group: GroupId) -> Vec<u8> {
        self.0.log.lock().groups.get(&group).map(|index| index.state.clone()).unwrap_or_default()
    }

    /// Queues an entry, whose bytes are given in parts. Follow it with [`Self::on_synced`].
    pub fn append(&self, group: GroupId, index: u64, parts: &[&[u8]]) {
        let mut log = self.0.log.lock();
        log.make_room(parts, self.0.options);
        let location = log.push(Kind::Entry, group, index, parts);
        log.groups.entry(group).or_default().push(index, location);
    }

    /// Queues, as one atomic change, the owner's state and the range of entries that it keeps.
    pub fn set_state(&self, group: GroupId, keep: Range<u64>, state: Vec<u8>) {
        let mut log = self.0.log.lock();
        log.make_room(&[&[0; 16], &state], self.0.options);
        let generation = log.stamp.generation;
        let index = log.groups.entry(group).or_default();
        if keep.end != index.range().end {
            index.changed_in = generation;
        }
        index.end_at(keep.end);
        index.start_at(keep.start);
        index.state = state;
        log.push_state(group);
        log.trimmed = log.position();
        self.start_writer(log);
    }

    /// Calls back, on any thread, once all that was queued before is synced.
    pub fn on_synced(&self, callback: impl FnOnce() + Send + 'static) {
        let mut log = self.0.log.lock();
        if log.synced == log.position() && !log.is_writing {
            drop(log);
            return callback();
        }
        log.last_write().on_synced.push(Box::new(callback));
        self.start_writer(log);
    }

    /// Waits until all that was queued before is synced, which after a failure is never.
    pub async fn sync(&self) {
        let (sender, receiver) = oneshot::channel();
        self.on_synced(move || _ = sender.send(()));
        if receiver.await.is_err() {
            std::future::pending().await
        }
    }

    /// Reads synced entries from the start of `range`: at least one, and about `max_bytes`. Blocks.
    pub fn read(
        &self,
        group: GroupId,
        range: Range<u64>,
        max_bytes: usize,
    ) -> io::Result<Vec<Bytes>> {
        let log = self.0.log.lock();
        let mut wanted = Vec::new();
        let mut bytes = 0;
        for location in log.groups.get(&group).into_iter().flat_map(|g| g.locate(range.clone())) {
            let end = Position { generation: location.generation, offset: location.offset };
            if bytes >= max_bytes || end >= log.synced {
                break;
            }
            let at = log.segments.partition_point(|it| it.stamp.generation < location.generation);
            wanted.push((log.segments[at].clone(), location));
            bytes += location.size as usize;
        }
        drop(log);
        wanted.iter().map(|(segment, location)| segment.read(*location)).collect()
    }

    /// The size of the segments in use.
    pub fn size_bytes(&self) -> u64 {
        self.0.log.lock().segments.len() as u64 * u64::from(self.0.options.segment_bytes)
    }

    /// The bytes that wait for the writer.
    pub fn queued_bytes(&self) -> usize {
        self.0.log.lock().queue.iter().map(|write| write.bytes.len()).sum()
    }

    /// Whether the disk is down to the room that is kept for the writes under way.
    pub fn is_full(&self) -> bool {
        self.0.log.lock().is_full
    }

    /// How long each write has taken, with its sync.
    pub fn sync_durations(&self) -> Histogram {
        self.0.log.lock().sync_durations.clone()
    }

    /// Whether a full disk leaves a spare segment, which writes that make room may use.
    pub fn has_reserve(&self) -> bool {
        let log = self.0.log.lock();
        !log.is_full || !log.spares.is_empty()
    }

    /// Whether nothing more is written until there is room.
    pub fn is_stalled(&self) -> bool {
        let log = self.0.log.lock();
        log.is_full && log.spares.is_empty() && log.queue.iter().any(|write| write.opens.is_some())
    }

    /// The groups that keep the log above `bytes`, each with the last index that it must purge.
    pub fn pins(&self, bytes: u64) -> Vec<(GroupId, u64)> {
        let log = self.0.log.lock();
        let kept = (bytes / u64::from(self.0.options.segment_bytes)).max(1);
        let oldest_kept = (log.synced.generation + 1).saturating_sub(kept);
        let pin = |(group, index): (&GroupId, &GroupIndex)| {
            Some((*group, index.last_before(oldest_kept)?))
        };
        log.groups.iter().filter_map(pin).collect()
    }

    /// Waits for a write or sync to fail, and says why.
    pub async fn failure(&self) -> String {
        self.0.failure.cause().await
    }

    fn start_writer(&self, mut log: MutexGuard<'_, Log>) {
        if !log.is_writing && !log.queue.is_empty() {
            log.is_writing = true;
            drop(log);
            let wal = self.clone();
            self.0.workers.spawn(Box::new(move || wal.write_all()));
        }
    }
}

impl Log {
    fn position(&self) -> Position {
        Position { generation: self.stamp.generation, offset: self.end }
    }

    fn last_write(&mut self) -> &mut Write {
        if self.queue.is_empty() {
            let at = self.position();
            self.queue.push_back(Write {
                at,
                opens: None,
                bytes: Vec::new(),
                on_synced: Vec::new(),
            });
        }
        self.queue.back_mut().expect("the queue is not empty")
    }

    fn make_room(&mut self, payload: &[&[u8]], options: WalOptions) {
        let payload_bytes: usize = payload.iter().map(|part| part.len()).sum();
        let with_seal = payload_bytes + 2 * BARE_FRAME_BYTES;
        if self.end as usize + with_seal > options.segment_bytes as usize {
            self.open_segment(options);
        }
    }

    /// Starts a segment with every group's state, so that no state pins an older one.
    fn open_segment(&mut self, options: WalOptions) {
        self.stamp = Stamp { generation: self.stamp.generation + 1, salt: fastrand::u32(1..) };
        let header =
            Header { stamp: self.stamp, previous_end: self.end, size: options.segment_bytes };
        let bytes = header.encode();
        self.end = bytes.len() as u32;
        let at = Position { generation: self.stamp.generation, offset: 0 };
        self.queue.push_back(Write { at, opens: Some(header), bytes, on_synced: Vec::new() });
        for group in self.groups.keys().copied().collect::<Vec<_>>() {
            self.push_state(group);
        }
    }

    fn push_state(&mut self, group: GroupId) {
        let index = &self.groups[&group];
        let payload =
            [&index.start.to_le_bytes()[..], &index.changed_in.to_le_bytes(), &index.state]
                .concat();
        self.push(Kind::State, group, index.range().end, &[&payload]);
    }

    fn push(&mut self, kind: Kind, group: GroupId, index: u64, payload: &[&[u8]]) -> Location {
        let (stamp, offset) = (self.stamp, self.end);
        let synced =
            if self.synced.generation == stamp.generation { self.synced.offset } else { 0 };
        let out = &mut self.last_write().bytes;
        let before = out.len();
        Frame::encode(out, stamp, offset, Head { kind, group, index, synced }, payload);
        let size = (out.len() - before) as u32;
        self.end += size;
        self.needs_mark = kind != Kind::Mark;
        Location { generation: stamp.generation, offset, size }
    }
}

impl Segment {
    fn read(&self, Location { generation, offset, size }: Location) -> io::Result<Bytes> {
        let mut bytes = vec![0; size as usize];
        self.file.read_at(&mut bytes, offset.into())?;
        let bytes = Bytes::from(bytes);
        let frame = Frame::decode(&bytes, self.stamp, offset).ok_or_else(|| {
            damaged(format!("{}: it is damaged at byte {offset}", segment_path(generation)))
        })?;
        Ok(bytes.slice_ref(frame.payload))
    }
}

fn segment_path(generation: u64) -> String {
    format!("{FOLDER}/{generation:012}.log")
}
