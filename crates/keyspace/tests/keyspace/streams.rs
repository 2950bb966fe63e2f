//! Streams against a model, through replay, snapshots, exports and damage.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use fastrand::Rng;
use quorate_keyspace::{Keyspace, Phase, SlotSet, Tenure, UnixMillis};
use quorate_types::Editor;
use quorate_types::list::End;
use quorate_types::stream::{
    Access, Deliveries, Edit, Entry, Fields, Id, Policy, Presence, Progress, Stream, Unreadable,
};

use crate::bad_bytes::damage;
use crate::leader::{Leader, SEED, Store, slot};

const KEY: &[u8] = b"stream";
const GROUP: &[u8] = b"g";
const CONSUMERS: [&[u8]; 3] = [b"a", b"b", b"c"];
const ALL: RangeInclusive<Id> = Id::ZERO..=Id::MAX;

type Words = Vec<Vec<u8>>;

#[derive(Clone, Default)]
struct Model {
    entries: BTreeMap<Id, Words>,
    /// For each id, its time of delivery, the step at which that was, and its consumer.
    pending: BTreeMap<Id, (i64, usize, &'static [u8])>,
    last_id: Id,
}

fn range(
    stream: &Stream,
    ids: RangeInclusive<Id>,
    from: End,
) -> Result<Vec<(Id, Words)>, Unreadable> {
    let mut found = Vec::new();
    let visit = |entry: Entry| {
        found.push((entry.id(), entry.words().map(|word| word.text().to_vec()).collect()));
        Ok::<_, Unreadable>(true)
    };
    stream.entries.scan(ids, from, Access::Blocking, visit).map(|()| found)
}

impl Model {
    fn some_id(&self, rng: &mut Rng) -> Id {
        let first = self.entries.keys().next().map_or(0, |id| id.ms);
        let near = Id { ms: rng.u64(first..=self.last_id.ms), seq: rng.u64(..3) };
        self.entries.range(near..).next().filter(|_| rng.u8(..5) > 0).map_or(near, |(id, _)| *id)
    }

    fn add(&mut self, stream: &mut Editor<Stream>, rng: &mut Rng, longest: usize) {
        let Id { ms, seq } = self.last_id;
        self.last_id = match rng.u8(..8) {
            0..4 => Id { ms, seq: seq + rng.u64(1..3) },
            _ => Id { ms: ms + rng.u64(1..70), seq: rng.u64(..2) },
        };
        let mut words = vec![b"n".to_vec(), rng.i16(..).to_string().into()];
        if rng.u8(..6) == 0 {
            let len = if rng.u16(..200) == 0 { 200 * longest } else { longest };
            words.extend([vec![rng.u8(..)], vec![b'x'; rng.usize(..len)]]);
        }
        let mut fields = Fields::default();
        words.iter().for_each(|word| fields.push(word));
        stream.add(self.last_id, &fields);
        self.entries.insert(self.last_id, words);
    }

    fn change_entries(&mut self, stream: &mut Editor<Stream>, rng: &mut Rng, longest: usize) {
        let id = self.some_id(rng);
        match rng.u16(..100) {
            0..75 => self.add(stream, rng, longest),
            75..97 => {
                let spot = stream.get().open().entries.spot(id, Access::Blocking).unwrap();
                assert_eq!(
                    spot.is_some_and(|it| stream.delete(it)),
                    self.entries.remove(&id).is_some()
                );
            }
            _ => {
                let count = rng.usize(..=self.entries.len().min(20));
                stream.apply(Edit::Trim(count as u64));
                (0..count).for_each(|_| _ = self.entries.pop_first());
            }
        }
    }

