//! A leader's part in taking slots in.
//!
//! An import belongs to the leadership that began it, which alone knows how far it has come.

use std::time::Duration;

use bytes::Bytes;
use quorate_keyspace::{Journal, Keyspace, Phase, SlotSet, Tenure};
use quorate_replication::{BatchNumber, Outcome};
use tokio::time::Instant;

use super::{Answer, Failure, Leader, Step, Wave};
use crate::owners::Claims;
use crate::{Node, SlotGroup};

/// An import whose source is silent for this long is given up.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// A wave on its way in.
pub(crate) struct Import {
    wave: Wave,
    /// How many `Records` have come.
    received: u64,
    /// The start of a record that is longer than a step.
    unfinished: Vec<Bytes>,
    /// The batch of the last step.
    batch: BatchNumber,
    active_at: Instant,
}

impl Import {
    fn is_of(&self, wave: &Wave) -> bool {
        self.wave.epoch == wave.epoch && self.wave.slots == wave.slots
    }
}

impl Node {
    pub(crate) async fn take_step(&self, wave: &Wave, step: Step) -> Answer {
        let answer = async {
            let replica = self.replica(wave.to).ok_or("the group is not on this node")?;
            let leader = Leader::of(&replica)?;
            match step {
                Step::Conclude { records } => self.decide(&leader, wave, records).await,
                _ if !self.has_room(&replica) => Err("its disk is nearly full".into()),
                Step::Begin { version } => self.begin_import(&leader, wave, version).await,
                Step::Records { number, bytes, is_whole } => {
                    self.import(&leader, wave, number, bytes, is_whole).await
                }
            }
        };
        answer.await.unwrap_or_else(Answer::Refused)
    }

    async fn begin_import(
        &self,
        leader: &Leader<'_>,
        wave: &Wave,
        version: u64,
    ) -> Result<Answer, Failure> {
        if !self.catalog.get().is_some_and(|catalog| catalog.wants(wave.to, &wave.slots)) {
            return Err("its catalog does not give it those slots".into());
        }
        let mut turn = leader.turn().await?;
        let data = turn.machine::<SlotGroup>().keyspace();
        let is_free = |Tenure { phase, epoch }| {
            epoch < wave.epoch && matches!(phase, Phase::Absent | Phase::Importing)
        };
        if version < data.settled_version() || !wave.slots.iter().all(|it| is_free(data.tenure(it)))
        {
            return Err("it knows of a later move".into());
        }
        let importing = Tenure { phase: Phase::Importing, epoch: wave.epoch };
        SlotGroup::rearrange(&mut turn, |data, journal| {
            data.set_tenure(&wave.slots, importing, journal)
        });
        let import = Import {
            wave: wave.clone(),
            received: 0,
            unfinished: Vec::new(),
            batch: turn.latest_batch(),
            active_at: Instant::now(),
        };
        turn.machine::<SlotGroup>().imports.insert(wave.from, import);
        Ok(Answer::Taken)
    }

    /// It answers once the step before has committed, so clients' writes wait behind two at most.
    async fn import(
        &self,
        leader: &Leader<'_>,
        wave: &Wave,
        number: u64,
        bytes: Bytes,
        is_whole: bool,
    ) -> Result<Answer, Failure> {
        let mut turn = leader.turn().await?;
        let open_batch = turn.open_batch();
        let import = turn.machine::<SlotGroup>().imports.get_mut(&wave.from);
        let import = import.filter(|it| it.is_of(wave) && it.received == number);
        let import = import.ok_or("it has lost the thread of this wave")?;
        (import.received, import.active_at) = (number + 1, Instant::now());
        import.unfinished.push(bytes);
        if !is_whole {
            return Ok(Answer::Taken);
        }
        let earlier_batch = std::mem::replace(&mut import.batch, open_batch);
        let (pieces, wave) = (std::mem::take(&mut import.unfinished), wave.clone());
        let apply = move || {
            let applied = SlotGroup::rearrange(&mut turn, |data, journal| {
                let applied = data.import(&pieces.concat(), wave.epoch, journal);
                applied.inspect_err(|_| abandon(&wave, data, journal))
            });
            applied.map_err(|error| format!("it cannot apply a record: {error}"))
        };
        self.platform.workers.run(apply).await?;
        match leader.leadership.settle(earlier_batch).await.outcome(earlier_batch) {
            Outcome::Committed => Ok(Answer::Taken),
            _ => Err("the group does not commit".into()),
        }
    }

    /// Once made, the decision stands, so a leader that has been deposed answers rightly too.
    async fn decide(
        &self,
        leader: &Leader<'_>,
        wave: &Wave,
        records: Option<u64>,
    ) -> Result<Answer, Failure> {
        let mut turn = leader.turn().await?;
        let imports = &mut turn.machine::<SlotGroup>().imports;
        let import = imports.extract_if(wave.from..=wave.from, |_, it| it.is_of(wave)).next();
        let is_complete =
            import.is_some_and(|(_, it)| Some(it.received) == records && it.unfinished.is_empty());
        let (has_arrived, claims) = SlotGroup::rearrange(&mut turn, |data, journal| {
            let importing = Tenure { phase: Phase::Importing, epoch: wave.epoch };
            if is_complete && wave.slots.iter().all(|slot| data.tenure(slot) == importing) {
                data.set_tenure(
                    &wave.slots,
                    Tenure { phase: Phase::Owned, epoch: wave.epoch + 1 },
                    journal,
                );
            }
            abandon(wave, data, journal);
            // While the source is fenced, only a later owner can have raised the epoch.
            let has_arrived = wave.slots.iter().any(|slot| data.tenure(slot).epoch > wave.epoch);
            (has_arrived, Claims::of(wave.to, data))
        });
        leader.commit(turn).await?;
        self.hear_claims(&claims);
        Ok(if has_arrived { Answer::Arrived } else { Answer::Abandoned })
    }

    /// Gives up the importing slots that no source is sending.
    pub(super) async fn give_up_idle_imports(&self, leader: &Leader<'_>) -> Result<(), Failure> {
        let mut turn = leader.turn().await?;
        let imports = &mut turn.machine::<SlotGroup>().imports;
        imports.retain(|_, import| import.active_at.elapsed() < IDLE_TIMEOUT);
        let active: Vec<_> = imports.values().map(|import| import.wave.clone()).collect();
        SlotGroup::rearrange(&mut turn, |data, journal| {
            let is_active =
                |slot, epoch| active.iter().any(|it| it.epoch == epoch && it.slots.contains(slot));
            let idle = data.in_transit().filter(|&(slot, Tenure { phase, epoch })| {
                phase == Phase::Importing && !is_active(slot, epoch)
            });
            for (slot, Tenure { epoch, .. }) in idle.collect::<Vec<_>>() {
                let slots = SlotSet::from_iter([slot]);
                data.set_tenure(&slots, Tenure { phase: Phase::Absent, epoch }, journal);
            }
        });
        Ok(())
    }
}

/// Makes sure that the slots which have not arrived through `wave` never do.
fn abandon(wave: &Wave, data: &mut Keyspace, journal: &mut Journal) {
    let is_open = |Tenure { phase, epoch }| match phase {
        Phase::Absent => epoch < wave.epoch,
        Phase::Importing => epoch <= wave.epoch,
        Phase::Owned | Phase::Fenced { .. } => false,
    };
    let slots: SlotSet = wave.slots.iter().filter(|slot| is_open(data.tenure(*slot))).collect();
    data.set_tenure(&slots, Tenure { phase: Phase::Absent, epoch: wave.epoch }, journal);
}
