//! The formats: their exact bytes, and what damage to them does.

use std::io;

use fastrand::Rng;
use quorate_keyspace::{Expiry, FormatError, Keyspace, SlotSet, UnixMillis};

use crate::leader::{Leader, SEED, Store, key, slot};

/// A leader that has used every kind of record and entry.
fn varied_leader() -> Leader {
    let mut leader = Leader::owning([0, 1]);
    leader.node().flush();
    leader.fill(0, 0..140, Expiry::Clear);
    let mut view = leader.view(1);
    view.set_string(&[b'k'; 40], b"long name", Expiry::At(UnixMillis(5)));
    view.write_range(b"spilled", 1030, b"x");
    view.write_range(b"large", 3 << 16, b"x");
    view.copy(b"large", b"twin");
    view.rename(b"twin", b"other");
    view.set_deadline(b"other", Some(UnixMillis(9)));
    leader.view(0).delete(&key(0));
    leader
}

pub fn damage(rng: &mut Rng, bytes: &mut Vec<u8>) {
    // Headers lie near the ends, so those get most of the damage.
    let at = match rng.u8(..3) {
        0 => rng.usize(..bytes.len().min(40)),
        1 => bytes.len() - 1 - rng.usize(..bytes.len().min(150)),
        _ => rng.usize(..bytes.len()),
    };
    match rng.u8(..6) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, rng.u8(..)),
        2 => _ = bytes.remove(at),
        3 => bytes[at] = rng.u8(250..),
        _ => bytes[at] ^= 1 << rng.u8(..8),
    }
}

#[test]
fn a_damaged_batch_never_panics() {
    let batch = varied_leader().take_batch();
    let mut rng = Rng::with_seed(1);
    let refused = (0..2000).filter(|_| {
        let mut batch = batch.clone();
        damage(&mut rng, &mut batch);
        Keyspace::new(SEED).replay(&batch, None).is_err()
    });
    assert!(refused.count() > 1000);
}

#[test]
fn a_damaged_snapshot_is_refused_or_gives_a_working_keyspace() {
    let mut leader = varied_leader();
    let mut intact = Store::default();
    intact.save(&mut leader.keyspace);
    let slots: SlotSet = [slot(0), slot(1)].into_iter().collect();
    let mut rng = Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..3000 {
        let mut store = intact.clone();
        let target = rng.usize(..=store.chunks.len());
        damage(&mut rng, store.chunks.values_mut().nth(target).unwrap_or(&mut store.root));
        if let Err(error) = store.load_into(&mut leader.keyspace, Some(&slots)) {
            assert!(matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::NotFound));
            refused += 1;
            continue;
        }
        for number in 0..2 {
            let mut keys = Vec::new();
            leader.node().keys_in_slot(slot(number), usize::MAX, |key| keys.push(key.to_vec()));
            for key in keys {
                leader.view(number).write_range(&key, 3, b"written");
                assert!(leader.view(number).delete(&key));
            }
        }
        leader.take_batch();
    }
    assert!((2000..3000).contains(&refused));
}

#[test]
fn bad_records_say_what_is_wrong() {
    let replay = |batch: &[u8]| Keyspace::new(SEED).replay(batch, None).unwrap_err();
    assert_eq!(replay(b"\x02\x00\x00"), FormatError::UnknownVersion(2));
    assert_eq!(replay(b"\x01\x00\x04\x00\x01k"), FormatError::MissingKey);
    assert_eq!(
        replay(b"\x01\x00\x04\x00\xfd\xff\xff\xff\xff\xff\xff\xff\x7f"),
        FormatError::Truncated
    );
    assert!(matches!(replay(b"\x01\xfb\x00\x40\x00"), FormatError::Invalid(_)));
    let past_the_limit = b"\x01\x00\x03\x00\x01k\xfc\x00\x00\x00\x20\x01x";
    assert!(matches!(replay(past_the_limit), FormatError::Invalid(_)));
}

#[test]
fn a_namespace_keeps_its_keys_apart_in_records_and_chunks() {
    let mut leader = Leader::owning([0]);
    let set_in_namespace = b"\x01\x00\x02\x03app\x01k\x05inner\x00";
    leader.keyspace.replay(set_in_namespace, None).unwrap();
    assert_eq!(leader.read(0, b"k"), None);
    leader.view(0).set_string(b"k", b"outer", Expiry::Clear);

    let mut store = Store::default();
    store.save(&mut leader.keyspace);
    leader.keyspace = store.load();
    let rename_to_root = b"\x01\x00\x06\x03app\x01k\x00\x05moved";
    leader.keyspace.replay(rename_to_root, None).unwrap();
    assert_eq!(leader.read(0, b"moved"), Some((b"inner".to_vec(), None)));
    assert_eq!(leader.read(0, b"k"), Some((b"outer".to_vec(), None)));
}

/// Old logs and snapshots hold these bytes, so changing them needs a new format version.
#[test]
fn version_1_is_stable() {
    let mut leader = Leader::owning([5]);
    leader.view(5).set_string(b"k", b"v", Expiry::At(UnixMillis(9)));
    assert_eq!(leader.take_batch(), b"\x01\x05\x00\x01\x05\x02\x00\x01k\x01v\x01\x12");

    let mut store = Store::default();
    store.save(&mut leader.keyspace);
    assert_eq!(store.root, b"\x01\x00\x01\x05\x01\x00\x01\x00\x01");
    assert_eq!(store.chunks[&1], b"\x01\x00\x03\x2f\x0b\x00\x0b\x81\x09\0\0\0\0\0\0\0kv");
}
