//! What cuts cost, and restoring part of one.

use std::io;

use quorate_keyspace::{Expiry, Keyspace, MAX_STRING_BYTES, SlotSet, Stats};

use crate::leader::{Leader, SEED, Store, digests, key, slot};

#[test]
fn a_cut_writes_only_the_chunks_that_changed() {
    let mut leader = Leader::owning([0]);
    let mut store = Store::default();
    leader.fill(0, 0..5000, Expiry::Clear);
    let estimate = leader.keyspace.stats().changed_bytes as usize;
    let written = store.save(&mut leader.keyspace);
    assert!((estimate..estimate * 11 / 10).contains(&written));
    assert_eq!(leader.keyspace.stats().changed_bytes, 0);
    assert_eq!(store.save(&mut leader.keyspace), 0);

    leader.keyspace = store.load();
    assert_eq!(leader.keyspace.stats().changed_bytes, 0);
    leader.view(0).set_string(&key(1), b"other", Expiry::Clear);
    assert_eq!(store.cut(&mut leader.keyspace).changed.len(), 1);
}

#[test]
fn a_large_string_costs_only_the_pieces_that_changed() {
    let mut leader = Leader::owning([0]);
    let mut store = Store::default();
    leader.view(0).set_string(b"big", &vec![1; 1 << 20], Expiry::Clear);
    leader.view(0).copy(b"big", b"twin");
    assert!(store.save(&mut leader.keyspace) < (1 << 20) + 1000);

    leader.keyspace = store.load();
    leader.view(0).rename(b"big", b"moved");
    assert!(store.save(&mut leader.keyspace) < 1000);

    leader.view(0).write_range(b"twin", 100_000, b"x");
    assert!(store.save(&mut leader.keyspace) < (64 << 10) + 1000);
    assert_eq!(digests(&store.load()), digests(&leader.keyspace));

    leader.view(0).write_range(b"sparse", MAX_STRING_BYTES - 1, b"x");
    assert!(store.save(&mut leader.keyspace) < 80 << 10);
    assert_eq!(store.load().stats(), leader.keyspace.stats());
}

#[test]
fn the_cut_after_an_abandoned_one_writes_its_chunks_too() {
    let mut leader = Leader::owning([0, 1]);
    let mut store = Store::default();
    leader.fill(0, 0..500, Expiry::Clear);
    store.save(&mut leader.keyspace);

    leader.view(1).set_string(b"big", &vec![1; 200_000], Expiry::Clear);
    let abandoned = store.cut(&mut leader.keyspace);
    let cut = store.cut(&mut leader.keyspace);
    assert_eq!(cut.changed.len(), abandoned.changed.len());
    assert!(cut.changed.iter().all(|(id, _)| *id >= abandoned.next_id));
    store.write(cut);
    assert_eq!(digests(&store.load()), digests(&leader.keyspace));
}

#[test]
fn lost_batches_are_undone_by_rebuilding_the_slots_they_touched() {
    let mut leader = Leader::owning(0..3);
    let mut store = Store::default();
    (0..3).for_each(|slot| leader.fill(slot, 0..2000, Expiry::Clear));
    store.save(&mut leader.keyspace);
    leader.take_batch();

    (0..3).for_each(|slot| assert!(leader.view(slot).rename(&key(0), b"renamed")));
    let (committed, expected) = (leader.take_batch(), digests(&leader.keyspace));
    let expected_keys = leader.keyspace.stats().keys;

    leader.fill(1, 0..3000, Expiry::Clear);
    leader.keyspace.own(&[slot(9)].into_iter().collect(), &mut leader.journal);
    leader.fill(9, 0..10, Expiry::Clear);
    let lost: SlotSet = leader.journal.touched.iter().copied().collect();

    store.load_into(&mut leader.keyspace, Some(&lost)).unwrap();
    leader.keyspace.replay(&committed, Some(&lost)).unwrap();
    assert_eq!(digests(&leader.keyspace), expected);
    assert_eq!(leader.keyspace.stats().keys, expected_keys);
    store.save(&mut leader.keyspace);
    assert_eq!(digests(&store.load()), expected);
}

#[test]
fn restoring_without_a_root_empties_and_disowns() {
    let mut leader = Leader::owning([0]);
    leader.fill(0, 0..500, Expiry::Clear);
    leader.keyspace.restore(None, None, &mut |_| Err(io::ErrorKind::NotFound.into())).unwrap();
    assert!(leader.keyspace.owned().is_empty());
    assert_eq!(leader.keyspace.stats(), Stats::default());
}

#[test]
fn a_snapshot_of_another_seed_is_refused() {
    let mut leader = Leader::owning([0]);
    let mut store = Store::default();
    leader.fill(0, 0..10, Expiry::Clear);
    store.save(&mut leader.keyspace);
    let error = store.load_into(&mut Keyspace::new(SEED + 1), None).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
}
