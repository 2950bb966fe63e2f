//! Lazy and active expiry.

use quorate_keyspace::{Expiry, Keyspace, UnixMillis};

use crate::leader::{Leader, SEED, Store, key, slot};

#[test]
fn a_key_outlives_its_deadline_by_a_millisecond_and_then_its_delete_is_logged() {
    let mut leader = Leader::owning([3]);
    leader.fill(3, [1], Expiry::At(UnixMillis(10)));
    let mut follower = Keyspace::new(SEED);
    follower.replay(&leader.take_batch(), None).unwrap();

    leader.now = UnixMillis(10);
    assert!(leader.read(3, &key(1)).is_some());
    assert!(leader.journal.batch.is_empty());

    leader.now = UnixMillis(11);
    assert!(leader.read(3, &key(1)).is_none());
    assert_eq!(leader.journal.touched, [slot(3)]);
    assert_eq!(follower.stats().keys, 1);
    follower.replay(&leader.take_batch(), None).unwrap();
    assert_eq!(follower.stats().keys, 0);
}

#[test]
fn the_sweep_deletes_what_is_due_in_bounded_steps() {
    let mut leader = Leader::owning(0..3);
    for slot in 0..3 {
        leader.fill(slot, 0..3000, Expiry::At(UnixMillis(10)));
        leader.fill(slot, 3000..4000, Expiry::At(UnixMillis(20)));
        leader.fill(slot, 4000..4100, Expiry::Clear);
    }
    leader.take_batch();
    assert_eq!(leader.expire_all(), 1);
    assert!(leader.journal.batch.is_empty());

    leader.now = UnixMillis(11);
    assert!(leader.keyspace.expire(leader.now, &mut leader.journal));
    assert!((1..600).contains(&leader.journal.touched.len()));
    leader.expire_all();
    assert_eq!(leader.keyspace.stats().keys, 3 * 1100);

    leader.now = UnixMillis(21);
    leader.expire_all();
    assert_eq!(leader.keyspace.stats().keys, 3 * 100);
}

#[test]
fn the_sweep_comes_back_for_keys_written_behind_it() {
    let mut leader = Leader::owning(0..2);
    leader.fill(1, 0..5000, Expiry::At(UnixMillis(10)));
    leader.now = UnixMillis(11);
    assert!(leader.keyspace.expire(leader.now, &mut leader.journal));

    leader.fill(0, 0..10, Expiry::At(UnixMillis(12)));
    leader.fill(1, 5000..6000, Expiry::At(UnixMillis(12)));
    leader.now = UnixMillis(13);
    leader.expire_all();
    assert_eq!(leader.keyspace.stats().keys, 0);
}

#[test]
fn the_sweep_finds_restored_keys() {
    let mut leader = Leader::owning([0]);
    leader.fill(0, 0..500, Expiry::At(UnixMillis(10)));
    let mut store = Store::default();
    store.save(&mut leader.keyspace);

    leader.keyspace = store.load();
    leader.now = UnixMillis(11);
    leader.expire_all();
    assert_eq!(leader.keyspace.stats().keys, 0);
}
