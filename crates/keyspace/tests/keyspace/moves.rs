//! Slots on their way from one keyspace to another.

use quorate_keyspace::{Expiry, Keyspace, Phase, SlotSet, Tenure, UnixMillis};
use quorate_types::array::Array;
use quorate_types::hash::Hash;
use quorate_types::list::{End, List};
use quorate_types::set::Set;
use quorate_types::sorted_set::SortedSet;

use crate::leader::{Leader, SEED, Store, digests, key, slot};

const SLOT: u16 = 9;
const DEADLINE: Expiry = Expiry::At(UnixMillis(50));

fn moving() -> SlotSet {
    SlotSet::from_iter([slot(SLOT)])
}

fn enter(leader: &mut Leader, phase: Phase) {
    leader.keyspace.set_tenure(&moving(), Tenure { phase, epoch: 1 }, &mut leader.journal);
}

/// Adds `count` elements to a key of each type.
fn fill(leader: &mut Leader, name: &str, count: usize) {
    let (mut view, name) = (leader.view(SLOT), |kind| format!("{kind}:{name}").into_bytes());
    for (number, text) in (0..count).map(|number| (number, key(number))) {
        view.edit::<Hash, _>(&name("hash"), "", |it| it.put(&text, &text, DEADLINE)).unwrap();
        view.edit::<Set, _>(&name("set"), "", |it| it.insert(&text)).unwrap();
        view.edit::<List, _>(&name("list"), "", |it| it.push(End::Front, &text)).unwrap();
        let score = |_| Some(number as f64 % 7.0);
        view.edit::<SortedSet, _>(&name("zset"), "", |it| it.update(&text, score)).unwrap();
        view.edit::<Array, _>(&name("array"), "", |it| it.set(3 * number as u64, &text)).unwrap();
    }
    view.edit::<Array, _>(&name("array"), "", |it| it.seek(5)).unwrap();
    view.write_range(&name("string"), 100 * count, b"after a gap");
    view.write_range(&name("string"), 200 * count, &[0]);
    view.set_deadline(&name("list"), Some(UnixMillis(70)));
}

fn source() -> Leader {
    let mut source = Leader::owning([SLOT]);
    source.fill(SLOT, 0..1000, DEADLINE);
    fill(&mut source, "small", 3);
    fill(&mut source, "large", 5000);
    source
}

#[test]
fn an_export_and_the_changes_since_make_the_same_slot() {
    let (mut source, mut target) = (source(), Leader::owning([]));
    let (mut export, start) = (source.keyspace.export(&moving()), source.journal.batch.len());
    fill(&mut source, "large", 10);
    source.view(SLOT).rename(b"set:large", b"renamed");

    enter(&mut target, Phase::Importing);
    let mut steps = 0;
    while let records @ [_, ..] = &export.next(8 << 10).unwrap()[..] {
        assert!(records.len() < 80 << 10, "a step of {} bytes", records.len());
        target.keyspace.import(records, 1, &mut target.journal).unwrap();
        steps += 1;
    }
    assert!(steps > 20);
    let mut changes = Vec::new();
    source.journal.copy_records(start, &moving(), &mut changes);
    target.keyspace.import(&changes, 1, &mut target.journal).unwrap();

    enter(&mut source, Phase::Owned);
    enter(&mut target, Phase::Owned);
    let mut follower = Keyspace::new(SEED);
    follower.replay(&target.take_batch(), None).unwrap();
    assert_eq!(digests(&target.keyspace), digests(&source.keyspace));
    assert_eq!(digests(&follower), digests(&source.keyspace));
}

#[test]
fn keys_in_transit_are_stored_but_neither_shown_nor_expired() {
    let (mut leader, mut store) = (source(), Store::default());
    enter(&mut leader, Phase::Owned);
    let before = digests(&leader.keyspace);
    enter(&mut leader, Phase::Fenced { to: 2 });
    leader.now = UnixMillis(100);
    leader.expire_all();
    assert!(leader.node().is_empty() && leader.node().view(slot(SLOT)).is_none());

    leader.keyspace.settle(4, &mut leader.journal);
    store.save(&mut leader.keyspace);
    leader.keyspace = store.load();
    assert!(leader.keyspace.has_fence());
    assert_eq!(leader.keyspace.settled_version(), 4);
    enter(&mut leader, Phase::Owned);
    assert_eq!(digests(&leader.keyspace), before);
    leader.expire_all();
    assert_eq!(leader.read(SLOT, &key(0)), None);
}

#[test]
fn a_slot_that_is_given_up_keeps_its_epoch_and_takes_no_records() {
    let (mut leader, mut store) = (source(), Store::default());
    let records = leader.keyspace.export(&moving()).next(100).unwrap();
    enter(&mut leader, Phase::Importing);
    assert!(leader.keyspace.import(&records, 2, &mut leader.journal).is_err());
    leader.keyspace.import(&records, 1, &mut leader.journal).unwrap();
    enter(&mut leader, Phase::Absent);
    assert!(leader.keyspace.import(&records, 1, &mut leader.journal).is_err());
    assert_eq!(leader.keyspace.stats().bytes, 0);
    store.save(&mut leader.keyspace);
    assert_eq!(store.load().tenure(slot(SLOT)), Tenure { phase: Phase::Absent, epoch: 1 });
}
