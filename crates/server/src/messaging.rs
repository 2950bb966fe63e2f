//! Joins the [`Switchboard`] to the node: its settings, its peers, and what its groups commit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use quorate_cluster::{Feed, Route};
use quorate_commands::{
    Command, Ending, Host, Messaging, Operating, Origin, Paused, Ran, Session, Switchboard,
    Unblocking,
};
use quorate_keyspace::{Message, Notice, Slot, SlotSet};
use quorate_resp::Request;
use quorate_storage::GroupId;
use tokio::time::{Instant, timeout};

use crate::Server;

/// Past this much unread mail on the node, the connections that are furthest behind are closed.
const MAX_MAIL_BYTES: usize = 512 << 20;
/// Caches hear of up to this many changed keys together.
const CHANGES_AT_ONCE: usize = 256;
/// Small steps of work that are done between two payments at the gate.
const UNPAID_WORK: usize = 1024;
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A `CLIENT PAUSE`.
#[derive(Clone, Copy)]
pub(crate) struct Pause {
    pub paused: Paused,
    pub until: Instant,
}

impl Messaging for Server {
    fn switchboard(&self) -> &Switchboard {
        &self.switchboard
    }

    fn refresh_interest(&self) {
        let _alone = self.interest_lock.lock();
        self.node.interest.set_events(self.switchboard.wanted_events());
        self.node.interest.set_tracking(self.switchboard.is_tracking());
        if let Some(unused) = self.switchboard.take_unused_keys() {
            self.discard(unused);
        }
    }

    fn serves(&self, slot: Slot) -> bool {
        matches!(self.node.route(slot), Route::Here(_))
    }

    fn pause(&self, paused: Paused, duration: Duration) {
        const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
        let now = Instant::now();
        let until = now + duration.min(CENTURY);
        self.pause.send_modify(|pause| {
            let old = pause.filter(|old| old.until > now).unwrap_or(Pause { paused, until });
            *pause = Some(Pause { paused: paused.max(old.paused), until: until.max(old.until) });
        });
    }

    fn unpause(&self) {
        self.pause.send_replace(None);
    }

    fn unblock(&self, id: u64, how: Unblocking) -> bool {
        let entry = self.clients.entries(Some(id)).pop();
        entry.and_then(|it| it.unblocker.lock().take()).is_some_and(|it| it.send(how).is_ok())
    }

    #[inline]
    fn is_observing(&self, session: &Session) -> bool {
        self.switchboard.is_observing(session)
    }

    fn observe(
        &self,
        session: &mut Session,
        command: &'static Command,
        request: Request,
        origin: Origin,
        elapsed: Duration,
    ) {
        self.switchboard.observe(session, Ran { command, request, origin, elapsed }, self.now());
    }
}

impl Server {
    pub(crate) fn start_messaging(self: &Arc<Self>) {
        self.apply_settings();
        tokio::spawn(self.clone().follow_settings());
        tokio::spawn(self.clone().post_relayed_messages());
    }

    pub(crate) fn apply_settings(&self) {
        self.switchboard.configure(&self.config());
        self.refresh_interest();
    }

    /// Applies settings as they change, and closes idle connections while `timeout` is set.
    async fn follow_settings(self: Arc<Self>) {
        let mut changes = self.node.registry_changes();
        loop {
            self.apply_settings();
            let Some(limit) = self.config().timeout else {
                _ = changes.changed().await;
                continue;
            };
            while timeout(IDLE_CHECK_INTERVAL, changes.changed()).await.is_err() {
                let idle =
                    self.clients.entries(None).into_iter().filter(|it| it.is_idle_for(limit));
                idle.for_each(|entry| entry.mailbox.end(Ending::Dismissed));
            }
        }
    }

    async fn post_relayed_messages(self: Arc<Self>) {
        let mut arrivals = self.node.relayed_messages().expect("a node has one server");
        let mut work = 0;
        while let Some(messages) = arrivals.recv().await {
            for message in messages {
                work += self.post(&message);
                self.pace(&mut work).await;
            }
        }
    }

