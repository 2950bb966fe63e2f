//! A leader's part in sending slots away, and in finding that it has nothing left to send.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use quorate_keyspace::{Keyspace, Notice, Phase, SlotSet, Tenure, whole_records};
use quorate_replication::{Replica, Turn, timing};
use quorate_storage::GroupId;
use tokio::time::{Instant, sleep, timeout};

use super::{Answer, Failure, Leader, Step, Wave};
use crate::message::Request;
use crate::owners::Claims;
use crate::upkeep::TICK;
use crate::{Catalog, Node, SlotGroup};

/// A wave ends with the slot that brings it to either size.
const WAVE_SLOTS: usize = 1024;
const WAVE_BYTES: u64 = 32 << 20;
/// The records of one step, which holds the target's group for a millisecond or two.
const STEP_BYTES: usize = 128 << 10;
/// The source fences once this little has changed meanwhile, or it has caught up this often.
const FENCED_BYTES: usize = 4 * STEP_BYTES;
const MAX_CATCH_UPS: usize = 16;
const STEP_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(20);
/// Each attempt is logged and fails the slots' watches, so one that keeps failing in the same way
/// is made less and less often, unless requests are held.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);

impl Node {
    /// Runs for as long as the replica does.
    pub(crate) async fn move_slots(self: Arc<Self>, replica: Replica) {
        let (mut news, mut settled_on, mut last_failure) = (self.news(), None, None);
        let mut delay = RETRY_DELAY;
        loop {
            if let (Ok(leader), Some(catalog)) = (Leader::of(&replica), self.catalog.get())
                && let occasion = (leader.leadership.id(), catalog.slots_version)
                && settled_on != Some(occasion)
            {
                match self.review(&leader, &catalog).await {
                    Ok(is_settled) => {
                        (settled_on, last_failure) = (is_settled.then_some(occasion), None)
                    }
                    Err(failure) => {
                        let is_new =
                            last_failure.replace(failure.clone()).as_ref() != Some(&failure);
                        if is_new {
                            tracing::info!(group = %replica.group(), %failure, "a move is put off");
                        }
                        let is_urgent = is_new || may_have_fence(&leader).await;
                        delay =
                            if is_urgent { RETRY_DELAY } else { MAX_RETRY_DELAY.min(2 * delay) };
                        sleep(delay).await;
                        continue;
                    }
                }
            }
            _ = timeout(TICK, news.changed()).await;
        }
    }

    /// Does all that the group can do alone to have the slots that `catalog` gives it. Gives
    /// whether it is then settled.
    async fn review(
        self: &Arc<Self>,
        leader: &Leader<'_>,
        catalog: &Catalog,
    ) -> Result<bool, Failure> {
        let group = leader.replica.group();
        if let Some(fenced) = leader.log(|data, _| fenced_wave(leader, data)).await? {
            self.conclude(leader, &fenced, None).await?;
            return Err("a wave of an earlier attempt was under way".into());
        }
        self.give_up_idle_imports(leader).await?;
        self.hear_claims(&leader.log(|data, _| Claims::of(group, data)).await?);

        let is_current =
            || self.catalog.get().is_some_and(|it| it.slots_version == catalog.slots_version);
        while is_current()
            && let Some(wave) = {
                let mut turn = leader.turn().await?;
                next_wave(leader, turn.machine::<SlotGroup>().keyspace(), catalog)
            }
        {
            self.send_wave(leader, &wave, catalog.slots_version).await?;
        }

        let wanted = catalog.groups.get(&group).map(|it| it.slot_set()).unwrap_or_default();
        let settled_version = leader.log(|data, journal| {
            if *data.owned() == wanted
                && data.in_transit().next().is_none()
                && data.settled_version() < catalog.slots_version
            {
                data.settle(catalog.slots_version, journal);
            }
            data.settled_version()
        });
        let settled_version = settled_version.await?;
        self.note_settled(group, settled_version);
        Ok(settled_version >= catalog.slots_version)
    }

