//! The blocking side of the log: writes and syncs, and the supply of spare segments.
//!
//! A spare becomes a segment by a rename, once its first frames are synced, so every segment has
//! a whole header. Room is claimed when a spare is made. A full disk therefore stalls the writer
//! between segments, and never fails a write.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::format::{Frame, Head, Header, Kind};
use super::index::Position;
use super::{FOLDER, Segment, Wal, WalOptions, Write, segment_path};
use crate::{Disk, GroupId, is_full};

/// Spares are also the reserve for the writes under way when something else fills the disk.
const WANTED_SPARES: usize = 2;
/// The disk counts as full once it has room for fewer segments than this.
const RESERVED_SEGMENTS: u64 = 4;
const ZEROS_BYTES: usize = 16 << 10;

pub(super) struct Spares {
    paths: Vec<String>,
    next_name: u64,
}

impl Spares {
    /// Keeps the spares of an earlier run that have the right size.
    pub fn find(disk: &dyn Disk, options: WalOptions) -> io::Result<Self> {
        let mut spares = Self { paths: Vec::new(), next_name: 0 };
        let mut names = disk.list(FOLDER)?;
        names.sort();
        for name in names {
            let Some(Ok(number)) = name.strip_suffix(".spare").map(str::parse::<u64>) else {
                continue;
            };
            let path = format!("{FOLDER}/{name}");
            spares.next_name = spares.next_name.max(number.saturating_add(1));
            if disk.open(&path)?.size()? == u64::from(options.segment_bytes) {
                spares.paths.push(path);
            } else {
                disk.remove(&path)?;
            }
        }
        Ok(spares)
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    fn new_path(&mut self) -> String {
        self.next_name += 1;
        format!("{FOLDER}/{}.spare", self.next_name - 1)
    }
}

impl Wal {
    /// Frees segments that no group needs, makes spares, and wakes a writer that lacked room.
    /// Blocks. Call it several times a second, from one place.
    pub fn maintain(&self) {
        let upkeep = || {
            self.free_segments()?;
            if self.top_up_spares()? { self.check_room() } else { Ok(()) }
        };
        if let Err(error) = upkeep() {
            self.fail(&error);
        }
        self.mark();
    }

    /// Notes that the last frames are synced, so that damage to them cannot pass for a torn tail.
    pub fn mark(&self) {
        let mut log = self.0.log.lock();
        if log.needs_mark && log.synced == log.position() {
            log.make_room(&[], self.0.options);
            log.push(Kind::Mark, GroupId(0), 0, &[]);
        }
        self.start_writer(log);
    }

    pub(super) fn write_all(&self) {
        loop {
            match self.write_next() {
                Ok(true) => {}
                Ok(false) => return,
                // `is_writing` stays set, so nothing is written again.
                Err(error) => return self.fail(&error),
            }
        }
    }

    /// Gives false, and stops being the writer, if there is nothing that it can do.
    pub(super) fn write_next(&self) -> io::Result<bool> {
        let mut log = self.0.log.lock();
        let Some(next) = log.queue.front() else {
            log.is_writing = false;
            return Ok(false);
        };
        if next.opens.is_some() && log.spares.is_empty() {
            drop(log);
            let spare = self.make_spare()?;
            let mut log = self.0.log.lock();
            log.spares.paths.extend(spare);
            let has_room = !log.spares.is_empty();
            log.is_writing &= has_room;
            return Ok(has_room);
        }

        let Write { at, opens, bytes, on_synced } = log.queue.pop_front().expect("it has a front");
        let opens = opens.map(|header| (header, log.spares.paths.pop().expect("checked above")));
        let current = log.segments.back().cloned();
        drop(log);

        let start = Instant::now();
        if let Some((header, spare)) = opens {
            self.write_first(&header, &spare, &bytes, current.as_deref())?;
            self.check_room()?;
        } else if !bytes.is_empty() {
            let file = &current.expect("the first write opens a segment").file;
            file.write_at(&bytes, at.offset.into())?;
            file.sync()?;
        }
        let mut log = self.0.log.lock();
        log.synced = Position { offset: at.offset + bytes.len() as u32, ..at };
        log.sync_durations.record(start.elapsed(), u64::from(!bytes.is_empty()));
        drop(log);
        on_synced.into_iter().for_each(|callback| callback());
        Ok(true)
    }

