//! Runs requests on whichever nodes lead their slots.
//!
//! A node is a client of its peers, and of itself, over pooled tunnels. The far end is an ordinary
//! connection that needs no password, so every kind of request works as it does for any client.
//!
//! - A request is sent again only if it was redirected, or cannot write. A write whose link breaks
//!   or whose node falls silent is answered `UNCERTAIN`.
//! - A link serves one caller at a time. Dropping the call closes it, which ends a blocked request.

mod errand;
mod link;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use quorate_commands::CommandError;
use quorate_keyspace::Slot;
use quorate_replication::{NodeId, timing};
use quorate_resp::Frame;
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::errand::Errand;
pub(crate) use self::link::Links;
use crate::{Server, connection};

/// The longest wait for news before a request that was not served is routed again.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// How often a caller that waits for a reply looks at who leads.
const LEADER_POLL: Duration = Duration::from_millis(100);
/// A node that has stopped leading answers what it holds within this time, if it can be heard.
const LAST_WORD: Duration = timing::HOLD.saturating_add(Duration::from_millis(200));

/// A reply in RESP2, which may be an error, or why there is none.
pub(crate) type Answer = Result<Bytes, CommandError>;

impl Server {
    /// Answers the requests that nodes pass on to this one.
    pub(crate) async fn serve_tunnels(self: Arc<Self>) {
        let mut tunnels = self.node.accept_tunnels();
        while let Some((socket, member)) = tunnels.recv().await {
            self.gate.pay_for_socket().await;
            tokio::spawn(connection::serve(self.clone(), socket, format!("node-{member}:0"), true));
        }
    }

    pub(crate) async fn forward_one(&self, errand: Errand) -> Answer {
        self.forward(&[errand]).await.remove(0)
    }

    /// Gives an answer for each errand. Those for one node are pipelined, and nodes work at once.
    ///
    /// One that is redirected runs after the others, so writes that must keep their order belong
    /// in one errand.
    pub(crate) async fn forward(&self, errands: &[Errand]) -> Vec<Answer> {
        let (mut answers, mut deadline) = (vec![None; errands.len()], None);
        loop {
            let (mut news, mut by_node) = (self.node.news(), BTreeMap::<_, Vec<_>>::new());
            for (index, errand) in errands.iter().enumerate() {
                if answers[index].is_none()
                    && let Some(node) = self.node.leader_of(errand.slot)
                {
                    by_node.entry(node).or_default().push((index, errand));
                }
            }
            let visits = by_node.iter().map(|(node, share)| self.visit(*node, share));
            for (index, answer) in join_all(visits).await.into_iter().flatten() {
                answers[index] = Some(answer);
            }
            if answers.iter().all(Option::is_some)
                || Instant::now() >= *deadline.get_or_insert(Instant::now() + timing::HOLD)
            {
                let unserved = Err(CommandError::ClusterDown);
                return answers.into_iter().map(|it| it.unwrap_or(unserved.clone())).collect();
            }
            _ = timeout(RETRY_INTERVAL, news.changed()).await;
        }
    }

    /// Sends a node its share of the errands. Those that get no answer may be sent again.
    async fn visit(&self, node: NodeId, share: &[(usize, &Errand)]) -> Vec<(usize, Answer)> {
        let Ok(mut link) = self.links.take(&self.node, node).await else { return Vec::new() };
        let errands: Vec<_> = share.iter().map(|&(_, errand)| errand).collect();
        let mut replies = Vec::with_capacity(errands.len());
        let is_whole = tokio::select! {
            biased;
            result = link.exchange(&errands, &mut replies) => result.is_ok(),
            () = self.until_deposed(node, &errands) => false,
        };
        if is_whole {
            self.links.keep(node, link)
        } else {
            self.links.forget(node)
        }

        let is_moved =
            |reply: &Bytes| Frame(reply).error().is_some_and(|it| it.starts_with(b"MOVED "));
        let mut replies = replies.into_iter();
        let answers = share.iter().filter_map(|&(index, errand)| match replies.next() {
            Some(reply) => (!is_moved(&reply)).then_some((index, Ok(reply))),
            None => errand.may_write.then_some((index, Err(CommandError::Uncertain))),
        });
        answers.collect()
    }

    /// Waits until no reply can be expected of `node`, since it leads none of the errands' slots.
    async fn until_deposed(&self, node: NodeId, errands: &[&Errand]) {
        let patience = if errands.iter().any(|it| it.may_write) { LAST_WORD } else { LEADER_POLL };
        let leads = |slot: Slot| self.node.leader_of(slot) == Some(node);
        let mut led_at = Instant::now();
        while led_at.elapsed() <= patience {
            sleep(LEADER_POLL).await;
            if errands.iter().any(|errand| leads(errand.slot)) {
                led_at = Instant::now();
            }
        }
    }
}
