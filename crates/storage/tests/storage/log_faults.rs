//! The log on a disk that fails or fills up.

use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Waker};

use quorate_storage::{GroupId, Wal};

use crate::directory::{Directory, GROUP, Receipt, append, assert_damage, assert_holds};

fn failure(wal: &Wal) -> Option<String> {
    match pin!(wal.failure()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(cause) => Some(cause),
        Poll::Pending => None,
    }
}

/// Appends until an entry is not synced, and gives its index and its receipt.
fn append_until_stuck(wal: &Wal) -> (u64, Receipt) {
    let attempts = (0..100).map(|_| (wal.range(GROUP).end, append(wal, 1)));
    attempts.into_iter().find(|(_, receipt)| !receipt.is_synced()).expect("the log never stopped")
}

#[test]
fn nothing_is_reported_synced_after_a_failed_write_sync_or_rename() {
    // These steps cover plain appends, the making of a spare, and the change of segment.
    for step in 1..50 {
        let directory = Directory::new();
        let wal = directory.create_log();
        directory.faults.countdown.store(step, SeqCst);
        let (synced, failed) = append_until_stuck(&wal);
        assert!(failure(&wal).unwrap().contains("a planted fault"));

        let later = [failed, Receipt::ask(&wal), append(&wal, 10)];
        wal.maintain();
        assert!(!later.iter().any(Receipt::is_synced), "step {step}");

        let wal = directory.open_log().unwrap_or_else(|error| panic!("step {step}: {error}"));
        let end = wal.range(GROUP).end;
        assert!((synced..=synced + 1).contains(&end), "step {step}");
        assert!(append(&wal, 1).is_synced());
        assert_holds(&directory.open_log().unwrap(), 0..end + 1);
    }
}

#[test]
fn a_failure_while_making_a_spare_is_reported() {
    let directory = Directory::new();
    let wal = directory.create_log();
    directory.faults.countdown.store(1, SeqCst);
    wal.maintain();
    assert!(failure(&wal).unwrap().contains("a planted fault"));
}

/// A log that has used up its spares, with the index and receipt of the entry that waits for room.
fn stalled(directory: &Directory) -> (Wal, u64, Receipt) {
    let wal = directory.create_log();
    wal.maintain();
    directory.faults.is_full.store(true, SeqCst);
    let (index, receipt) = append_until_stuck(&wal);
    wal.maintain();
    assert!(wal.is_full() && !receipt.is_synced());
    assert!(wal.is_stalled() && !wal.has_reserve());
    assert_eq!(failure(&wal), None);
    (wal, index, receipt)
}

#[test]
fn a_full_disk_stalls_the_log_until_there_is_room() {
    for hides_fullness in [false, true] {
        let directory = Directory::new();
        directory.faults.hides_fullness.store(hides_fullness, SeqCst);
        let (wal, index, receipt) = stalled(&directory);
        assert!(directory.files("wal", ".spare").is_empty(), "a partial spare was left");

        directory.faults.is_full.store(false, SeqCst);
        wal.maintain();
        assert!(receipt.is_synced() && !wal.is_full());
        assert_holds(&directory.open_log().unwrap(), 0..index + 1);
    }
}

#[test]
fn a_log_opens_on_a_full_disk() {
    let directory = Directory::new();
    let (_, index, _) = stalled(&directory);
    let wal = directory.open_log().unwrap();
    wal.maintain();
    assert_holds(&wal, 0..index);

    let receipt = append(&wal, 1);
    directory.faults.is_full.store(false, SeqCst);
    wal.maintain();
    assert!(receipt.is_synced());
    assert_holds(&directory.open_log().unwrap(), 0..index + 1);
}

#[test]
fn a_full_disk_is_reported_while_a_spare_remains_and_until_there_is_room() {
    let directory = Directory::new();
    let wal = directory.create_log();
    wal.maintain();
    directory.faults.is_full.store(true, SeqCst);
    append(&wal, 8);
    wal.maintain();
    assert!(wal.is_full() && wal.has_reserve());
    assert!(append(&wal, 7).is_synced());
    assert!(!wal.has_reserve() && !wal.is_stalled());

    wal.set_state(GROUP, 15..15, Vec::new());
    wal.maintain();
    assert!(wal.is_full());
    directory.faults.is_full.store(false, SeqCst);
    wal.maintain();
    assert!(!wal.is_full());
}

#[test]
fn a_group_that_cannot_purge_keeps_only_its_own_segments() {
    let (directory, stuck) = (Directory::new(), GroupId(GROUP.0 + 1));
    let mut wal = directory.create_log();
    wal.append(stuck, 0, &[b"kept"]);
    wal.append(stuck, 1, &[b"cut off later"]);
    let mut replaced_in = None;
    for round in 0..20 {
        assert!(append(&wal, 20).is_synced());
        if round == 1 {
            wal.set_state(stuck, 0..1, Vec::new());
            wal.append(stuck, 1, &[b"in its place"]);
            assert!(Receipt::ask(&wal).is_synced());
            replaced_in = directory.segments().pop();
        }
        let end = wal.range(GROUP).end;
        wal.set_state(GROUP, end..end, Vec::new());
        wal.maintain();
        wal = directory.open_log().unwrap();
    }
    assert!(directory.segments().len() <= 9, "{:?}", directory.segments());
    assert_eq!(wal.read(stuck, 0..2, usize::MAX).unwrap(), [b"kept".as_slice(), b"in its place"]);

    std::fs::remove_file(replaced_in.unwrap()).unwrap();
    assert_damage(directory.open_log(), "the segment in which an entry was replaced");
}
