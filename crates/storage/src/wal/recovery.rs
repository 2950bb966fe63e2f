//! Reads the segments at start-up, and tells a torn tail from damage.
//!
//! Frames that stop early are a torn tail only in the last segment, and only if no frame after
//! them says that their place was synced. Anything else is damage, and is never skipped.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;

use super::format::{Frame, HEADER_BYTES, Header, Kind, Stamp};
use super::index::{GroupIndex, Location};
use super::{FOLDER, Segment, segment_path};
use crate::{Disk, GroupId, damaged};

#[derive(Default)]
pub(super) struct Recovered {
    pub groups: BTreeMap<GroupId, GroupIndex>,
    pub segments: VecDeque<Arc<Segment>>,
    /// Where the last segment's frames end.
    pub end: u32,
    /// The last segment's size, if no frame that a crash cut off lies beyond `end`.
    pub clean_size: Option<u32>,
}

pub(super) fn recover(disk: &dyn Disk) -> io::Result<Recovered> {
    let mut generations: Vec<u64> = (disk.list(FOLDER)?.iter())
        .filter_map(|name| name.strip_suffix(".log")?.parse().ok())
        .collect();
    generations.sort_unstable();
    let last = *generations.last().ok_or_else(|| damaged("the log's segments are missing"))?;

    let mut log = Recovered::default();
    for generation in generations {
        let path = segment_path(generation);
        log.read_segment(disk, generation, generation == last)
            .map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))?;
    }
    match log.groups.iter().find(|(_, index)| !index.is_whole()) {
        Some((group, _)) => Err(damaged(format!("entries of group {group}'s log are missing"))),
        None => Ok(log),
    }
}

impl Recovered {
    fn read_segment(&mut self, disk: &dyn Disk, generation: u64, is_last: bool) -> io::Result<()> {
        let file = disk.open(&segment_path(generation))?;
        let bytes = file.read_all()?;
        let Header { stamp, previous_end, size } = Header::decode(&bytes)?;
        if stamp.generation != generation {
            return Err(damaged("it is not the segment that its name says"));
        }
        if bytes.len() < size as usize {
            return Err(damaged("it has been cut short"));
        }
        let follows = self.segments.back().is_some_and(|it| it.stamp.generation + 1 == generation);
        if follows && previous_end != self.end {
            return Err(damaged(format!("the segment before is damaged at byte {}", self.end)));
        }

        let (mut offset, mut known_synced) = (HEADER_BYTES, HEADER_BYTES);
        while let Some(frame) = Frame::decode(&bytes[offset..], stamp, offset as u32) {
            match frame.head.kind {
                Kind::Seal if is_last => return Err(damaged("the segment after it is missing")),
                Kind::Seal => break,
                _ => self.index(&frame, generation, offset as u32)?,
            }
            known_synced = known_synced.max(offset.min(frame.head.synced as usize));
            offset += frame.size();
        }
        if is_last {
            let beyond = frames_from(&bytes, stamp, offset).map(|frame| frame.head.synced).max();
            self.clean_size = beyond.is_none().then_some(size);
            if beyond.is_some_and(|synced| synced as usize > offset) {
                return Err(damaged(format!("it is damaged at byte {offset}")));
            }
            // After a crash of the process alone, what was just read may not be on disk yet.
            // After a failed sync, Linux goes on showing it but will not write it unless told again.
            file.write_at(&bytes[known_synced..offset], known_synced as u64)?;
            file.sync()?;
        }
        self.end = offset as u32;
        self.segments.push_back(Arc::new(Segment { stamp, file }));
        Ok(())
    }

    fn index(&mut self, frame: &Frame, generation: u64, offset: u32) -> io::Result<()> {
        let malformed = || damaged(format!("the frame at byte {offset} is malformed"));
        let head = frame.head;
        head.index.checked_add(1).ok_or_else(malformed)?;
        match head.kind {
            Kind::Entry => {
                let location = Location { generation, offset, size: frame.size() as u32 };
                self.groups.entry(head.group).or_default().push(head.index, location);
            }
            Kind::State => {
                let (start, rest) = frame.payload.split_first_chunk().ok_or_else(malformed)?;
                let (changed_in, state) = rest.split_first_chunk().ok_or_else(malformed)?;
                let group = self.groups.entry(head.group).or_default();
                let changed_in = u64::from_le_bytes(*changed_in);
                if ![group.changed_in, generation].contains(&changed_in) {
                    // That segment is gone, which is right only if a purge further on says so.
                    group.forget_entries();
                }
                group.end_at(head.index);
                group.start_at(u64::from_le_bytes(*start));
                group.changed_in = changed_in;
                group.state = state.to_vec();
            }
            Kind::Mark | Kind::Seal => {}
        }
        Ok(())
    }
}

fn frames_from(segment: &[u8], stamp: Stamp, offset: usize) -> impl Iterator<Item = Frame<'_>> {
    let found = memchr::memmem::find_iter(&segment[offset..], &stamp.salt.to_le_bytes())
        .collect::<Vec<_>>();
    found
        .into_iter()
        .filter_map(move |at| Frame::decode(&segment[offset + at..], stamp, (offset + at) as u32))
}
