//! Runs work, such as `DBSIZE` or a script without keys, on every group that the node leads.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use quorate_cluster::SlotGroup;
use quorate_commands::{CommandError, Room};
use quorate_replication::{Replica, Turn};
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout_at};

use super::claim::{Claim, Verdict};
use super::desk::Desk;
use super::route::{check_route, wait_for_turn};
use super::work::{Running, Work};
use crate::Server;

/// What became of one try.
#[derive(Default)]
struct Attempt {
    verdicts: Vec<Verdict>,
    has_written: bool,
}

impl Work {
    /// Leaves no reply behind if it fails.
    pub async fn run_on_node(
        &self,
        server: &Arc<Server>,
        desk: &mut Desk,
        deadline: Instant,
    ) -> Result<(), CommandError> {
        let start = desk.reply.len();
        let mut news = server.node.news();
        loop {
            self.slot.map_or(Ok(()), |slot| check_route(server, slot))?;
            let attempt = match server.node.led_groups() {
                Some(led) if self.command.is_divisible && led.len() > 1 => {
                    self.run_on_each(server, desk, &led).await
                }
                Some(led) => self.run_on_all(server, desk, &led).await,
                None => Ok(None),
            };
            if let Ok(Some(Attempt { verdicts, .. })) = &attempt
                && verdicts.iter().all(|verdict| *verdict == Verdict::Send)
            {
                return Ok(());
            }
            desk.reply.bytes_mut().truncate(start);
            match attempt? {
                None => {
                    _ = timeout_at(deadline, news.changed())
                        .await
                        .or(Err(CommandError::ClusterDown))?
                }
                Some(Attempt { has_written: false, .. }) if Instant::now() < deadline => {}
                // A write is not run again: it would answer OK and miss the group that has just left.
                Some(Attempt { has_written: true, verdicts })
                    if verdicts.iter().any(|verdict| *verdict != Verdict::Void) =>
                {
                    return Err(CommandError::Uncertain);
                }
                Some(_) => return Err(CommandError::TryAgain),
            }
        }
    }

    async fn run_on_each(
        &self,
        server: &Arc<Server>,
        desk: &mut Desk,
        replicas: &[Replica],
    ) -> Result<Option<Attempt>, CommandError> {
        let (first, mut whole) = (desk.reply.len(), Attempt::default());
        for replica in replicas {
            let second = desk.reply.len();
            let Some(part) = self.run_on_all(server, desk, std::slice::from_ref(replica)).await?
            else {
                return Ok(None);
            };
            whole.verdicts.extend(part.verdicts);
            let join = move |desk: &mut Desk| desk.reply.join_arrays(first, second);
            if second > first && !desk.work(server, true, join).await {
                break;
            }
        }
        Ok(Some(whole))
    }

    /// Gives `None`, having done nothing, if a group no longer serves here, or is giving up slots.
    async fn run_on_all(
        &self,
        server: &Arc<Server>,
        desk: &mut Desk,
        replicas: &[Replica],
    ) -> Result<Option<Attempt>, CommandError> {
        let Some(mut turns) = wait_for_turn(server, take_all(replicas)).await? else {
            return Ok(None);
        };
        let mut is_here = self.slot.is_none();
        for data in turns.iter_mut().map(|turn| turn.machine::<SlotGroup>().keyspace()) {
            if data.has_fence() {
                return Ok(None);
            }
            is_here |= self.slot.is_some_and(|slot| data.owned().contains(slot));
        }
        if !is_here {
            return Ok(None);
        }
        let mut room = Room::AMPLE;
        for (replica, turn) in replicas.iter().zip(&mut turns).filter(|_| self.may_write()) {
            room = room.and(server.make_room(replica, turn));
        }
        self.fits(room)?;

        let owned = replicas.to_vec();
        let mut running = Running::begin(self.clone(), server, desk, owned, turns, room);
        let is_done = running.advance(desk, true);
        let ended = desk.work(server, !is_done, move |desk| running.complete(desk)).await;

        let may_write = self.may_write();
        let has_written = may_write && ended.iter().any(|(_, effect)| effect.changed_data);
        let judge = |(replica, (mut turn, effect)): (&Replica, (Turn, _))| {
            Claim::new(replica, &mut turn).judge_alone(effect, may_write)
        };
        let verdicts: Vec<_> = replicas.iter().zip(ended).map(judge).collect();
        Ok(Some(Attempt { verdicts: join_all(verdicts).await, has_written }))
    }
}

/// Never waits for one group while holding another, which would spread a slow command's stall.
async fn take_all(replicas: &[Replica]) -> Option<Vec<Turn>> {
    let mut awaited: Option<(usize, Turn)> = None;
    'attempts: loop {
        let mut turns = Vec::new();
        for (index, replica) in replicas.iter().enumerate() {
            let held = awaited.take_if(|(at, _)| *at == index).map(|(_, turn)| Some(turn));
            let Some(turn) = held.or_else(|| unconstrained(replica.turn()).now_or_never()) else {
                drop((turns, awaited));
                awaited = Some((index, replica.turn().await?));
                continue 'attempts;
            };
            turns.push(turn?);
        }
        return Some(turns);
    }
}
