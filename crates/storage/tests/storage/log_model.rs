//! The log against a model, and the bounds on its size.

use std::collections::VecDeque;
use std::ops::Range;

use fastrand::Rng;
use quorate_storage::{GroupId, Wal};

use crate::directory::{Directory, GROUP, OPTIONS, Receipt, append, assert_holds};

const SEGMENT_BYTES: u64 = OPTIONS.segment_bytes as u64;

struct Model {
    group: GroupId,
    start: u64,
    entries: VecDeque<Vec<u8>>,
    state: Vec<u8>,
}

impl Model {
    fn new(group: u32) -> Self {
        Self { group: GroupId(group), start: 0, entries: VecDeque::new(), state: Vec::new() }
    }

    fn range(&self) -> Range<u64> {
        self.start..self.start + self.entries.len() as u64
    }

    fn change(&mut self, wal: &Wal, rng: &mut Rng) {
        let Range { start, end } = self.range();
        match rng.u8(..12) {
            0 => self.keep(wal, rng, start..end),
            1 => {
                let truncated = start..rng.u64(start..=end);
                self.keep(wal, rng, truncated);
            }
            2 | 3 => {
                // A snapshot from a peer purges past the last entry.
                let start = rng.u64(start..=end + 2);
                self.keep(wal, rng, start..end.max(start));
            }
            _ => {
                let entry = bytes(rng, 400);
                let (head, tail) = entry.split_at(rng.usize(..=entry.len()));
                wal.append(self.group, end, &[head, tail]);
                self.entries.push_back(entry);
            }
        }
    }

    fn keep(&mut self, wal: &Wal, rng: &mut Rng, kept: Range<u64>) {
        self.entries.truncate((kept.end - self.start) as usize);
        self.entries.drain(..self.entries.len().min((kept.start - self.start) as usize));
        (self.start, self.state) = (kept.start, bytes(rng, 30));
        wal.set_state(self.group, kept, self.state.clone());
    }

    fn check(&self, wal: &Wal, seed: u64) {
        assert_eq!(wal.range(self.group), self.range(), "seed {seed}");
        assert_eq!(wal.state(self.group), self.state, "seed {seed}");
        let entries = wal.read(self.group, 0..u64::MAX, usize::MAX).unwrap();
        assert!(entries.iter().eq(&self.entries), "seed {seed}");
    }
}

fn bytes(rng: &mut Rng, max: usize) -> Vec<u8> {
    (0..rng.usize(..=max)).map(|_| rng.u8(..)).collect()
}

#[test]
fn the_log_matches_a_model_through_changes_reuse_and_reopening() {
    for seed in 0..8 {
        let (directory, mut rng) = (Directory::new(), Rng::with_seed(seed));
        let (mut wal, mut models) = (directory.create_log(), [0, 1, 7].map(Model::new));
        for _ in 0..120 {
            for _ in 0..rng.usize(1..8) {
                models[rng.usize(..3)].change(&wal, &mut rng);
            }
            if rng.bool() {
                wal.maintain();
            }
            assert!(Receipt::ask(&wal).is_synced());
            if rng.u8(..6) == 0 {
                wal = directory.open_log().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            }
            models.iter().for_each(|model| model.check(&wal, seed));
        }
        assert!(!directory.segments()[0].ends_with("000000000001.log"), "no segment was freed");
    }
}

#[test]
fn a_read_gives_only_synced_entries_and_about_the_bytes_asked_for() {
    let directory = Directory::new();
    let wal = directory.create_log();
    append(&wal, 20);
    wal.append(GROUP, 20, &[b"not synced"]);

    let count = |range, max_bytes| wal.read(GROUP, range, max_bytes).unwrap().len();
    assert_eq!(count(0..21, usize::MAX), 20);
    assert_eq!(count(3..7, usize::MAX), 4);
    assert_eq!(count(0..21, 1), 1);
    assert_eq!(count(0..21, 300), 3);
}

#[test]
fn purging_what_pins_the_log_keeps_it_within_a_budget() {
    let directory = Directory::new();
    let (wal, idle, budget) = (directory.create_log(), GroupId(2), 4 * SEGMENT_BYTES);
    wal.append(idle, 0, &[b"the only entry"]);
    wal.set_state(idle, 0..1, b"vote".to_vec());
    for _ in 0..50 {
        append(&wal, 10);
        for (group, last) in wal.pins(budget) {
            wal.set_state(group, last + 1..wal.range(group).end, wal.state(group));
        }
        wal.maintain();
        assert!(wal.size_bytes() <= budget + SEGMENT_BYTES);
        let spare_bytes = OPTIONS.max_spares as u64 * SEGMENT_BYTES;
        assert!(directory.size_bytes("wal") <= wal.size_bytes() + spare_bytes);
    }

    let reopened = directory.open_log().unwrap();
    assert_holds(&reopened, wal.range(GROUP).start..500);
    assert_eq!((reopened.range(idle), reopened.state(idle)), (1..1, b"vote".to_vec()));
}