    async fn send_wave(
        self: &Arc<Self>,
        leader: &Leader<'_>,
        wave: &Wave,
        version: u64,
    ) -> Result<(), Failure> {
        let (Wave { slots, epoch, .. }, start) = (wave, Instant::now());
        self.live_leader(wave.to).ok_or("the target has no leader")?;
        let departing = Tenure { phase: Phase::Owned, epoch: *epoch };
        leader.log(|data, journal| data.set_tenure(slots, departing, journal)).await?;
        self.expect_taken(wave, Step::Begin { version }).await?;

        let mut sender = Sender { node: self, wave, sent: 0 };
        let copied = sender.copy_and_fence(leader, version).await;
        if copied.is_err() {
            self.ask_target(wave, Step::Conclude { records: None }).await.ok();
        }
        copied?;
        self.conclude(leader, wave, Some(sender.sent)).await?;
        let (from, to, ms) = (wave.from, wave.to, start.elapsed().as_millis());
        tracing::debug!(%from, %to, ?slots, ms, "slots moved");
        Ok(())
    }

    /// Has the target decide a fenced wave, and acts on that.
    async fn conclude(
        self: &Arc<Self>,
        leader: &Leader<'_>,
        wave: &Wave,
        records: Option<u64>,
    ) -> Result<(), Failure> {
        let phase = match self.ask_target(wave, Step::Conclude { records }).await? {
            Answer::Arrived => Phase::Absent,
            Answer::Abandoned => Phase::Owned,
            answer => return Err(format!("the target has not decided: {answer:?}")),
        };
        let lifted = leader.log(|data, journal| {
            data.set_tenure(&wave.slots, Tenure { phase, epoch: wave.epoch }, journal);
            if phase == Phase::Absent {
                journal.notices.push(Notice::Departed(wave.slots.clone()));
            }
        });
        let lifted = lifted.await;
        self.gossip.news.send_replace(());
        lifted?;
        (phase == Phase::Absent).then_some(()).ok_or("the target gave up a wave".into())
    }

    async fn expect_taken(self: &Arc<Self>, wave: &Wave, step: Step) -> Result<(), Failure> {
        match self.ask_target(wave, step).await? {
            Answer::Taken => Ok(()),
            Answer::Refused(why) => Err(format!("the target refuses: {why}")),
            answer => Err(format!("the target has already decided: {answer:?}")),
        }
    }

    async fn ask_target(self: &Arc<Self>, wave: &Wave, step: Step) -> Result<Answer, Failure> {
        let node = self.live_leader(wave.to).ok_or("the target has no leader")?;
        let is_last = matches!(step, Step::Conclude { .. });
        let answer = if Some(node) == self.id() {
            self.take_step(wave, step).await
        } else {
            let (request, mut news) = (Request::Move(wave.clone(), step), self.news());
            let deposed = async {
                while self.live_leader(wave.to) == Some(node) {
                    _ = timeout(timing::HEARTBEAT, news.changed()).await;
                }
            };
            let (answer, claims): (Answer, Option<Claims>) = tokio::select! {
                biased;
                answer = self.ask(node, &request, STEP_TIMEOUT) => answer.map_err(|it| it.to_string())?,
                () = deposed => return Err("the target's leader has changed".into()),
            };
            claims.iter().for_each(|claims| self.hear_claims(claims));
            answer
        };
        if is_last {
            tokio::spawn(self.clone().spread_claims());
        }
        Ok(answer)
    }
}

/// Brings a wave's records to the target.
struct Sender<'a> {
    node: &'a Arc<Node>,
    wave: &'a Wave,
    sent: u64,
}

