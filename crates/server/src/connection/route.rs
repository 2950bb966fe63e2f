//! Finds and takes the group that serves a slot, holding the request while no leader is known.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::poll;
use quorate_cluster::{Route, SlotGroup};
use quorate_commands::CommandError;
use quorate_keyspace::Slot;
use quorate_replication::{Outcome, Replica, Turn};
use tokio::time::{Instant, timeout, timeout_at};

use super::claim::Claim;
use super::pass::{Pass, Stop};
use super::seat::Seat;
use crate::Server;
use crate::host::split_address;

/// How often a request that waits for a group asks whether a script has kept it too long.
const BUSY_POLL: Duration = Duration::from_millis(50);

/// The group of `slot`, if it serves here. Fails if it serves elsewhere.
fn route(server: &Server, slot: Slot) -> Result<Option<Replica>, CommandError> {
    match server.node.route(slot) {
        Route::Here(replica) => Ok(Some(replica)),
        Route::Unknown => Ok(None),
        Route::Elsewhere(address) => {
            let (host, port) = split_address(&address);
            Err(CommandError::Moved { slot, host, port })
        }
    }
}

/// Fails if `slot` is served elsewhere.
pub(super) fn check_route(server: &Server, slot: Slot) -> Result<(), CommandError> {
    route(server, slot).map(drop)
}

/// Waits for `turn`, unless a script that has run for too long is in the way.
#[inline]
pub(super) async fn wait_for_turn<T>(
    server: &Server,
    turn: impl Future<Output = T>,
) -> Result<T, CommandError> {
    let mut turn = pin!(turn);
    if let Poll::Ready(turn) = poll!(&mut turn) {
        return Ok(turn);
    }
    loop {
        if let Ok(turn) = timeout(BUSY_POLL, &mut turn).await {
            return Ok(turn);
        }
        server.busy_error().map_or(Ok(()), Err)?;
    }
}

impl<'a> Pass<'a> {
    /// Takes the group that serves `slot` here, unless the pass has it already.
    #[inline]
    pub async fn take_seat(&mut self, slot: Slot, may_write: bool) -> Result<Seat, Stop> {
        if let Some(mut seat) = self.seat.take()
            && seat.suits(slot, may_write)
        {
            return Ok(seat);
        }
        loop {
            let (replica, mut turn) = self.take_turn(slot).await?;
            let claims = &mut self.round.claims;
            let known = claims.iter().position(|claim| claim.replica.group() == replica.group());
            if known.is_some_and(|it| !Arc::ptr_eq(&claims[it].leadership, turn.leadership())) {
                return Err(Stop::Barrier);
            }
            if may_write && let Some(batch) = turn.leadership().backlog() {
                if !claims.is_empty() {
                    return Err(Stop::Barrier);
                }
                let leadership = turn.leadership().clone();
                drop(turn);
                if leadership.settle(batch).await.outcome(batch) == Outcome::Unknown {
                    return Err(CommandError::TryAgain.into());
                }
                continue;
            }
            let claim = known.unwrap_or_else(|| {
                claims.push(Claim::new(&replica, &mut turn));
                claims.len() - 1
            });
            let room = may_write.then(|| self.server.make_room(&replica, &mut turn));
            let caller = self.desk.caller(self.server);
            return Ok(Seat { turn, claim, caller, room, taken_at: Instant::now() });
        }
    }

    /// Waits until `slot` is served here, for a command that needs none of its data.
    pub async fn reach(&mut self, slot: Slot) -> Result<(), Stop> {
        let mut news = self.server.node.news();
        while route(self.server, slot)?.is_none() {
            _ = timeout_at(self.deadline, news.changed())
                .await
                .or(Err(CommandError::ClusterDown))?;
        }
        Ok(())
    }

    #[inline]
    async fn take_turn(&mut self, slot: Slot) -> Result<(Replica, Turn), Stop> {
        let server: &'a Server = self.server;
        let mut news = None;
        loop {
            if let Some(replica) = route(server, slot)?
                && let Some(mut turn) = wait_for_turn(server, replica.turn()).await?
                && turn.machine::<SlotGroup>().keyspace().owned().contains(slot)
            {
                return Ok((replica, turn));
            }
            if !self.round.claims.is_empty() {
                return Err(Stop::Barrier);
            }
            match &mut news {
                // Looks once more, now that no news can be missed.
                None => news = Some(server.node.news()),
                Some(news) => {
                    _ = timeout_at(self.deadline, news.changed())
                        .await
                        .or(Err(CommandError::ClusterDown))?
                }
            }
        }
    }
}