    /// Hears what a group that this node leads has committed, in order.
    pub(crate) async fn deliver(&self, notices: Vec<Notice>, feed: &Feed) {
        let (mut changes, mut work) = (Vec::new(), 0);
        for notice in notices {
            match notice {
                Notice::Event(event) => {
                    for message in self.switchboard.announcements(&event) {
                        work += self.post(&message);
                        self.pace(&mut work).await;
                    }
                }
                Notice::Message(message) => work += self.publish(message),
                Notice::Changed { key, client } => changes.push((key, client)),
                Notice::Flushed => {
                    work += self.invalidate(&mut changes);
                    self.discard(self.switchboard.invalidate_all());
                }
                Notice::Departed(slots) => {
                    self.node.meters.slots_sent.fetch_add(slots.len() as u64, Relaxed);
                    self.stop_following(&slots).await;
                }
            }
            if changes.len() == CHANGES_AT_ONCE {
                work += self.invalidate(&mut changes);
            }
            self.pace(&mut work).await;
        }
        work += self.invalidate(&mut changes);
        feed.note_delivery();
        self.pace(&mut work).await;
    }

    /// Hears that a leadership here is over, after all its notices that are known to have committed.
    pub(crate) async fn note_leadership_end(&self, group: GroupId) {
        let Some(catalog) = self.node.catalog() else { return };
        let is_served = |it| self.node.replica(it).is_some_and(|it| it.serving().is_some());
        let mut owned = self.node.owned_slots(&catalog);
        owned.retain(|owner, _| *owner == group || !is_served(*owner));
        self.stop_following(&owned.values().flat_map(SlotSet::iter).collect()).await;
    }

    /// Nobody here will hear of later writes to `slots`, nor of their channels.
    async fn stop_following(&self, slots: &SlotSet) {
        if self.switchboard.is_tracking() {
            self.discard(self.switchboard.invalidate_all());
        }
        let mut work = 0;
        for slot in slots.iter() {
            while self.switchboard.release(slot) {
                work += 4;
                self.pace(&mut work).await;
            }
        }
    }

    /// Sends what a command has published, and gives the work done.
    pub(crate) fn publish(&self, message: Message) -> usize {
        let work = self.post(&message);
        if !message.is_sharded {
            self.node.relay(message);
        }
        work
    }

    /// Has a connection that has published pay for that, and wait for the other nodes.
    pub(crate) async fn pace_publisher(&self, session: &mut Session) {
        self.gate.pay(std::mem::take(&mut session.publishing_work), 0).await;
        self.node.wait_for_relay().await;
    }

    /// Shows monitors what a connection has run, once its replies may be sent.
    #[inline]
    pub(crate) fn show_commands(&self, session: &Session) {
        if self.switchboard.show_commands(session) {
            self.bound_mail();
        }
    }

    /// Ends a connection's subscriptions, tracking and monitoring.
    pub(crate) fn forget(&self, session: &mut Session) {
        self.switchboard.forget(session);
        self.refresh_interest();
    }

    /// Keeps the node's unread mail within its bound.
    fn bound_mail(&self) {
        if self.switchboard.mail_bytes() > MAX_MAIL_BYTES {
            self.clients.shed(|| self.switchboard.mail_bytes() <= MAX_MAIL_BYTES / 4 * 3);
        }
    }

    fn post(&self, message: &Message) -> usize {
        let work = self.switchboard.post(message);
        self.bound_mail();
        work
    }

    fn invalidate(&self, changes: &mut Vec<(Box<[u8]>, u64)>) -> usize {
        let work = self.switchboard.invalidate(changes);
        changes.clear();
        self.bound_mail();
        work
    }

    async fn pace(&self, work: &mut usize) {
        if *work >= UNPAID_WORK {
            self.gate.pay(std::mem::take(work), 0).await;
        }
    }

    /// Drops something large off the event loop.
    pub(crate) fn discard(&self, garbage: impl Send + 'static) {
        self.node.platform.workers.spawn(Box::new(move || drop(garbage)));
    }
}