    fn write_first(
        &self,
        header: &Header,
        spare: &str,
        bytes: &[u8],
        previous: Option<&Segment>,
    ) -> io::Result<()> {
        let file = self.0.disk.open(spare)?;
        file.write_at(bytes, 0)?;
        file.sync()?;
        self.0.disk.rename(spare, &segment_path(header.stamp.generation))?;
        self.0.log.lock().segments.push_back(Arc::new(Segment { stamp: header.stamp, file }));

        let Some(previous) = previous else { return Ok(()) };
        let (mut seal, end) = (Vec::new(), header.previous_end);
        Frame::encode(&mut seal, previous.stamp, end, Head::bare(Kind::Seal, end), &[]);
        previous.file.write_at(&seal, end.into())?;
        previous.file.sync()
    }

    fn check_room(&self) -> io::Result<()> {
        let reserve = RESERVED_SEGMENTS * u64::from(self.0.options.segment_bytes);
        let is_full = self.0.disk.free_bytes()? < reserve;
        if is_full {
            // A quick writer uses up the spares between two rounds of upkeep, and deletes need them.
            self.top_up_spares()?;
        }
        self.0.log.lock().is_full = is_full;
        Ok(())
    }

    /// Gives whether there was room.
    fn top_up_spares(&self) -> io::Result<bool> {
        while self.0.log.lock().spares.paths.len() < WANTED_SPARES {
            let Some(path) = self.make_spare()? else { return Ok(false) };
            self.0.log.lock().spares.paths.push(path);
        }
        Ok(true)
    }

    /// Gives `None` if there is no room.
    fn make_spare(&self) -> io::Result<Option<String>> {
        let disk = &self.0.disk;
        let size = u64::from(self.0.options.segment_bytes);
        let path = self.0.log.lock().spares.new_path();
        let fill = || {
            if disk.free_bytes()? < size {
                return Err(io::ErrorKind::StorageFull.into());
            }
            let file = disk.create(&path)?;
            let zeros = [0; ZEROS_BYTES];
            let written = (0..size).step_by(ZEROS_BYTES).try_for_each(|offset| {
                file.write_at(&zeros[..ZEROS_BYTES.min((size - offset) as usize)], offset)
            });
            written.and_then(|()| file.sync()).or_else(|error| disk.remove(&path).and(Err(error)))
        };
        match fill() {
            Ok(()) => Ok(Some(path)),
            Err(error) if is_full(&error) => {
                self.0.log.lock().is_full = true;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn free_segments(&self) -> io::Result<()> {
        loop {
            let mut log = self.0.log.lock();
            let is_free = |segment: &Arc<Segment>| {
                let generation = segment.stamp.generation;
                generation < log.synced.generation
                    && log.trimmed <= log.synced
                    && Arc::strong_count(segment) == 1
                    && !log.groups.values().any(|group| group.segments().contains(&generation))
            };
            let free = log.segments.iter().position(is_free);
            let Some(free) = free.and_then(|at| log.segments.remove(at)) else { return Ok(()) };
            let generation = free.stamp.generation;
            let is_wanted = log.spares.paths.len() < self.0.options.max_spares.max(WANTED_SPARES);
            let spare = log.spares.new_path();
            drop(log);

            if is_wanted && free.file.size()? == u64::from(self.0.options.segment_bytes) {
                self.0.disk.rename(&segment_path(generation), &spare)?;
                self.0.log.lock().spares.paths.push(spare);
            } else {
                self.0.disk.remove(&segment_path(generation))?;
            }
        }
    }

    fn fail(&self, error: &io::Error) {
        self.0.failure.report(format!("cannot write the log: {error}"));
    }
}