    fn change_group(&mut self, stream: &mut Editor<Stream>, rng: &mut Rng, step: usize) {
        if stream.get().with_group(GROUP).is_none() {
            stream.apply(Edit::Progress { group: GROUP, progress: Progress::default() });
            let policy = Some(Policy { ack_wait_ms: Some(5), ..Policy::default() });
            stream.apply(Edit::Policy { group: GROUP, policy });
        }
        let (id, consumer) = (self.some_id(rng), rng.choice(CONSUMERS).unwrap());
        match rng.u8(..10) {
            0..6 => {
                let presence = Presence { seen_at: UnixMillis(rng.i64(1..9)), active_at: None };
                stream.apply(Edit::Presence { group: GROUP, consumer, presence });
                stream.deliver(GROUP, Some((consumer, presence.seen_at)), &Deliveries::one(id, 1));
                self.pending.insert(id, (presence.seen_at.0, step, consumer));
            }
            6..9 => {
                assert_eq!(
                    stream.acknowledge(GROUP, [id]) == 1,
                    self.pending.remove(&id).is_some()
                );
            }
            _ => stream.apply(Edit::Remember { producer: consumer, tag: &id.to_text(), id }),
        }
    }

    fn check(&self, leader: &mut Leader, key: &[u8], rng: &mut Rng) {
        let mut view = leader.view(0);
        let stream = view.read::<Stream>(key).unwrap().unwrap().open();
        assert_eq!(stream.entries.len(), self.entries.len() as u64);
        let (a, b) = (self.some_id(rng), self.some_id(rng));
        for ids in [ALL, a.min(b)..=a.max(b)] {
            let mut expected =
                Vec::from_iter(self.entries.range(ids.clone()).map(|(id, it)| (*id, it.clone())));
            assert!(range(&stream, ids.clone(), End::Front).unwrap() == expected);
            expected.reverse();
            assert!(range(&stream, ids, End::Back).unwrap() == expected);
        }
        let count =
            |keep: &dyn Fn(&&Id) -> bool| Ok(self.entries.keys().filter(keep).count() as u64);
        assert_eq!(
            stream.entries.count_below(a, u64::MAX, Access::Blocking),
            count(&|id| **id < a)
        );
        assert_eq!(
            stream.entries.count_above(a, u64::MAX, Access::Blocking),
            count(&|id| **id > a)
        );

        let Some(group) = stream.group(GROUP) else { return };
        assert!(group.pending_from(a).map(|it| it.id).eq(self.pending.range(a..).map(|it| *it.0)));
        let mut by_age = Vec::from_iter(self.pending.iter().map(|(id, delivery)| (delivery, *id)));
        by_age.sort();
        assert!(group.by_age(false).map(|it| it.id).eq(by_age.iter().map(|it| it.1)));
        for consumer in group.consumers() {
            let held =
                || self.pending.iter().filter(|it| *it.1.2 == *consumer.name).map(|it| *it.0);
            assert!(group.held_by(consumer, Id::ZERO).map(|it| it.id).eq(held()));
            assert_eq!(consumer.pending, held().count());
        }
    }

