//! Each policy gives up the keys that it should, in bounded steps that replay as deletes.

use std::ops::Range;

use quorate_keyspace::Ranking::*;
use quorate_keyspace::{
    EventClass, Eviction, Expiry, Keyspace, Notice, Policy, Ranking, UnixMillis,
};

use crate::leader::{Leader, SEED, digests, key};

const KEYS: usize = 4000;
const SLOTS: u16 = 8;
const FAR: UnixMillis = UnixMillis(1 << 40);

/// Runs of keys share a slot, as those of one hash tag do.
fn slot_of(number: usize) -> u16 {
    (number * usize::from(SLOTS) / KEYS) as u16
}

fn leader(ranking: Ranking, is_volatile_only: bool, expiry: impl Fn(usize) -> Expiry) -> Leader {
    fastrand::seed(0);
    let mut leader = Leader::owning(0..SLOTS);
    let ranking = Some(ranking);
    let policy = Policy { ranking, is_volatile_only, samples: 5, ..Policy::default() };
    leader.keyspace.set_policy(policy, leader.now);
    (0..KEYS).for_each(|number| leader.fill(slot_of(number), [number], expiry(number)));
    note_uses(&mut leader, 0..KEYS, true);
    leader
}

fn note_uses(leader: &mut Leader, numbers: Range<usize>, has_changed: bool) {
    leader.now.0 += 1000;
    numbers.for_each(|number| leader.view(slot_of(number)).note_use(&key(number), has_changed));
}

/// Returns how it ended, and after how many steps.
fn evict_to(leader: &mut Leader, allowed_bytes: u64) -> (Eviction, usize) {
    let step =
        |steps| (leader.keyspace.evict(allowed_bytes, leader.now, &mut leader.journal), steps);
    (1..).map(step).find(|(end, _)| *end != Eviction::Unfinished).unwrap()
}

fn halve(leader: &mut Leader) {
    let half_bytes = leader.keyspace.stats().memory_bytes() / 2;
    assert_eq!(evict_to(leader, half_bytes).0, Eviction::Fits);
    assert!((half_bytes - 50..=half_bytes).contains(&leader.keyspace.stats().memory_bytes()));
}

fn percent_kept(leader: &mut Leader, numbers: Range<usize>) -> usize {
    let kept =
        numbers.clone().filter(|&number| leader.read(slot_of(number), &key(number)).is_some());
    kept.count() * 100 / numbers.len()
}

#[test]
fn the_keys_in_use_stay() {
    for ranking in [LeastRecentlyUsed, LeastFrequentlyUsed] {
        let mut leader = leader(ranking, false, |_| Expiry::Clear);
        note_uses(&mut leader, 0..KEYS / 4, false);
        halve(&mut leader);
        assert!(percent_kept(&mut leader, 0..KEYS / 4) >= 99, "{ranking:?}");
    }
}

#[test]
fn a_key_that_is_only_read_goes_before_one_that_has_changed() {
    let mut leader = leader(LeastRecentlyModified, false, |_| Expiry::Clear);
    note_uses(&mut leader, 0..KEYS / 4, true);
    note_uses(&mut leader, KEYS / 4..KEYS / 2, false);
    halve(&mut leader);
    assert!(percent_kept(&mut leader, 0..KEYS / 4) >= 99);
    assert!(percent_kept(&mut leader, KEYS / 4..KEYS / 2) < 45);
}

#[test]
fn a_key_that_is_used_after_it_was_picked_is_spared() {
    let mut leader = leader(LeastRecentlyUsed, false, |_| Expiry::Clear);
    let one_less =
        |leader: &mut Leader| evict_to(leader, leader.keyspace.stats().memory_bytes() - 1);
    one_less(&mut leader);
    note_uses(&mut leader, 0..KEYS / 2, false);
    let before = leader.node().count_in_slot(crate::leader::slot(0));
    leader.now.0 += 60_000;
    (0..20).for_each(|_| _ = one_less(&mut leader));
    assert_eq!(leader.node().count_in_slot(crate::leader::slot(0)), before);
}

#[test]
fn the_nearest_deadlines_go_first() {
    let mut leader = leader(NearestDeadline, true, |n| Expiry::At(UnixMillis(FAR.0 + n as i64)));
    halve(&mut leader);
    assert!(percent_kept(&mut leader, 0..KEYS / 4) <= 10);
    assert!(percent_kept(&mut leader, 3 * KEYS / 4..KEYS) >= 99);
}

#[test]
fn random_eviction_favours_no_slot() {
    let mut leader = leader(Random, false, |_| Expiry::Clear);
    halve(&mut leader);
    for start in (0..KEYS).step_by(KEYS / 8) {
        assert!((40..=60).contains(&percent_kept(&mut leader, start..start + KEYS / 8)));
    }
}

#[test]
fn a_volatile_policy_finds_every_rare_deadline_and_then_is_stuck() {
    let expiry = |number| match number % 1000 {
        0 => Expiry::At(FAR),
        1 => Expiry::At(UnixMillis::NEVER),
        _ => Expiry::Clear,
    };
    for ranking in [LeastRecentlyUsed, LeastFrequentlyUsed, NearestDeadline, Random] {
        let mut leader = leader(ranking, true, expiry);
        assert_eq!(evict_to(&mut leader, 0).0, Eviction::Stuck);
        let stats = leader.keyspace.stats();
        assert_eq!((stats.keys, stats.expiring_keys), (KEYS as u64 - 8, 0), "{ranking:?}");
    }
}

#[test]
fn without_a_ranking_nothing_goes() {
    let mut leader = Leader::owning([0]);
    leader.fill(0, 0..10, Expiry::At(FAR));
    assert_eq!(evict_to(&mut leader, 0), (Eviction::Stuck, 1));
    assert_eq!(leader.node().len(), 10);
}

#[test]
fn eviction_takes_steps_is_announced_and_replays() {
    let mut leader = leader(LeastRecentlyUsed, false, |_| Expiry::Clear);
    leader.journal.wanted = [EventClass::Evicted].into_iter().collect();
    let (_, steps) = evict_to(&mut leader, 1000);
    assert!(steps > 2);

    let evicted = KEYS - leader.node().len();
    let is_eviction = |it: &&Notice| matches!(it, Notice::Event(event) if event.name == "evicted");
    assert_eq!(leader.journal.notices.iter().filter(is_eviction).count(), evicted);
    assert_eq!(leader.keyspace.counters().evicted_keys.get(), evicted as u64);
    let mut follower = Keyspace::new(SEED);
    follower.replay(&leader.take_batch(), None).unwrap();
    assert_eq!(digests(&follower), digests(&leader.keyspace));
}
