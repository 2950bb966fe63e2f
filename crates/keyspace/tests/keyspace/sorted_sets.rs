//! Sorted sets against a model, in both forms, through replay, snapshots and copies.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use quorate_keyspace::{Keyspace, Kind};
use quorate_types::element::Element;
use quorate_types::sorted_set::{Edit, Entry, SortedSet};
use quorate_types::table::KeyHasher;
use quorate_types::{Collection, Draft, Editor, PIECE_BYTES, Ref, Value, format};

use crate::leader::{Leader, SEED, Store, key, slot};

type Pair = (f64, Vec<u8>);

#[derive(Clone, Default)]
struct Model {
    scores: BTreeMap<Vec<u8>, f64>,
    order: Vec<Pair>,
}

impl Model {
    fn rank(&self, score: f64, member: &[u8]) -> usize {
        self.order.partition_point(|(other, name)| (*other, &name[..]) < (score, member))
    }

    fn remove(&mut self, member: &[u8]) -> Option<f64> {
        let score = self.scores.remove(member)?;
        Some(self.order.remove(self.rank(score, member)).0)
    }

    fn put(&mut self, member: &[u8], score: f64) -> bool {
        let old = self.remove(member);
        self.scores.insert(member.to_vec(), score);
        self.order.insert(self.rank(score, member), (score, member.to_vec()));
        old != Some(score)
    }

    fn remove_ranks(&mut self, ranks: Range<usize>) {
        self.order.drain(ranks).for_each(|(_, member)| _ = self.scores.remove(&member));
    }
}

fn edit<T>(leader: &mut Leader, edit: impl FnOnce(&mut Editor<SortedSet>) -> T) -> T {
    leader.view(0).edit(b"set", "test", edit).unwrap()
}

fn pairs<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<Pair> {
    entries.map(|entry| (entry.score, entry.member.text().to_vec())).collect()
}

fn assert_reads_agree(set: Ref<SortedSet>, model: &Model, rng: &mut Rng) {
    let len = model.order.len();
    assert_eq!(set.len(), len);
    assert!(pairs(set.iter()) == model.order);
    for _ in 0..len.min(40) {
        let rank = rng.usize(..len);
        let (score, member) = &model.order[rank];
        assert_eq!(set.rank(Element::new(member)), Some((rank, *score)));
        assert_eq!(set.count_by_score(|other| other < *score), model.rank(*score, b""));
        let ranks = rank..len.min(rank + rng.usize(..150));
        assert!(pairs(set.range(ranks.clone(), true)).iter().eq(model.order[ranks].iter().rev()));
        if model.order[0].0 == model.order[len - 1].0 {
            assert_eq!(set.count_by_member(|other| *other.text() < member[..]), rank);
        }
    }
}

/// `style` picks scores that are scattered, all equal, rising or falling.
fn score(style: u64, step: usize, rng: &mut Rng) -> f64 {
    match (style % 4, rng.u8(..8)) {
        (0, 0) => rng.choice([f64::INFINITY, f64::NEG_INFINITY, 2f64.powi(63), 1e300]).unwrap(),
        (0, 1..4) => rng.i8(..).into(),
        (0, _) => rng.f64() * 200.0 - 100.0,
        (1, _) => 7.0,
        (2, _) => step as f64,
        _ => -0.5 - step as f64,
    }
}

/// With `padding`, a leaf holds few members, and so the tree gets deep.
fn member(spread: usize, padding: usize, rng: &mut Rng) -> Vec<u8> {
    let number = rng.usize(..spread);
    let padding = match number % 200 {
        ..20 => return number.to_string().into(),
        20 if padding > 0 => PIECE_BYTES,
        _ => padding >> (number % 3),
    };
    [key(number), vec![b'x'; padding]].concat()
}

#[test]
fn a_sorted_set_follows_its_model() {
    let small = (0..4).map(|seed| (seed, 170, 0));
    for (seed, spread, padding) in
        small.chain((4..8).map(|seed| (seed, 9000, 0))).chain([(8, 9000, 9000), (9, 2000, 3000)])
    {
        let (mut rng, mut leader) = (Rng::with_seed(seed), Leader::owning([0]));
        let (mut follower, mut store) = (Keyspace::new(SEED), Store::default());
        let (mut model, steps) = (Model::default(), (spread / 4).max(200));
        for round in 0..7 {
            let (before, grows) = (model.clone(), round != 4 && round != 5);
            leader.view(0).delete(b"copy");
            leader.view(0).copy(b"set", b"copy");
            edit(&mut leader, |set| {
                for step in round * steps..(round + 1) * steps {
                    let member = member(spread, padding, &mut rng);
                    let old = model.scores.get(&member).copied();
                    assert_eq!(set.get().score(Element::new(&member)), old);
                    if rng.u16(..1000) < if grows { 1 } else { 60 } {
                        let start = rng.usize(..=model.order.len());
                        let most = rng.choice([1, 1, 3, 10, 30, 300]).unwrap();
                        let ranks = start..model.order.len().min(start + rng.usize(..=most));
                        set.remove_ranks(ranks.clone());
                        model.remove_ranks(ranks);
                    } else if rng.u8(..10) < if grows { 9 } else { 1 } {
                        let score = score(seed, step, &mut rng);
                        assert_eq!(set.update(&member, |_| Some(score)), model.put(&member, score));
                    } else {
                        assert_eq!(set.remove(&member), model.remove(&member).is_some());
                    }
                }
            });
            follower.replay(&leader.take_batch(), None).unwrap();
            store.save(&mut leader.keyspace);
            let (digest, mut loaded) = (leader.keyspace.digest(slot(0)), store.load());
            assert_eq!([follower.digest(slot(0)), loaded.digest(slot(0))], [digest; 2]);
            if round % 2 == 0 {
                std::mem::swap(&mut leader.keyspace, &mut loaded);
            }
            for (key, model) in [(&b"set"[..], &model), (b"copy", &before)] {
                let mut view = leader.view(0);
                assert_reads_agree(view.read(key).unwrap().unwrap_or_default(), model, &mut rng);
            }
        }
    }
}

