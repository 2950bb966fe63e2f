//! Slots and sets of slots.

use bincode::config::standard;
use bincode::serde::{decode_from_slice, encode_to_vec};
use quorate_keyspace::{Slot, SlotSet};

use crate::leader::slot;

#[test]
fn keys_hash_as_in_redis_cluster() {
    assert_eq!(Slot::of(b"123456789"), slot(0x31c3));
    assert_eq!(Slot::of(b"foo"), slot(12182));
    assert_eq!(Slot::of(b"x{foo}{bar}"), Slot::of(b"foo"));
    assert_eq!(Slot::of(b"foo{{bar}}zap"), Slot::of(b"{bar"));
    assert_ne!(Slot::of(b"foo{}{bar}"), Slot::of(b"bar"));
    assert_ne!(Slot::of(b"foo{}{bar}"), Slot::of(b""));
}

#[test]
fn a_set_is_stored_as_its_ranges() {
    let set: SlotSet = [0, 62, 63, 64, 16383].map(slot).into_iter().collect();
    let ranges = [(0, 0), (62, 64), (16383, 16383)].map(|(first, last)| (slot(first), slot(last)));
    assert_eq!((set.len(), set.ranges()), (5, ranges.to_vec()));

    for set in [set, SlotSet::all(), SlotSet::default()] {
        let bytes = encode_to_vec(&set, standard()).unwrap();
        assert!(bytes.len() < 16);
        assert_eq!(decode_from_slice::<SlotSet, _>(&bytes, standard()).unwrap().0, set);
    }
}

#[test]
fn bad_ranges_are_refused() {
    for ranges in [vec![(0u16, 16384u16)], vec![(2, 1)], vec![(0, 5), (5, 9)]] {
        let bytes = encode_to_vec(&ranges, standard()).unwrap();
        assert!(decode_from_slice::<SlotSet, _>(&bytes, standard()).is_err());
    }
}
