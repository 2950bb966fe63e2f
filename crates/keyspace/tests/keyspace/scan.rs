//! Going through the keys of a node.

use std::collections::BTreeMap;

use fastrand::Rng;
use quorate_keyspace::{Expiry, NodeView, UnixMillis};

use crate::leader::{Leader, Store, key, slot};

#[test]
fn a_scan_visits_lasting_keys_once_through_growth_shrinking_and_failover() {
    const SLOTS: [u16; 3] = [0, 900, 16383];
    let mut rng = Rng::with_seed(1);
    let mut leader = Leader::owning(SLOTS);
    for (index, slot) in SLOTS.into_iter().enumerate() {
        leader.fill(slot, index * 200..(index + 1) * 200, Expiry::Clear);
    }

    let mut visits = BTreeMap::<Vec<u8>, usize>::new();
    let mut cursor = 0;
    for call in 0.. {
        let count = if call % 2 == 0 { rng.usize(1..20) } else { rng.usize(1..300) };
        cursor = leader
            .node()
            .scan(cursor, count, |key, _| *visits.entry(key.to_vec()).or_default() += 1);
        if cursor == 0 {
            assert!(call > 20, "the tables changed too few times to tell");
            break;
        }
        let slot = (cursor >> 32) as u16;
        if call % 2 == 0 {
            leader.fill(slot, 1000..4000, Expiry::Clear);
        } else {
            (1000..4000).for_each(|number| _ = leader.view(slot).delete(&key(number)));
        }
        if call % 7 == 0 {
            let mut store = Store::default();
            store.save(&mut leader.keyspace);
            leader.keyspace = store.load();
        }
    }
    assert!((0..600).all(|number| visits.get(&key(number)) == Some(&1)));
}

#[test]
fn a_scan_crosses_groups_and_ends_as_soon_as_nothing_is_left() {
    let (mut outer, mut inner) = (Leader::owning([5, 9000]), Leader::owning([70]));
    outer.fill(5, 0..4, Expiry::Clear);
    inner.fill(70, 4..8, Expiry::Clear);
    outer.fill(9000, 8..12, Expiry::Clear);
    let groups = [&mut outer, &mut inner].map(|group| (&mut group.keyspace, &mut group.journal));
    let mut node = NodeView::new(groups.into(), UnixMillis(0));
    assert_eq!((node.len(), node.count_in_slot(slot(70))), (12, 4));

    let mut visited = 0;
    let cursor = node.scan(0, 6, |_, _| visited += 1);
    assert_eq!((cursor >> 32, visited), (70, 6));
    assert_eq!(node.scan(cursor, 6, |_, _| visited += 1), 0);
    assert_eq!(node.scan(u64::MAX, 6, |_, _| visited += 1), 0);
    assert_eq!(visited, 12);
}

#[test]
fn a_table_survives_being_emptied_and_filled_in_scan_order() {
    let mut leader = Leader::owning([0]);
    leader.fill(0, 0..20_000, Expiry::Clear);
    let full = leader.keyspace.digest(slot(0));
    let mut keys = Vec::new();
    leader.node().scan(0, usize::MAX, |key, _| keys.push(key.to_vec()));

    let mut store = Store::default();
    assert!(keys[..19_990].iter().all(|key| leader.view(0).delete(key)));
    store.save(&mut leader.keyspace);
    assert_eq!(store.chunks.len(), 1);

    for (index, key) in keys.iter().enumerate() {
        leader.view(0).set_string(key, b"value", Expiry::Clear);
        if index == 200 {
            store.save(&mut leader.keyspace);
            leader.keyspace = store.load();
        }
    }
    assert_eq!(leader.keyspace.digest(slot(0)), full);
}

#[test]
fn expired_keys_are_deleted_and_never_visited() {
    type Walk = fn(NodeView<'_>, &mut dyn FnMut(&[u8]));
    let walks: [Walk; 3] = [
        |mut node, visit| _ = node.scan(0, 1000, |key, _| visit(key)),
        |mut node, visit| node.for_each(|key, _| visit(key)),
        |mut node, visit| node.keys_in_slot(slot(0), 1000, visit),
    ];
    for walk in walks {
        let mut leader = Leader::owning([0]);
        leader.fill(0, 0..300, Expiry::At(UnixMillis(-1)));
        leader.fill(0, [300], Expiry::Clear);
        let mut visited = Vec::new();
        walk(leader.node(), &mut |key| visited.push(key.to_vec()));
        assert_eq!(visited, [key(300)]);
        assert_eq!(leader.keyspace.stats().keys, 1);
    }
}

#[test]
fn keys_in_slot_stops_at_its_limit() {
    let mut leader = Leader::owning([0]);
    leader.fill(0, 0..300, Expiry::Clear);
    for max in [0, 1, 200] {
        let mut visited = 0;
        leader.node().keys_in_slot(slot(0), max, |_| visited += 1);
        assert_eq!(visited, max);
    }
}

#[test]
fn random_keys_are_live_and_uniform_across_uneven_slots() {
    fastrand::seed(1);
    let mut leader = Leader::owning([0, 200, 16383]);
    leader.fill(200, 1000..1050, Expiry::At(UnixMillis(-1)));
    assert_eq!(leader.node().random_key(), None);

    leader.fill(0, [0], Expiry::Clear);
    leader.fill(200, 1..290, Expiry::Clear);
    leader.fill(16383, 290..300, Expiry::Clear);
    leader.fill(16383, 1000..1050, Expiry::At(UnixMillis(-1)));
    let mut picks = BTreeMap::<Vec<u8>, usize>::new();
    for _ in 0..30_000 {
        *picks.entry(leader.node().random_key().unwrap()).or_default() += 1;
    }
    assert_eq!(picks.len(), 300);
    assert!(picks.values().all(|picks| (55..150).contains(picks)));
}
