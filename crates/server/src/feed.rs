//! Brings each led group's notices to the node's listeners, once they have committed.

use std::pin::pin;
use std::sync::Arc;

use quorate_cluster::{CATALOG, SlotGroup};
use quorate_replication::{Leadership, Replica, timing};
use tokio::time::timeout;

use crate::Server;

impl Server {
    pub(crate) async fn follow_feeds(self: Arc<Self>) {
        let follow = |replica: Replica| {
            if replica.group() != CATALOG {
                tokio::spawn(self.clone().follow_feed(replica));
            }
        };
        self.node.for_each_replica(follow).await;
    }

    async fn follow_feed(self: Arc<Self>, replica: Replica) {
        let (group, mut news) = (replica.group(), self.node.news());
        while !replica.is_stopped() {
            let Some(mut turn) = replica.turn().await else {
                _ = news.changed().await;
                continue;
            };
            let (leadership, feed) =
                (turn.leadership().clone(), turn.machine::<SlotGroup>().feed());
            drop(turn);
            let mut lapse = pin!(self.until_lapsed(&leadership));
            loop {
                let next = async {
                    feed.wait().await;
                    feed.next(&leadership).await
                };
                let notices = tokio::select! {
                    biased;
                    () = &mut lapse => break,
                    notices = next => notices,
                };
                match notices {
                    Some(notices) => self.deliver(notices, &feed).await,
                    None if leadership.is_deposed() => break,
                    None => {}
                }
            }
            while let Some(notices) = feed.next(&leadership).await {
                self.deliver(notices, &feed).await;
            }
            self.note_leadership_end(group).await;
        }
    }

    /// Waits until it is deposed, or has not served for as long as a request is held.
    async fn until_lapsed(&self, leadership: &Leadership) {
        let mut news = self.node.news();
        while !leadership.is_deposed() {
            if leadership.is_serving() {
                _ = news.changed().await;
                continue;
            }
            let resolved = async {
                while !leadership.is_serving() && !leadership.is_deposed() {
                    _ = news.changed().await;
                }
            };
            if timeout(timing::HOLD, resolved).await.is_err() {
                return;
            }
        }
    }
}