/// Two members whose hashes fall on the same position.
fn twins() -> [Vec<u8>; 2] {
    let (hasher, mut seen) = (KeyHasher::new(SEED), BTreeMap::new());
    let twins = (0..).find_map(|number| {
        let position = hasher.hash(quorate_types::table::Key::in_root(&key(number))).position();
        Some([seen.insert(position, number)?, number])
    });
    twins.unwrap().map(key)
}

#[test]
fn a_scan_meets_each_lasting_member_once_on_any_replica() {
    let (mut leader, mut store, mut met) = (Leader::owning([0]), Store::default(), Vec::new());
    let lasting: BTreeSet<_> = (0..400).map(key).chain(twins()).collect();
    edit(&mut leader, |set| lasting.iter().for_each(|it| _ = set.update(it, |_| Some(0.0))));
    let mut cursor = 0;
    for step in 0.. {
        cursor = edit(&mut leader, |set| {
            for number in 0..300 {
                let passing = format!("passing:{}", step % 4 * 300 + number).into_bytes();
                _ = set.update(&passing, |_| Some(1.0)) || set.remove(&passing);
            }
            lasting.iter().step_by(7).for_each(|it| _ = set.update(it, |_| Some(step as f64)));
            set.get().scan(cursor, 50, |entry| met.push(entry.member.text().to_vec()))
        });
        if cursor == 0 {
            break;
        }
        store.save(&mut leader.keyspace);
        leader.keyspace = store.load();
    }
    met.retain(|member| lasting.contains(member));
    met.sort();
    assert!(met.iter().eq(&lasting));
}

#[test]
fn a_snapshot_writes_only_the_leaves_that_changed() {
    let (mut leader, mut store) = (Leader::owning([0]), Store::default());
    edit(&mut leader, |set| (0..8000).for_each(|it| _ = set.update(&key(it), |_| Some(it as f64))));
    let whole = store.save(&mut leader.keyspace);
    edit(&mut leader, |set| set.update(&key(5), |_| Some(4000.5)));
    assert!(store.save(&mut leader.keyspace) < whole / 20);
}

#[test]
fn damaged_snapshots_are_refused_or_harmless() {
    for len in [12, 140] {
        let (mut rng, mut leader, mut store) =
            (Rng::with_seed(1), Leader::owning([0]), Store::default());
        edit(&mut leader, |set| {
            (0..len).for_each(|it| _ = set.update(&key(it), |_| Some(it as f64 / 2.0)));
        });
        store.save(&mut leader.keyspace);
        let mut accepted = 0;
        for _ in 0..500 {
            let mut damaged = store.clone();
            let chunk = damaged.chunks.values_mut().nth(rng.usize(..store.chunks.len())).unwrap();
            let at = rng.usize(..chunk.len());
            chunk[at] ^= 1 << rng.u8(..8);
            if damaged.load_into(&mut leader.keyspace, None).is_err() {
                leader.keyspace = store.load();
                continue;
            }
            let changed = leader.view(0).edit::<SortedSet, _>(b"set", "test", |set| {
                let old = pairs(set.get().iter());
                set.update(b"new", |_| Some(3.0));
                assert!(old.iter().all(|(_, member)| set.remove(member)));
                assert_eq!(set.get().len(), 1);
            });
            accepted += usize::from(changed.is_ok());
        }
        assert!((10..400).contains(&accepted), "{accepted}");
    }
}

#[test]
fn edits_that_make_no_sense_are_refused() {
    for edit in [
        Edit::Put { member: b"a", score: f64::NAN },
        Edit::Remove { member: b"a" },
        Edit::RemoveRanks { start: 0, end: 1 },
        Edit::RemoveRanks { start: 1, end: 0 },
    ] {
        let (mut edits, mut draft) = (Vec::new(), Draft::new(KeyHasher::new(SEED)));
        format::write(&mut edits, edit);
        assert!(Value::Packed(Kind::SortedSet, Vec::new()).replay(&mut draft, &edits).is_err());
    }
    for packed in [&b"\x01b\x81\x01a\x81"[..], b"\x01a\x81\x01a\x82", b"\x01a\x01b", b"\x01a\xfc\0"]
    {
        assert!(SortedSet::check_packed(packed).is_err());
    }
}
