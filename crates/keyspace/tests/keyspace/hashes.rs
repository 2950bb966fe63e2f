//! Hashes against a model, in both forms, through expiry, replay, snapshots and copies.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use quorate_keyspace::{Expiry, Keyspace, Kind, UnixMillis};
use quorate_types::hash::{Field, Hash};
use quorate_types::table::KeyHasher;
use quorate_types::{Collection, Draft, Editor, Value};

use crate::leader::{Leader, SEED, Store, key, slot};

type Held = (Vec<u8>, Option<UnixMillis>);
type Model = BTreeMap<Vec<u8>, Held>;

fn edit<T>(leader: &mut Leader, edit: impl FnOnce(&mut Editor<Hash>) -> T) -> T {
    leader.view(0).edit(b"hash", "test", edit).unwrap()
}

fn held(field: Field) -> Held {
    (field.value().contiguous().into_owned(), field.deadline)
}

fn fields(leader: &mut Leader, key: &[u8]) -> Model {
    let mut view = leader.view(0);
    let hash = view.read::<Hash>(key).unwrap().unwrap_or_default();
    assert_eq!(hash.len(), hash.iter().count());
    hash.iter().map(|field| (field.name.to_vec(), held(field))).collect()
}

fn text(rng: &mut Rng, spread: usize, has_long: bool) -> Vec<u8> {
    match rng.u8(..100) {
        0 if has_long => vec![b'x'; 100 << rng.u8(..11)],
        0..50 => rng.usize(..spread).to_string().into(),
        _ => key(rng.usize(..spread)),
    }
}

/// Makes one random change to both.
fn change(
    hash: &mut Editor<Hash>,
    model: &mut Model,
    rng: &mut Rng,
    [name, value]: [Vec<u8>; 2],
    now: i64,
) {
    assert_eq!(hash.get().get(&name).map(held).as_ref(), model.get(&name));
    let at = Expiry::At(UnixMillis(now + rng.i64(0..300)));
    let expiry = rng.choice([Expiry::Keep, Expiry::Clear, at, at]).unwrap();
    let deadline = expiry.applied_to(model.get(&name).and_then(|held| held.1));
    match rng.u8(..10) {
        0..2 => assert_eq!(hash.remove(&name), model.remove(&name).is_some()),
        2..4 => {
            let is_there = model.get_mut(&name).map(|held| held.1 = deadline).is_some();
            assert_eq!(hash.set_deadline(&name, deadline), is_there);
        }
        _ => {
            let is_new = hash.put(&name, &value, expiry);
            assert_eq!(is_new, model.insert(name, (value, deadline)).is_none());
        }
    }
}

#[test]
fn a_hash_follows_its_model() {
    let mut encodings = BTreeSet::new();
    for seed in 0..8 {
        let (mut rng, mut leader) = (Rng::with_seed(seed), Leader::owning([0]));
        let (mut follower, mut store) = (Keyspace::new(SEED), Store::default());
        let (mut model, spread) = (Model::new(), [2, 30, 130, 900][seed as usize % 4]);
        for _ in 0..8 {
            let (before, now) = (model.clone(), leader.now.0);
            leader.view(0).copy(b"hash", b"copy");
            for _ in 0..400 {
                let texts = [(); 2].map(|()| text(&mut rng, spread, seed >= 4));
                edit(&mut leader, |hash| {
                    change(hash, &mut model, &mut rng, texts, now);
                    encodings.insert(Hash::encoding(hash.get()));
                });
            }
            assert_eq!(fields(&mut leader, b"copy"), before, "seed {seed}");
            leader.view(0).delete(b"copy");

            leader.now.0 += 100;
            leader.expire_all();
            model.retain(|_, held| held.1.is_none_or(|deadline| deadline >= leader.now));
            assert_eq!(fields(&mut leader, b"hash"), model, "seed {seed}");

            follower.replay(&leader.take_batch(), None).unwrap();
            store.save(&mut leader.keyspace);
            let digest = leader.keyspace.digest(slot(0));
            assert_eq!([follower.digest(slot(0)), store.load().digest(slot(0))], [digest; 2]);
        }
    }
    assert_eq!(encodings, ["hashtable", "listpack", "listpackex"].into());
}

#[test]
fn a_big_hash_expires_in_short_steps_while_it_changes() {
    let mut leader = Leader::owning([0]);
    let put = |leader: &mut Leader, numbers: std::ops::Range<usize>, deadline| {
        let expiry = Expiry::At(UnixMillis(deadline));
        edit(leader, |hash| numbers.for_each(|number| _ = hash.put(&key(number), b"v", expiry)));
    };
    let len = |leader: &mut Leader| edit(leader, |hash| hash.get().len());
    put(&mut leader, 0..6000, 10);
    leader.now = UnixMillis(11);
    for step in 0.. {
        put(&mut leader, 6000 + step..6001 + step, 20);
        let before = len(&mut leader);
        let has_more = leader.keyspace.expire(leader.now, &mut leader.journal);
        assert!(before - len(&mut leader) < 400);
        if !has_more {
            assert_eq!(len(&mut leader), step + 1);
            break;
        }
    }
    leader.now = UnixMillis(21);
    leader.expire_all();
    assert!(leader.view(0).get(b"hash").is_none());
}

#[test]
fn a_follower_that_takes_over_expires_the_rest() {
    let (mut old, mut new) = (Leader::owning([0]), Leader::owning([]));
    let expiry = Expiry::At(UnixMillis(10));
    edit(&mut old, |hash| {
        (0..2000).for_each(|number| _ = hash.put(&key(number), b"v", expiry));
        Hash::expire(hash, UnixMillis(11));
        assert!((1..2000).contains(&hash.get().len()));
    });
    new.keyspace.replay(&old.take_batch(), None).unwrap();
    new.now = UnixMillis(11);
    new.expire_all();
    assert!(new.view(0).get(b"hash").is_none());
}

#[test]
fn damaged_packed_hashes_are_refused_or_harmless() {
    let (mut rng, mut draft) = (Rng::with_seed(1), Draft::new(KeyHasher::new(SEED)));
    let mut accepted = 0;
    for _ in 0..6000 {
        let (mut value, mut model) = (Value::Packed(Kind::Hash, Vec::new()), Model::new());
        while model.len() < 3 {
            let texts = [(); 2].map(|()| text(&mut rng, 200, false));
            change(&mut Editor::new(&mut value, &mut draft), &mut model, &mut rng, texts, 0);
        }
        let Value::Packed(_, bytes) = &mut value else { panic!("three short fields are packed") };
        let at = rng.usize(..bytes.len());
        if rng.u8(..4) == 0 {
            bytes.truncate(at)
        } else {
            bytes[at] = rng.u8(..)
        }
        if Hash::check_packed(bytes).is_err() {
            continue;
        }
        accepted += 1;
        let mut hash = Editor::<Hash>::new(&mut value, &mut draft);
        hash.put(b"new", b"value", Expiry::At(UnixMillis(5)));
        model.keys().for_each(|name| _ = hash.set_deadline(name, Some(UnixMillis(7))));
        hash.expire_all(UnixMillis::NEVER);
        assert!(hash.get().iter().all(|field| field.deadline.is_none()));
    }
    assert!((500..5000).contains(&accepted), "{accepted}");
}
