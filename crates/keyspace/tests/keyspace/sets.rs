//! Sets against a model, in every form, through replay, snapshots and copies.

use std::collections::BTreeSet;

use fastrand::Rng;
use quorate_keyspace::{Keyspace, Kind};
use quorate_types::set::Set;
use quorate_types::table::KeyHasher;
use quorate_types::{Collection, Draft, Editor, Ref, Value};

use crate::leader::{Leader, SEED, Store, slot};

type Model = BTreeSet<Vec<u8>>;

fn edit<T>(leader: &mut Leader, edit: impl FnOnce(&mut Editor<Set>) -> T) -> T {
    leader.view(0).edit(b"set", "test", edit).unwrap()
}

fn members(leader: &mut Leader, key: &[u8]) -> Model {
    let mut view = leader.view(0);
    let set = view.read::<Set>(key).unwrap().unwrap_or_default();
    assert_eq!(set.len(), set.iter().count());
    set.iter().map(|member| member.to_vec()).collect()
}

fn integer(rng: &mut Rng, spread: i64) -> Vec<u8> {
    let extreme = rng.choice([i64::MIN, i64::MAX, 1 << 40, -(1 << 62)]).unwrap();
    if rng.u8(..30) == 0 { extreme } else { rng.i64(-spread..spread) * 50 }.to_string().into()
}

/// Many are the start of others, and lengths fall on both sides of 15.
fn text(rng: &mut Rng, spread: i64) -> Vec<u8> {
    let start = "x".repeat(rng.choice([0, 0, 0, 13, 15, 60]).unwrap());
    match rng.i64(-2..spread / 4) {
        -2 => start.into(),
        -1 => integer(rng, 3),
        number => format!("{start}{number:b}").bytes().take(64).collect(),
    }
}

#[test]
fn a_set_follows_its_model() {
    let mut encodings = BTreeSet::new();
    for seed in 0..12 {
        let (mut rng, mut leader) = (Rng::with_seed(seed), Leader::owning([0]));
        let (mut follower, mut store) = (Keyspace::new(SEED), Store::default());
        let (mut model, spread) = (Model::new(), [8, 80, 900][seed as usize % 3]);
        for round in 0..8 {
            let (before, grows) = (model.clone(), round % 4 < 3);
            leader.view(0).delete(b"copy");
            leader.view(0).copy(b"set", b"copy");
            for _ in 0..400 {
                let member = match (seed / 3, round) {
                    (0, _) | (1, 0..2) => integer(&mut rng, spread),
                    (3, 5) if rng.u8(..100) == 0 => vec![b'x'; 65 << rng.u8(..12)],
                    _ => text(&mut rng, spread),
                };
                edit(&mut leader, |set| {
                    assert_eq!(set.get().contains(&member), model.contains(&member));
                    if rng.u8(..10) < if grows { 8 } else { 1 } {
                        assert_eq!(set.insert(&member), model.insert(member));
                    } else {
                        assert_eq!(set.remove(&member), model.remove(&member));
                    }
                    encodings.insert(Set::encoding(set.get()));
                });
            }
            assert_eq!(members(&mut leader, b"set"), model, "seed {seed}");
            assert_eq!(members(&mut leader, b"copy"), before, "seed {seed}");
            if round == 6 {
                edit(&mut leader, |set| set.clear());
                model.clear();
            }
            follower.replay(&leader.take_batch(), None).unwrap();
            store.save(&mut leader.keyspace);
            let digest = leader.keyspace.digest(slot(0));
            assert_eq!([follower.digest(slot(0)), store.load().digest(slot(0))], [digest; 2]);
        }
    }
    assert_eq!(encodings, ["hashtable", "intset", "listpack"].into());
}

#[test]
fn a_scan_meets_each_lasting_member_once_while_the_set_grows_and_shrinks() {
    let (mut leader, mut met) = (Leader::owning([0]), Vec::new());
    let named = |kind: &str, number: usize| format!("{kind}:{number}").into_bytes();
    let mut lasting: Vec<_> = (0..600).map(|number| named("lasting", number)).collect();
    edit(&mut leader, |set| {
        lasting.iter().for_each(|member| _ = set.insert(member));
        let mut cursor = 0;
        for step in 0.. {
            cursor = set.get().scan(cursor, 40, |member| met.push(member.to_vec()));
            if cursor == 0 {
                break;
            }
            for member in (0..400).map(|number| named("passing", step % 5 * 400 + number)) {
                _ = set.insert(&member) || set.remove(&member);
            }
        }
    });
    met.retain(|member| member.starts_with(b"lasting"));
    met.sort();
    lasting.sort();
    assert_eq!(met, lasting);
}

#[test]
fn damaged_packed_sets_are_refused_or_harmless() {
    let (mut rng, mut draft) = (Rng::with_seed(1), Draft::new(KeyHasher::new(SEED)));
    let mut accepted = 0;
    for round in 0..6000 {
        let member = [integer, text][round % 2];
        let mut value = Value::Packed(Kind::Set, Vec::new());
        (0..5).for_each(|_| {
            _ = Editor::<Set>::new(&mut value, &mut draft).insert(&member(&mut rng, 40))
        });
        let Value::Packed(_, bytes) = &mut value else { panic!("five short members are packed") };
        let at = rng.usize(..bytes.len());
        if rng.u8(..4) == 0 {
            bytes.truncate(at)
        } else {
            bytes[at] = rng.u8(..)
        }
        if Set::check_packed(bytes).is_err() {
            continue;
        }
        accepted += 1;
        let old: Vec<_> = Ref::<Set>::Packed(bytes).iter().map(|it| it.to_vec()).collect();
        let mut set = Editor::<Set>::new(&mut value, &mut draft);
        set.insert(&text(&mut rng, 40));
        old.iter().for_each(|member| _ = set.remove(member));
        assert_eq!(set.get().len(), set.get().iter().count());
    }
    assert!((500..5000).contains(&accepted), "{accepted}");
}
