//! Lists and arrays against their models, through replay, snapshots, copies and damage.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use fastrand::Rng;
use quorate_keyspace::Keyspace;
use quorate_types::array::{Array, INDEXES};
use quorate_types::list::{End, Item, List};
use quorate_types::{Collection, Editor, PIECE_BYTES, Ref};

use crate::bad_bytes::damage;
use crate::leader::{Leader, SEED, Store, slot};

const KEY: &[u8] = b"key";

trait Model: Clone + Default + PartialEq {
    type Real: Collection;

    fn of(real: Ref<Self::Real>) -> Self;

    /// Makes one random change to both, and compares some of what they hold.
    fn step(&mut self, real: &mut Editor<Self::Real>, rng: &mut Rng, mix: Mix);

    fn longest(&self) -> usize;
}

#[derive(Clone, Copy)]
struct Mix {
    /// How many of the kinds of element, which are ordered by length, are used.
    kinds: u8,
    grows: bool,
}

fn element(rng: &mut Rng, mix: Mix) -> Vec<u8> {
    let filled = |rng: &mut Rng, lens: &[usize]| {
        vec![rng.choice(*b"7ax").unwrap(); rng.choice(lens).unwrap() + rng.usize(..3)]
    };
    match rng.u8(..mix.kinds) {
        0 => format!("job:{}", rng.u32(..2000)).into(),
        1 => format!("{:x}", rng.u64(..) >> rng.u8(..64)).into(),
        2 => (0..rng.u8(..4)).map(|_| rng.u8(..)).collect(),
        3 => filled(rng, &[43, 63, 78, 107, 142, 254, 318]),
        4 if rng.u8(..8) == 0 => filled(rng, &[3000, 8180, 9000, 70_000]),
        _ => b"same".into(),
    }
}

fn end(rng: &mut Rng) -> End {
    if rng.bool() { End::Front } else { End::Back }
}

impl Model for VecDeque<Vec<u8>> {
    type Real = List;

    fn of(list: Ref<List>) -> Self {
        list.iter().map(Item::to_vec).collect()
    }

    fn step(&mut self, list: &mut Editor<List>, rng: &mut Rng, mix: Mix) {
        let (text, end, len) = (element(rng, mix), end(rng), self.len());
        let index = rng.usize(..=len);
        let most = if mix.grows { 3 } else { 1 << rng.u8(..10) };
        match rng.u8(..8) {
            0..3 => {
                for text in (0..rng.u8(1..30)).map(|_| element(rng, mix)).collect::<Vec<_>>() {
                    list.push(end, &text);
                    self.insert(end.range(0, self.len()).start, text);
                }
            }
            3 => {
                let count = rng.usize(..=len.min(most));
                list.trim(end, count);
                self.drain(end.range(count, len));
            }
            4 if index < len => {
                list.set(index, &text);
                self[index] = text;
            }
            5 => {
                let gaps = rng.u8(1..4);
                let indexes: Vec<_> =
                    (index..len).take(most).filter(|_| rng.u8(..gaps) == 0).collect();
                list.remove(&indexes);
                indexes.iter().rev().for_each(|&index| _ = self.remove(index));
            }
            _ => {
                list.insert(index, &text);
                self.insert(index, text);
            }
        }
        let (list, start) = (list.get(), rng.usize(..=self.len()));
        let range = start..self.len().min(start + rng.usize(..8));
        assert_eq!(list.len(), self.len());
        assert!(list.get(start).map(Item::to_vec).as_ref() == self.get(start));
        let items = list.range(range.clone()).rev().map(Item::to_vec);
        assert!(items.eq(self.range(range).rev().cloned()));
    }

    fn longest(&self) -> usize {
        self.iter().map(Vec::len).max().unwrap_or(0)
    }
}

#[derive(Clone, Default, PartialEq)]
struct Slots {
    values: BTreeMap<u64, Vec<u8>>,
    cursor: u64,
}

fn indexes(rng: &mut Rng, most: u64) -> Range<u64> {
    let start = rng.choice([0, 0, 1 << 40, u64::MAX - 1500]).unwrap() + rng.u64(..1500);
    start..start.saturating_add(rng.u64(..=most))
}

impl Model for Slots {
    type Real = Array;

    fn of(array: Ref<Array>) -> Self {
        let values = array.scan(INDEXES, End::Front).map(|(index, item)| (index, item.to_vec()));
        Self { values: values.collect(), cursor: array.cursor() }
    }

    fn step(&mut self, array: &mut Editor<Array>, rng: &mut Rng, mix: Mix) {
        match rng.u8(..6) {
            0 => {
                self.cursor = rng.u64(..);
                array.seek(self.cursor);
            }
            1 | 2 => {
                let most = if mix.grows { 3 } else { 1 << rng.u8(..12) };
                let range = indexes(rng, most);
                assert_eq!(
                    array.remove(range.clone()),
                    self.values.extract_if(range, |_, _| true).count()
                );
            }
            _ => {
                let mut indexes: Vec<_> = indexes(rng, 30).step_by(rng.usize(1..3)).collect();
                if rng.bool() {
                    indexes.reverse();
                }
                for index in indexes {
                    let text = element(rng, mix);
                    array.set(index, &text);
                    self.values.insert(index, text);
                }
            }
        }
        let end = self.values.last_key_value().map_or(0, |(last, _)| last + 1);
        self.cursor = if end == 0 { 0 } else { self.cursor };
        let (array, range) = (array.get(), indexes(rng, 10));
        assert_eq!((array.count(), array.end()), (self.values.len(), end));
        assert!(array.get(range.start).map(Item::to_vec).as_ref() == self.values.get(&range.start));
        let entries = array.scan(range.clone(), End::Back).map(|(index, it)| (index, it.to_vec()));
        assert!(entries.eq(self.values.range(range).rev().map(|(index, it)| (*index, it.clone()))));
    }

