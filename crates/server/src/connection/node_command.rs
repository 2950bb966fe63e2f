//! Runs a command, such as `DBSIZE` or `FLUSHALL`, on every group that the node leads.

use std::sync::Arc;

use futures::future::join_all;
use quorate_cluster::run_on_groups;
use quorate_commands::{Command, CommandError, Cost, NodeHandler};
use quorate_replication::{Replica, Turn};
use tokio::time::{Instant, timeout_at};

use super::claim::{Claim, Verdict};
use super::desk::Desk;
use crate::Server;

pub(super) async fn run(
    server: &Arc<Server>,
    desk: &mut Desk,
    request: usize,
    command: &Command,
    handler: NodeHandler,
    deadline: Instant,
) -> Result<(), CommandError> {
    let start = desk.reply.len();
    loop {
        let (replicas, mut turns) = take_groups(server, deadline).await?;
        if command.is_write() && !replicas.iter().all(|replica| server.node.has_room(replica)) {
            return Err(CommandError::DiskFull);
        }
        let is_slow = matches!(command.cost_of(desk.input.get(request)), Cost::Unbounded);
        if is_slow {
            turns.iter_mut().for_each(Turn::seal);
        }
        let now = server.node.platform.world.now_ms();
        let job = move |desk: &mut Desk| {
            let (request, reply) = (desk.input.get(request), &mut desk.reply);
            (run_on_groups(&mut turns, now, |view| handler.run(view, request, reply)), turns)
        };
        let (effects, turns) = desk.work(server, is_slow, job).await;

        let judge = |((replica, turn), effect)| {
            let mut claim = Claim::new(replica, &turn);
            let ticket = claim.add(turn.open_batch(), effect, command.is_write());
            async move {
                claim.settle().await;
                claim.verdict(ticket)
            }
        };
        let verdicts: Vec<_> = replicas.into_iter().zip(turns).zip(effects).map(judge).collect();
        let verdicts = join_all(verdicts).await;
        if verdicts.iter().all(|verdict| *verdict == Verdict::Send) {
            return Ok(());
        }
        desk.reply.bytes_mut().truncate(start);
        // A write is not run again: it would answer OK and miss the group that has just left.
        if command.is_write() && verdicts.iter().any(|verdict| *verdict != Verdict::Void) {
            return Err(CommandError::Uncertain);
        }
        if command.is_write() || Instant::now() >= deadline {
            return Err(CommandError::TryAgain);
        }
    }
}

/// Takes the groups in the order of their ids, so that two such commands cannot deadlock.
async fn take_groups(
    server: &Server,
    deadline: Instant,
) -> Result<(Vec<&Replica>, Vec<Turn>), CommandError> {
    let mut news = server.node.news();
    loop {
        if let Some(replicas) = server.node.led_groups() {
            let mut turns = Vec::new();
            for replica in &replicas {
                turns.extend(replica.turn().await);
            }
            if turns.len() == replicas.len() {
                return Ok((replicas, turns));
            }
        }
        _ = timeout_at(deadline, news.changed()).await.or(Err(CommandError::ClusterDown))?;
    }
}
