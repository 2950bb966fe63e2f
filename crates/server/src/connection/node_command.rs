//! Runs a command, such as `DBSIZE` or `FLUSHALL`, on every group that the node leads.

use futures::FutureExt;
use futures::future::join_all;
use quorate_cluster::run_on_groups;
use quorate_commands::{Command, CommandError, Cost, NodeHandler};
use quorate_replication::{Replica, Turn};
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout_at};

use super::claim::{Claim, Verdict};
use super::desk::Desk;
use crate::Server;

/// A request for a command with a [`NodeHandler`].
#[derive(Clone, Copy)]
pub(super) struct NodeJob {
    pub command: &'static Command,
    pub handler: NodeHandler,
    pub request: usize,
}

impl NodeJob {
    /// Leaves no reply behind if it fails.
    pub async fn run(
        self,
        server: &Server,
        desk: &mut Desk,
        deadline: Instant,
    ) -> Result<(), CommandError> {
        let start = desk.reply.len();
        let mut news = server.node.news();
        loop {
            let verdicts = match server.node.led_groups() {
                Some(led)
                    if self.command.is_write()
                        && !led.iter().all(|it| server.node.has_room(it)) =>
                {
                    return Err(CommandError::DiskFull);
                }
                Some(led) if self.command.is_divisible && led.len() > 1 => {
                    self.run_on_each(server, desk, &led).await
                }
                Some(led) => self.run_on_all(server, desk, &led).await,
                None => None,
            };
            if verdicts.as_ref().is_some_and(|all| all.iter().all(|it| *it == Verdict::Send)) {
                return Ok(());
            }
            desk.reply.bytes_mut().truncate(start);
            match verdicts {
                None => {
                    _ = timeout_at(deadline, news.changed())
                        .await
                        .or(Err(CommandError::ClusterDown))?
                }
                Some(_) if !self.command.is_write() && Instant::now() < deadline => {}
                // A write is not run again: it would answer OK and miss the group that has just left.
                Some(verdicts)
                    if self.command.is_write()
                        && verdicts.iter().any(|it| *it != Verdict::Void) =>
                {
                    return Err(CommandError::Uncertain);
                }
                Some(_) => return Err(CommandError::TryAgain),
            }
        }
    }

    async fn run_on_each(
        self,
        server: &Server,
        desk: &mut Desk,
        replicas: &[&Replica],
    ) -> Option<Vec<Verdict>> {
        let first = desk.reply.len();
        let mut verdicts = self.run_on_all(server, desk, &replicas[..1]).await?;
        for replica in &replicas[1..] {
            let second = desk.reply.len();
            verdicts.extend(self.run_on_all(server, desk, &[replica]).await?);
            if !desk.work(server, true, move |desk| desk.reply.join_arrays(first, second)).await {
                break;
            }
        }
        Some(verdicts)
    }

    /// Gives a verdict for each group, or `None`, having done nothing, if one no longer serves.
    async fn run_on_all(
        self,
        server: &Server,
        desk: &mut Desk,
        replicas: &[&Replica],
    ) -> Option<Vec<Verdict>> {
        let mut turns = take_all(replicas).await?;
        let is_slow = self.command.cost == Cost::Unbounded;
        if is_slow {
            turns.iter_mut().for_each(Turn::seal);
        }
        let now = server.node.platform.world.now_ms();
        let job = move |desk: &mut Desk| {
            let (request, reply) = (desk.input.get(self.request), &mut desk.reply);
            (run_on_groups(&mut turns, now, |view| self.handler.run(view, request, reply)), turns)
        };
        let (effects, turns) = desk.work(server, is_slow, job).await;

        let judge = |((replica, turn), effect): ((&&Replica, Turn), _)| {
            let mut claim = Claim::new(replica, &turn);
            let ticket = claim.add(turn.open_batch(), effect, self.command.is_write());
            async move {
                claim.settle().await;
                claim.verdict(ticket)
            }
        };
        let verdicts: Vec<_> = replicas.iter().zip(turns).zip(effects).map(judge).collect();
        Some(join_all(verdicts).await)
    }
}

/// Never waits for one group while holding another, which would spread a slow command's stall.
async fn take_all(replicas: &[&Replica]) -> Option<Vec<Turn>> {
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
