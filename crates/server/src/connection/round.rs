//! Runs a connection's requests, and holds their replies until they may be sent.
//!
//! A round runs as many commands as it can without waiting, across groups, and then waits once.
//! If a leadership ends meanwhile, each reply is judged alone: sent, replaced by `UNCERTAIN`, or
//! computed again, which may redirect.

use std::ops::Range;
use std::sync::Arc;

use quorate_cluster::Effect;
use quorate_commands::CommandError;
use quorate_replication::timing;
use tokio::time::Instant;

use super::blocked::Blocked;
use super::claim::{Claim, Ticket, Verdict};
use super::desk::Desk;
use super::pass::Pass;
use crate::Server;

/// A round ends once it holds this much output.
pub(super) const MAX_REPLY_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Round {
    held: Vec<Held>,
    pub claims: Vec<Claim>,
    /// Set if the round answered nothing, because its first request waits for data.
    pub blocked: Option<Box<Blocked>>,
    /// Set if it answered nothing, because its first request is for the partitions of a topic.
    pub has_met_topic: bool,
}

/// One request's reply.
struct Held {
    request: usize,
    reply: Range<usize>,
    /// With the index of its claim, until it is settled.
    ticket: Option<(usize, Ticket)>,
}

impl Round {
    /// Answers some of `requests`, at least one unless the first blocks, and gives the first that
    /// is left.
    pub async fn run(
        &mut self,
        server: &Arc<Server>,
        desk: &mut Desk,
        requests: Range<usize>,
        now: Instant,
    ) -> usize {
        let deadline = now + timing::HOLD;
        self.held.clear();
        let mut next = requests.start;
        let mut pass = Pass::new(server, desk, self, deadline, false);
        while next < requests.end && pass.may_go_on() && pass.execute(next..requests.end).await {
            next = requests.start + pass.round.held.len();
        }
        drop(pass);
        if !self.settle().await {
            Box::pin(self.repair(server, desk, deadline)).await;
        }
        self.claims.clear();
        desk.forget_requests(requests.start..next);
        next
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Holds a reply that rests on no data.
    pub fn hold(&mut self, request: usize, reply: Range<usize>) {
        self.held.push(Held { request, reply, ticket: None });
    }

    /// Holds a reply that the leader of `claim` computed.
    #[inline]
    pub fn hold_under(
        &mut self,
        claim: usize,
        request: usize,
        reply: Range<usize>,
        effect: Effect,
        may_write: bool,
    ) {
        let ticket = Some((claim, self.claims[claim].add(effect, may_write)));
        self.held.push(Held { request, reply, ticket });
    }

    async fn settle(&mut self) -> bool {
        match &mut self.claims[..] {
            [only] => only.settle().await,
            claims => futures::future::join_all(claims.iter_mut().map(Claim::settle))
                .await
                .iter()
                .all(|ok| *ok),
        }
    }

    /// Replaces the replies that may not be sent.
    async fn repair(&mut self, server: &Arc<Server>, desk: &mut Desk, deadline: Instant) {
        let mut void = self.judge(desk, 0..self.held.len());
        while !void.is_empty() {
            let (mut pass, mut done) = (Pass::new(server, desk, self, deadline, true), 0);
            for &index in &void {
                let request = pass.round.held[index].request;
                if !pass.execute(request..request + 1).await {
                    break;
                }
                pass.round.held.swap_remove(index);
                done += 1;
            }
            drop(pass);
            self.settle().await;
            let mut again = self.judge(desk, void.drain(..done));
            if Instant::now() >= deadline {
                again.drain(..).for_each(|index| self.refuse(desk, index, CommandError::TryAgain));
            }
            void.splice(..0, again);
        }

        let ranges: Vec<_> = self.held.iter().map(|held| held.reply.clone()).collect();
        let reorder = move |desk: &mut Desk| {
            let replies = desk.reply.bytes_mut();
            *replies = ranges.into_iter().map(|range| &replies[range]).collect::<Vec<_>>().concat();
        };
        desk.work(server, desk.reply.len() > 4 * MAX_REPLY_BYTES, reorder).await;
    }

    /// Closes the claims, and gives those of `indexes` that should run again.
    fn judge(
        &mut self,
        desk: &mut Desk,
        indexes: impl DoubleEndedIterator<Item = usize>,
    ) -> Vec<usize> {
        let mut void = Vec::new();
        let mut is_uncertain = vec![false; self.claims.len()];
        for index in indexes.rev() {
            let Some((claim, ticket)) = self.held[index].ticket.take() else { continue };
            match self.claims[claim].verdict(ticket) {
                Verdict::Send => {}
                Verdict::Uncertain => {
                    is_uncertain[claim] = true;
                    self.refuse(desk, index, CommandError::Uncertain);
                }
                // Run again, it might see a write that came after it.
                Verdict::Void if is_uncertain[claim] => {
                    self.refuse(desk, index, CommandError::TryAgain)
                }
                Verdict::Void => void.push(index),
            }
        }
        self.claims.clear();
        void.reverse();
        void
    }

    fn refuse(&mut self, desk: &mut Desk, index: usize, error: CommandError) {
        let start = desk.reply.len();
        desk.reply.error(error);
        self.held[index].reply = start..desk.reply.len();
    }
}
