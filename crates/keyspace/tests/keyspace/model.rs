//! Random operations against a `BTreeMap`, with a follower and snapshots alongside.

use std::collections::BTreeMap;

use fastrand::Rng;
use quorate_keyspace::{Expiry, Keyspace, Stats, UnixMillis};

use crate::leader::{Leader, SEED, Store, digests, key, slot};

const SLOTS: u16 = 2;

type Held = (Vec<u8>, Option<UnixMillis>);

struct Run {
    rng: Rng,
    leader: Leader,
    model: BTreeMap<(u16, Vec<u8>), Held>,
    /// One value in this many is too big for a page.
    spill_odds: usize,
}

impl Run {
    fn random_key(&mut self) -> Vec<u8> {
        match self.rng.usize(..1000) {
            0 => Vec::new(),
            number @ 1..20 => key(number).repeat(300),
            number @ 20..200 => key(number).repeat(5),
            number => key(number),
        }
    }

    fn random_len(&mut self) -> usize {
        match (self.rng.usize(..self.spill_odds), self.rng.u8(..20)) {
            (0, 0) => self.rng.usize(60_000..140_000),
            (0, 1..5) => self.rng.usize(..60_000),
            (0, _) => self.rng.usize(1000..1040),
            (_, 0..10) => 8,
            _ => self.rng.usize(..100),
        }
    }

    fn random_bytes(&mut self) -> Vec<u8> {
        let mut bytes = vec![0; self.random_len()];
        self.rng.fill(&mut bytes);
        bytes
    }

    fn random_deadline(&mut self) -> Option<UnixMillis> {
        (self.rng.u8(..3) == 0).then(|| UnixMillis(self.leader.now.0 + self.rng.i64(0..30)))
    }

    fn tick(&mut self) {
        self.leader.now.0 += 1;
        let now = self.leader.now;
        self.model.retain(|_, (_, deadline)| deadline.is_none_or(|deadline| deadline >= now));
    }

    fn step(&mut self, shrinking: bool) {
        let (slot, key) = (self.rng.u16(..SLOTS), self.random_key());
        let old = self.model.remove(&(slot, key.clone()));
        let old_deadline = old.as_ref().and_then(|(_, deadline)| *deadline);
        let new = match if shrinking { self.rng.u8(..200) } else { self.rng.u8(..10) } {
            0..4 => {
                let (value, deadline) = (self.random_bytes(), self.random_deadline());
                let keep = self.rng.u8(..4) == 0;
                let expiry = deadline.map_or(Expiry::Clear, Expiry::At);
                let expiry = if keep { Expiry::Keep } else { expiry };
                self.leader.view(slot).set_string(&key, &value, expiry);
                Some((value, if keep { old_deadline } else { deadline }))
            }
            4 | 5 => Some((self.write_range(slot, &key, old.unwrap_or_default().0), old_deadline)),
            6 => {
                let deadline = self.random_deadline();
                assert_eq!(self.leader.view(slot).set_deadline(&key, deadline), old.is_some());
                old.map(|(value, _)| (value, deadline))
            }
            choice @ (7 | 8) => {
                let (to, is_rename) = (self.random_key(), choice == 7);
                let mut view = self.leader.view(slot);
                let done = if is_rename { view.rename(&key, &to) } else { view.copy(&key, &to) };
                assert_eq!(done, old.is_some());
                self.model.extend(old.clone().map(|held| ((slot, to.clone()), held)));
                old.filter(|_| !is_rename || to == key)
            }
            _ => {
                assert_eq!(self.leader.view(slot).delete(&key), old.is_some());
                None
            }
        };
        assert!(self.leader.read(slot, &key) == new);
        self.model.extend(new.map(|held| ((slot, key), held)));
    }

