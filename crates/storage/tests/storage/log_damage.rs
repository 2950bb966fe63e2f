//! Telling a torn tail and stale frames, which are cut, from damage, which is never skipped.

use std::fs;
use std::ops::Range;
use std::path::Path;

use fastrand::Rng;

use crate::directory::{Directory, GROUP, append, assert_damage, assert_holds, entry};

const FRAME_HEAD_BYTES: usize = 25;
const CHECKSUM_BYTES: usize = 4;

/// Three segments with synced entries in each, as a node leaves them that has been idle a moment.
fn three_segments() -> Directory {
    let directory = Directory::new();
    let wal = directory.create_log();
    (0..18).for_each(|_| assert!(append(&wal, 1).is_synced()));
    wal.mark();
    assert_eq!(directory.segments().len(), 3);
    directory
}

/// Where the frames of those entries lie that `segment` holds.
fn frames(segment: &[u8], indexes: Range<u64>) -> Vec<Range<usize>> {
    let frame = |entry: Vec<u8>| {
        let at = memchr::memmem::find(segment, &entry)?;
        Some(at - FRAME_HEAD_BYTES..at + entry.len() + CHECKSUM_BYTES)
    };
    indexes.map(entry).filter_map(frame).collect()
}

/// Damages a segment of [`three_segments`] at each offset up to the end of its last entry.
fn assert_noticed_everywhere(directory: &Directory, path: &Path, damage: fn(&mut Vec<u8>, usize)) {
    let intact = fs::read(path).unwrap();
    for offset in 0..frames(&intact, 0..18).last().unwrap().end {
        let mut bytes = intact.clone();
        damage(&mut bytes, offset);
        fs::write(path, &bytes).unwrap();
        assert_damage(directory.open_log(), format!("byte {offset} of {}", path.display()));
        assert_eq!(fs::read(path).unwrap(), bytes, "damage was repaired in place");
    }
    fs::write(path, intact).unwrap();
    assert_holds(&directory.open_log().unwrap(), 0..18);
}

#[test]
fn a_torn_tail_is_cut_and_never_comes_back() {
    for seed in 0..60 {
        let (directory, mut rng) = (Directory::new(), Rng::with_seed(seed));
        let wal = directory.create_log();
        append(&wal, 2);
        let path = &directory.segments()[0];
        let before = fs::read(path).unwrap();
        append(&wal, 5);
        let after = fs::read(path).unwrap();

        // The sectors of an unsynced write reach the disk in any order.
        let sectors = before.chunks(32).zip(after.chunks(32));
        let pick = |(old, new)| if rng.u8(..10) == 0 { old } else { new };
        let torn = sectors.map(pick).collect::<Vec<&[u8]>>().concat();
        fs::write(path, &torn).unwrap();
        let is_whole = |frame: &Range<usize>| torn[frame.clone()] == after[frame.clone()];
        let kept = frames(&after, 0..7).into_iter().take_while(is_whole).count() as u64;

        let wal = directory.open_log().unwrap();
        assert_holds(&wal, 0..kept);
        append(&wal, 1);
        assert_holds(&directory.open_log().unwrap(), 0..kept + 1);
    }
}

#[test]
fn stale_frames_of_a_reused_segment_are_ignored() {
    let directory = three_segments();
    let wal = directory.open_log().unwrap();
    wal.set_state(GROUP, 18..18, Vec::new());
    wal.maintain();
    // Entries have one size, so a stale frame starts just where the new ones end.
    append(&wal, 8);

    let reused = fs::read(directory.segments().last().unwrap()).unwrap();
    assert!(!frames(&reused, 0..18).is_empty(), "the segment holds no stale frames");
    assert_holds(&directory.open_log().unwrap(), 18..26);
}

#[test]
fn a_flipped_bit_anywhere_in_synced_frames_is_damage() {
    let directory = three_segments();
    for path in directory.segments() {
        assert_noticed_everywhere(&directory, &path, |bytes, at| bytes[at] ^= 1 << (at % 8));
    }
}

#[test]
fn a_shortened_older_segment_is_damage() {
    let directory = three_segments();
    for path in &directory.segments()[..2] {
        assert_noticed_everywhere(&directory, path, Vec::truncate);
    }
}

#[test]
fn a_shortened_last_segment_is_damage() {
    let directory = three_segments();
    assert_noticed_everywhere(&directory, &directory.segments()[2], Vec::truncate);
}

#[test]
fn any_missing_segments_are_damage() {
    for missing in [&[0][..], &[1], &[2], &[0, 1], &[1, 2], &[0, 2], &[0, 1, 2]] {
        let directory = three_segments();
        let segments = directory.segments();
        missing.iter().for_each(|index| fs::remove_file(&segments[*index]).unwrap());
        assert_damage(directory.open_log(), format!("without {missing:?}"));
    }
}

#[test]
fn a_segment_under_the_name_of_another_is_damage() {
    let directory = three_segments();
    let segments = directory.segments();
    fs::copy(&segments[1], &segments[2]).unwrap();
    assert_damage(directory.open_log(), "a copy");
}

#[test]
fn damage_after_opening_is_never_read() {
    let directory = three_segments();
    let (wal, path) = (directory.open_log().unwrap(), &directory.segments()[0]);
    let mut bytes = fs::read(path).unwrap();
    let at = frames(&bytes, 2..3)[0].start + FRAME_HEAD_BYTES;
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();

    assert_eq!(wal.read(GROUP, 0..2, usize::MAX).unwrap(), [entry(0), entry(1)]);
    assert_damage(wal.read(GROUP, 0..18, usize::MAX), "a read");
}