    fn longest(&self) -> usize {
        self.values.values().map(Vec::len).max().unwrap_or(0)
    }
}

fn held<M: Model>(leader: &mut Leader, key: &[u8]) -> M {
    M::of(leader.view(0).read(key).ok().flatten().unwrap_or_default())
}

fn run<M: Model>(model: &mut M, leader: &mut Leader, rng: &mut Rng, mix: Mix, steps: usize) {
    for _ in 0..steps {
        leader.view(0).edit(KEY, "test", |real| model.step(real, rng, mix)).unwrap();
    }
}

fn follows_its_model<M: Model>() {
    for seed in 0..10 {
        let (mut rng, mut leader) = (Rng::with_seed(seed), Leader::owning([0]));
        let (mut model, mut follower, mut store) =
            (M::default(), Keyspace::new(SEED), Store::default());
        for round in 0..6 {
            let (before, mix) =
                (model.clone(), Mix { kinds: seed as u8 % 5 + 1, grows: round % 3 < 2 });
            leader.view(0).delete(b"copy");
            leader.view(0).copy(KEY, b"copy");
            run(&mut model, &mut leader, &mut rng, mix, 200);
            assert!(held::<M>(&mut leader, KEY) == model, "seed {seed}");
            assert!(held::<M>(&mut leader, b"copy") == before, "seed {seed}");
            let is_long = leader.view(0).get(KEY).is_some_and(|item| item.value.is_long());
            assert_eq!(is_long, model.longest() > PIECE_BYTES, "seed {seed}");

            follower.replay(&leader.take_batch(), None).unwrap();
            store.save(&mut leader.keyspace);
            let (loaded, digest) = (store.load(), leader.keyspace.digest(slot(0)));
            assert_eq!([follower.digest(slot(0)), loaded.digest(slot(0))], [digest; 2]);
            if round == 3 {
                follower = loaded;
            }
        }
    }
}

/// Damage that gets past the checks must leave a value that follows the model of what it now holds.
fn survives_damage<M: Model>(steps: usize) {
    let (mut rng, mut leader) = (Rng::with_seed(1), Leader::owning([0]));
    let (mix, mut intact) = (Mix { kinds: 4, grows: true }, Store::default());
    run(&mut M::default(), &mut leader, &mut rng, mix, steps);
    intact.save(&mut leader.keyspace);
    let (intact_batch, mut refused) = (leader.take_batch(), 0);
    for round in 0..400 {
        leader.keyspace = Keyspace::new(SEED);
        let is_accepted = if round % 4 == 0 {
            let mut batch = intact_batch.clone();
            damage(&mut rng, &mut batch);
            leader.keyspace.replay(&batch, None).is_ok()
        } else {
            let mut store = intact.clone();
            let target = rng.usize(..store.chunks.len());
            damage(&mut rng, store.chunks.values_mut().nth(target).unwrap());
            store.load_into(&mut leader.keyspace, None).is_ok()
        };
        if is_accepted && leader.view(0).read::<M::Real>(KEY).is_ok_and(|it| it.is_some()) {
            run(&mut held::<M>(&mut leader, KEY), &mut leader, &mut rng, mix, 3);
        }
        refused += usize::from(!is_accepted);
    }
    assert!((100..390).contains(&refused), "{refused}");
}

#[test]
fn a_list_follows_its_model() {
    follows_its_model::<VecDeque<_>>();
}

#[test]
fn an_array_follows_its_model() {
    follows_its_model::<Slots>();
}

#[test]
fn damaged_lists_and_arrays_are_refused_or_harmless() {
    for steps in [4, 60] {
        survives_damage::<VecDeque<_>>(steps);
        survives_damage::<Slots>(steps);
    }
}

#[test]
fn a_long_queue_stays_small_and_saves_only_its_ends() {
    let (mut rng, mut leader) = (Rng::with_seed(1), Leader::owning([0]));
    let mut turn_over = |leader: &mut Leader, added: usize, taken: usize| {
        let edit = |list: &mut Editor<List>| {
            for _ in 0..added {
                list.push(End::Back, format!("job:{}", rng.u32(..10_000_000)).as_bytes());
            }
            list.trim(End::Front, taken);
        };
        leader.view(0).edit(KEY, "test", edit).unwrap();
    };
    let (len, mut store) = (40_000, Store::default());
    turn_over(&mut leader, len, 0);
    assert!(store.save(&mut leader.keyspace) < 6 * len);
    turn_over(&mut leader, 10, 10);
    assert!(store.save(&mut leader.keyspace) < 20_000);

    let most: Vec<_> = (0..len).filter(|index| index % 100 != 0).collect();
    leader.view(0).edit::<List, _>(KEY, "test", |list| list.remove(&most)).unwrap();
    assert!(leader.view(0).get(KEY).unwrap().value.memory_bytes() < 7 * len / 100);
}