    fn write_range(&mut self, slot: u16, key: &[u8], mut value: Vec<u8>) -> Vec<u8> {
        let offset = if self.rng.bool() { value.len() } else { self.random_len() };
        let bytes = self.random_bytes();
        if !bytes.is_empty() {
            value.resize(value.len().max(offset + bytes.len()), 0);
            value[offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        assert_eq!(self.leader.view(slot).write_range(key, offset, &bytes), value.len());
        value
    }

    fn check_against_model(&mut self) {
        self.leader.expire_all();
        let sizes = self.model.iter().map(|((_, key), (value, _))| key.len() + value.len());
        let expiring_keys = self.model.values().filter(|held| held.1.is_some()).count() as u64;
        let expected = Stats {
            keys: self.model.len() as u64,
            expiring_keys,
            timed_keys: expiring_keys,
            bytes: sizes.sum::<usize>() as u64,
            changed_bytes: 0,
        };
        assert_eq!(Stats { changed_bytes: 0, ..self.leader.keyspace.stats() }, expected);
        for ((number, key), held) in &self.model {
            assert!(self.leader.read(*number, key).as_ref() == Some(held));
            let is_large = self.leader.keyspace.holds_long_value(slot(*number), key);
            assert_eq!(is_large, held.0.len() > 64 << 10);
        }
    }
}

fn run(seed: u64, spill_odds: usize) {
    let leader = Leader::owning(0..SLOTS);
    let mut run = Run { rng: Rng::with_seed(seed), leader, model: BTreeMap::new(), spill_odds };
    let mut follower = Keyspace::new(SEED);
    let mut stranger = Keyspace::new(SEED + 1);
    let mut store = Store::default();
    for round in 0..12 {
        let (cut, at_cut) = (store.cut(&mut run.leader.keyspace), digests(&run.leader.keyspace));
        for step in 0..4000 {
            run.step(round % 4 >= 2);
            if step % 200 == 0 {
                run.tick();
                run.leader.keyspace.expire(run.leader.now, &mut run.leader.journal);
            }
        }
        run.check_against_model();

        let (batch, expected) = (run.leader.take_batch(), digests(&run.leader.keyspace));
        for replica in [&mut follower, &mut stranger] {
            replica.replay(&batch, None).unwrap();
            assert!(digests(replica) == expected, "seed {seed}, round {round}");
        }

        let is_abandoned = run.rng.u8(..4) == 0;
        if round > 0 && !is_abandoned {
            store.write(cut);
            let mut restored = store.load();
            assert!(digests(&restored) == at_cut, "seed {seed}, round {round}");
            restored.replay(&batch, None).unwrap();
            assert!(digests(&restored) == expected, "seed {seed}, round {round}");
            if run.rng.bool() {
                run.leader.keyspace = restored;
            }
        }
    }
}

#[test]
fn replicas_and_snapshots_match_the_model_with_small_values() {
    (0..3).for_each(|seed| run(seed, 200));
}

#[test]
fn replicas_and_snapshots_match_the_model_with_spilled_values() {
    (3..5).for_each(|seed| run(seed, 2));
}

#[test]
fn an_operation_that_changes_nothing_logs_nothing() {
    let mut leader = Leader::owning([0]);
    leader.view(0).set_string(b"here", b"value", Expiry::Clear);
    leader.take_batch();

    let mut view = leader.view(0);
    assert!(!view.delete(b"gone") && !view.rename(b"gone", b"here") && !view.copy(b"gone", b"x"));
    assert!(view.set_deadline(b"here", None) && view.rename(b"here", b"here"));
    assert_eq!(view.write_range(b"here", 100, b""), 5);
    assert!(leader.journal.batch.is_empty() && leader.journal.touched.is_empty());
}

#[test]
fn a_digest_notices_every_kind_of_difference() {
    let mut leader = Leader::owning([0]);
    let mut seen = vec![Keyspace::new(SEED).digest(slot(0)), leader.keyspace.digest(slot(0))];
    for (key, value, expiry) in [
        ("ab", "c", Expiry::Clear),
        ("a", "bc", Expiry::Clear),
        ("a", "bd", Expiry::Clear),
        ("a", "bd", Expiry::At(UnixMillis(1))),
        ("a", "bd", Expiry::At(UnixMillis(2))),
    ] {
        leader.node().flush();
        leader.view(0).set_string(key.as_bytes(), value.as_bytes(), expiry);
        let digest = leader.keyspace.digest(slot(0));
        assert!(!seen.contains(&digest));
        seen.push(digest);
    }
}

#[test]
fn flushed_tables_and_very_large_values_are_left_to_another_thread() {
    let mut leader = Leader::owning([0, 1]);
    leader.fill(0, 0..10, Expiry::Clear);
    leader.view(0).delete(&key(0));
    leader.view(0).set_string(b"big", &vec![1; 2 << 20], Expiry::Clear);
    leader.view(0).set_deadline(b"big", Some(UnixMillis(5)));
    assert!(leader.keyspace.take_garbage().is_none());

    leader.view(0).delete(b"big");
    assert!(leader.keyspace.take_garbage().is_some());

    leader.take_batch();
    leader.node().flush();
    assert_eq!(leader.journal.touched, [slot(0), slot(1)]);
    assert_eq!(leader.keyspace.stats().keys, 0);
    assert!(leader.keyspace.take_garbage().is_some());
    assert!(leader.keyspace.take_garbage().is_none());
}