impl Sender<'_> {
    /// The slots may be fenced even if it fails.
    async fn copy_and_fence(&mut self, leader: &Leader<'_>, version: u64) -> Result<(), Failure> {
        let Wave { slots, epoch, to, .. } = self.wave;
        let mut turn = leader.turn().await?;
        let group = turn.machine::<SlotGroup>();
        let (mut export, tap) = (group.keyspace().export(slots), group.tap(slots.clone()));
        leader.commit(turn).await?;

        // The next records are made while these are on their way.
        let (workers, mut records) = (&self.node.platform.workers, Vec::new());
        loop {
            let next = workers.run(move || (export.next(STEP_BYTES), export));
            self.send(records).await?;
            let next_records;
            (next_records, export) = next.await;
            records = next_records.map_err(|error| format!("cannot read the slots: {error}"))?;
            if records.is_empty() {
                break;
            }
            if !leader.leadership.is_serving() || !self.is_wanted(version) {
                workers.spawn(Box::new(move || drop(export)));
                return Err("the wave was called off".into());
            }
        }

        for catch_up in 1.. {
            let mut turn = leader.turn().await?;
            let records = tap.take().ok_or("the slots change faster than they can be copied")?;
            let is_last = records.len() <= FENCED_BYTES || catch_up == MAX_CATCH_UPS;
            if is_last {
                let fenced = Tenure { phase: Phase::Fenced { to: to.0 }, epoch: *epoch };
                SlotGroup::rearrange(&mut turn, |data, journal| {
                    data.set_tenure(slots, fenced, journal)
                });
            }
            leader.commit(turn).await?;
            self.send(records).await?;
            if is_last {
                break;
            }
        }
        Ok(())
    }

    fn is_wanted(&self, version: u64) -> bool {
        self.node.catalog.get().is_some_and(|catalog| {
            catalog.slots_version == version || catalog.wants(self.wave.to, &self.wave.slots)
        })
    }

    async fn send(&mut self, records: Vec<u8>) -> Result<(), Failure> {
        let mut rest = Bytes::from(records);
        while !rest.is_empty() {
            let length = whole_records(&rest, 2 * STEP_BYTES);
            let bytes = rest.split_to(length);
            let mut pieces = bytes.chunks(8 * STEP_BYTES).peekable();
            while let Some(piece) = pieces.next() {
                let (bytes, is_whole) = (bytes.slice_ref(piece), pieces.peek().is_none());
                let step = Step::Records { number: self.sent, bytes, is_whole };
                self.node.expect_taken(self.wave, step).await?;
                self.sent += 1;
            }
        }
        Ok(())
    }
}

async fn may_have_fence(leader: &Leader<'_>) -> bool {
    let has_fence = |mut turn: Turn| turn.machine::<SlotGroup>().keyspace().has_fence();
    leader.turn().await.ok().is_none_or(has_fence)
}

/// A group sends one wave at a time, so all its fenced slots are of one.
fn fenced_wave(leader: &Leader, data: &Keyspace) -> Option<Wave> {
    let mut wave: Option<Wave> = None;
    for (slot, Tenure { phase, epoch }) in data.in_transit() {
        if let Phase::Fenced { to } = phase {
            let (from, to) = (leader.replica.group(), GroupId(to));
            wave.get_or_insert(Wave { from, to, slots: SlotSet::default(), epoch })
                .slots
                .insert(slot);
        }
    }
    wave
}

fn next_wave(leader: &Leader, data: &Keyspace, catalog: &Catalog) -> Option<Wave> {
    let from = leader.replica.group();
    let mut targets = catalog.groups.iter().filter(|(to, _)| **to != from);
    targets.find_map(|(&to, placement)| {
        let mut wave = Wave { from, to, slots: SlotSet::default(), epoch: 0 };
        let (wanted, mut bytes) = (placement.slot_set(), 0);
        for slot in wanted.iter().filter(|slot| data.owned().contains(*slot)).take(WAVE_SLOTS) {
            wave.slots.insert(slot);
            wave.epoch = wave.epoch.max(data.tenure(slot).epoch + 1);
            bytes += data.slot_bytes(slot);
            if bytes >= WAVE_BYTES {
                break;
            }
        }
        (wave.epoch > 0 && data.settled_version() <= catalog.slots_version).then_some(wave)
    })
}