    /// The group comes late, so that the stream is packed at first.
    fn run(
        &mut self,
        leader: &mut Leader,
        rng: &mut Rng,
        steps: std::ops::Range<usize>,
        longest: usize,
    ) {
        for step in steps {
            let change = |stream: &mut Editor<Stream>| match step > 100 && rng.bool() {
                true => self.change_group(stream, rng, step),
                false => self.change_entries(stream, rng, longest),
            };
            leader.view(0).edit(KEY, "", change).unwrap();
        }
    }
}

/// A keyspace that has taken the slot over from `leader`.
fn exported(leader: &Leader) -> Keyspace {
    let (mut target, slots) = (Leader::owning([]), SlotSet::from_iter([slot(0)]));
    let (keyspace, journal) = (&mut target.keyspace, &mut target.journal);
    keyspace.set_tenure(&slots, Tenure { phase: Phase::Importing, epoch: 1 }, journal);
    let mut export = leader.keyspace.export(&slots);
    while let records @ [_, ..] = &export.next(8 << 10).unwrap()[..] {
        keyspace.import(records, 1, journal).unwrap();
    }
    keyspace.set_tenure(&slots, Tenure { phase: Phase::Owned, epoch: 1 }, journal);
    target.keyspace
}

#[test]
fn a_stream_follows_its_model_on_every_kind_of_copy() {
    for (seed, longest) in [(0, 5), (1, 600), (2, 3000)] {
        let (mut rng, mut model, mut store) =
            (Rng::with_seed(seed), Model::default(), Store::default());
        let (mut leader, mut follower) = (Leader::owning([0]), Keyspace::new(SEED));
        leader.keyspace.set_tenure(
            &SlotSet::from_iter([slot(0)]),
            Tenure { phase: Phase::Owned, epoch: 1 },
            &mut leader.journal,
        );
        model.run(&mut leader, &mut rng, 0..30, longest);
        for steps in [30..90, 90..600, 600..3000, 3000..6000, 6000..9000] {
            leader.view(0).copy(KEY, b"copy");
            follower.replay(&leader.take_batch(), None).unwrap();
            store.save(&mut leader.keyspace);
            let (before, mut loaded, mut moved) = (model.clone(), store.load(), exported(&leader));

            model.run(&mut leader, &mut rng, steps, longest);
            model.check(&mut leader, KEY, &mut rng);
            before.check(&mut leader, b"copy", &mut rng);
            let batch = leader.take_batch();
            for copy in [&mut follower, &mut loaded, &mut moved] {
                copy.replay(&batch, None).unwrap();
                assert_eq!(copy.digest(slot(0)), leader.keyspace.digest(slot(0)));
            }
            leader.keyspace = if rng.bool() { loaded } else { moved };
        }
    }
}

#[test]
fn a_capped_stream_stays_packed() {
    let (mut leader, mut model, mut rng) =
        (Leader::owning([0]), Model::default(), Rng::with_seed(0));
    for step in 0..2000 {
        let add = |stream: &mut Editor<Stream>| {
            stream.apply(Edit::Trim((step >= 20).into()));
            model.add(stream, &mut rng, 1);
        };
        leader.view(0).edit(KEY, "", add).unwrap();
    }
    assert!(leader.view(0).get(KEY).unwrap().value.flat_bytes().is_some());
}

#[test]
fn damaged_records_and_snapshots_never_panic() {
    let mut rng = Rng::with_seed(0);
    for steps in [40, 400] {
        let (mut leader, mut intact) = (Leader::owning([0]), Store::default());
        Model::default().run(&mut leader, &mut rng, 0..steps, 3000 * (steps / 400) + 5);
        intact.save(&mut leader.keyspace);
        let (batch, slots, mut refused) = (leader.take_batch(), SlotSet::from_iter([slot(0)]), 0);
        for round in 0..1000 {
            let is_sound = if round % 5 == 0 {
                let mut batch = batch.clone();
                damage(&mut rng, &mut batch);
                leader.keyspace = Keyspace::new(SEED);
                leader.keyspace.replay(&batch, None).is_ok()
            } else {
                let mut store = intact.clone();
                let target = rng.usize(..store.chunks.len());
                damage(&mut rng, store.chunks.values_mut().nth(target).unwrap());
                store.load_into(&mut leader.keyspace, Some(&slots)).is_ok()
            };
            if !is_sound {
                refused += 1;
                continue;
            }
            _ = leader.view(0).edit::<Stream, _>(KEY, "", |stream| {
                _ = range(&stream.get().open(), ALL, End::Back);
                stream.apply(Edit::Trim(stream.get().open().entries.len() / 2));
                let mut model = Model { last_id: stream.get().head().last_id, ..Model::default() };
                if model.last_id.ms.max(model.last_id.seq) < 1 << 60 {
                    model.add(stream, &mut rng, 5);
                }
            });
        }
        assert!(refused > 400, "{refused}");
    }
}
