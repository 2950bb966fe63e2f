//! A replica's timers: stops a leader that lost its term or its lease, and starts elections.

use std::time::Duration;

use openraft::{Instant, ServerState};
use tokio::time::timeout;

use super::Replica;
use super::leadership::Pause;
use crate::timing::{HEARTBEAT, LEASE};

/// Followers stand for election this far apart, in a fixed order, so that they rarely clash.
const STAGGER: Duration = Duration::from_millis(30);
const LAPSED_POLL: Duration = Duration::from_millis(5);
const CACHE_AGE: Duration = Duration::from_millis(100);

impl Replica {
    pub(super) async fn watch(self) {
        let mut votes = self.core.log.watch_vote();
        let mut cache_aged_at = tokio::time::Instant::now();
        loop {
            if let Err(error) = self.metrics(|metrics| metrics.running_state.clone()) {
                return self.core.fail(error);
            }
            if cache_aged_at.elapsed() >= CACHE_AGE {
                cache_aged_at = tokio::time::Instant::now();
                self.core.log.age();
            }
            let delay = self.check_leadership().min(self.check_leader().await);
            if timeout(delay, votes.changed()).await.is_ok() {
                self.check_leadership();
                self.core.announce();
            }
        }
    }

    /// Gives the time until the next check.
    fn check_leadership(&self) -> Duration {
        let Some(leadership) = self.core.leadership.borrow().clone() else { return HEARTBEAT };
        let is_deposed = self.core.log.vote().is_some_and(|vote| vote.leader_id != leadership.id());
        let has_lapsed = self.metrics(|metrics| {
            let is_alone = metrics.membership_config.voter_ids().eq([self.id()]);
            !is_alone && metrics.last_quorum_acked.is_none_or(|at| at.elapsed() >= LEASE)
        });
        let changed = is_deposed && leadership.set_pause(Pause::Deposed, true);
        if changed | leadership.set_pause(Pause::LeaseLapsed, has_lapsed) {
            self.core.announce();
        }
        if has_lapsed && !is_deposed { LAPSED_POLL } else { HEARTBEAT }
    }

    /// Stands for election as soon as a silent leader's lease is over. openraft's own timer waits
    /// for a random timeout on top, and remains the fallback. Gives the time until the next check.
    async fn check_leader(&self) -> Duration {
        let silence = self.metrics(|metrics| {
            let contact =
                metrics.last_leader_contact.filter(|_| metrics.state == ServerState::Follower)?;
            let leader = metrics.current_leader?;
            let mut followers = metrics.membership_config.voter_ids().filter(|id| *id != leader);
            let rank = followers.position(|id| id == self.id())? as u32;
            Some((contact.elapsed(), LEASE + STAGGER / 3 + STAGGER * rank))
        });
        match silence {
            Some((silence, limit)) if silence < limit => limit - silence,
            // Another follower may have heard from the leader up to one heartbeat later.
            Some((silence, limit)) if silence < limit + 2 * HEARTBEAT => {
                _ = self.raft.trigger().elect(true).await;
                HEARTBEAT
            }
            _ => HEARTBEAT,
        }
    }
}
