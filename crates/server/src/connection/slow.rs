//! Runs a command on a slot that is not quick: it has much to do, or reads blocks from the disk.
//!
//! Blocks are loaded with the group given up, and stay pinned while the command starts again.

use quorate_cluster::Effect;
use quorate_commands::{Budget, CommandError, Deferral};
use quorate_keyspace::Pinned;
use quorate_storage::HUGE_BYTES;

use super::desk::Desk;
use super::pass::{Pass, Stop};
use super::seat::{Job, Seat};
use crate::Server;

/// Past either limit a command reads the rest while it holds its group, and so is sure to end.
const MAX_PINNED_BYTES: usize = 64 << 20;
const MAX_LOADS: usize = 256;

impl Pass<'_> {
    /// Gives what a quick run would have, in which only a wait for data is left of `deferral`.
    pub async fn run_slowly(
        &mut self,
        job: Job,
        mut seat: Seat,
        mut deferral: Deferral,
    ) -> Result<((Effect, Option<Deferral>), Seat), Stop> {
        let (mut pinned, mut loads, mut budget) = (Pinned::default(), 0, Budget::QUICK);
        let ran = loop {
            match deferral {
                Deferral::Cold(cold)
                    if loads < MAX_LOADS && pinned.len_bytes() < MAX_PINNED_BYTES =>
                {
                    drop(seat);
                    if self.round.is_empty() {
                        self.round.claims.clear();
                    }
                    let loaded = self.server.node.pin(cold, pinned).await;
                    (pinned, loads) = (loaded.or(Err(CommandError::TryAgain))?, loads + 1);
                    seat = self.take_seat_for(job).await?;
                }
                Deferral::TooSlow if budget == Budget::QUICK => budget = Budget::IN_MEMORY,
                _ => budget = Budget::UNLIMITED,
            }
            let run = move |seat: &mut Seat, server: &Server, desk: &mut Desk| {
                seat.run_observed(job, budget, server, desk)
            };
            let ran;
            (ran, seat) = match budget {
                Budget::QUICK => (run(&mut seat, self.server, self.desk), seat),
                _ => self.on_worker(seat, run).await,
            };
            match ran {
                (_, Some(again @ (Deferral::TooSlow | Deferral::Cold(_)))) => deferral = again,
                ran => break ran,
            }
        };
        if pinned.len_bytes() > HUGE_BYTES {
            self.server.node.platform.workers.spawn(Box::new(move || drop(pinned)));
        }
        Ok((ran, seat))
    }
}
