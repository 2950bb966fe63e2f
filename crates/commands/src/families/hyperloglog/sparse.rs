//! The sparse encoding: the registers in order, as runs of one rank.
//!
//! | Bits                | A run of                                       |
//! |---------------------|------------------------------------------------|
//! | `00llllll`          | `l + 1` empty registers                        |
//! | `01llllll llllllll` | the same, with the high bits of `l` first      |
//! | `1rrrrrll`          | `l + 1` registers of rank `r + 1`              |
//!
//! Runs are split and joined at the same moments as in Redis, so that the bytes are the same.

use std::ops::Range;

use super::estimate::Observation;

pub(super) const MAX_RANK: u8 = 32;
const MAX_RANKED_RUN: usize = 4;
const MAX_SHORT_EMPTY_RUN: usize = 64;
/// How many times [`join`] looks at a run.
const JOIN_STEPS: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) rank: u8,
    pub(super) len: usize,
    /// How many bytes encode it.
    pub(super) size: usize,
}

/// The run that holds a register.
pub(super) struct Found {
    pub(super) run: Run,
    /// Where the run is encoded.
    pub(super) bytes: Range<usize>,
    /// Where the run before it starts, if there is one.
    pub(super) previous: usize,
    first_register: usize,
}

impl Run {
    #[inline]
    fn read(bytes: &[u8]) -> Option<Self> {
        let (rank, len, size) = match *bytes {
            [byte @ 0x80..=0xff, ..] => ((byte >> 2 & 0x1f) + 1, u16::from(byte & 3), 1),
            [byte @ ..0x40, ..] => (0, byte.into(), 1),
            [high, low, ..] => (0, u16::from_be_bytes([high & 0x3f, low]), 2),
            // Redis reads the terminator of its string here.
            [high] => (0, u16::from_be_bytes([high & 0x3f, 0]), 1),
            [] => return None,
        };
        Some(Self { rank, len: usize::from(len) + 1, size })
    }
}

pub(super) fn runs(mut bytes: &[u8]) -> impl Iterator<Item = Run> {
    std::iter::from_fn(move || Run::read(bytes).inspect(|run| bytes = &bytes[run.size..]))
}

pub(super) fn write_run(rank: u8, len: usize, out: &mut Vec<u8>) {
    match (rank, len) {
        (_, 0) => {}
        (0, ..=MAX_SHORT_EMPTY_RUN) => out.push(len as u8 - 1),
        (0, _) => out.extend((0x4000 | (len as u16 - 1)).to_be_bytes()),
        _ => out.push(ranked(rank, len)),
    }
}

fn ranked(rank: u8, len: usize) -> u8 {
    0x80 | (rank - 1) << 2 | (len as u8 - 1)
}

pub(super) fn find(bytes: &[u8], register: usize) -> Option<Found> {
    let (mut previous, mut start, mut first_register) = (0, 0, 0);
    for run in runs(bytes) {
        if register < first_register + run.len {
            return Some(Found { run, bytes: start..start + run.size, previous, first_register });
        }
        (previous, start, first_register) = (start, start + run.size, first_register + run.len);
    }
    None
}

impl Found {
    /// The runs that replace this one once a register has a new rank.
    pub(super) fn split(&self, Observation { register, rank }: Observation) -> Vec<u8> {
        let (before, mut bytes) = (register - self.first_register, Vec::new());
        write_run(self.run.rank, before, &mut bytes);
        write_run(rank, 1, &mut bytes);
        write_run(self.run.rank, self.run.len - before - 1, &mut bytes);
        bytes
    }
}

/// Joins neighbours of one rank among the few runs from `position` on.
pub(super) fn join(bytes: &mut Vec<u8>, mut position: usize) {
    for _ in 0..JOIN_STEPS {
        let Some(run) = Run::read(&bytes[position..]) else { return };
        match Run::read(&bytes[position + run.size..]) {
            Some(next)
                if run.rank > 0
                    && next.rank == run.rank
                    && run.len + next.len <= MAX_RANKED_RUN =>
            {
                bytes[position] = ranked(run.rank, run.len + next.len);
                bytes.remove(position + 1);
            }
            _ => position += run.size,
        }
    }
}
