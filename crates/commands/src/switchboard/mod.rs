//! What the connections of one node hear of each other: messages, keyspace notifications,
//! invalidations and the feed of `MONITOR`.
//!
//! All of it is posted to [`Mailbox`]es, which the connections empty at their own pace, so nothing
//! here waits for a socket. Tables are ordered maps, which never rehash and which keep simulated
//! runs repeatable. Workers share the locks with the event loop, and so hold them for one step.

mod channels;
mod mailbox;
mod monitor;
mod notifications;
mod slow_log;
mod tracking;
mod words;

use std::time::Duration;

use parking_lot::Mutex;
use quorate_keyspace::{Event, EventClasses, Message, Slot};
use quorate_resp::{Reply, Request};

use self::channels::Channels;
pub(crate) use self::channels::Topic;
use self::mailbox::Postage;
pub use self::mailbox::{Ending, MAX_UNREAD_BYTES, Mailbox};
use self::monitor::Monitors;
pub use self::notifications::Notifications;
use self::slow_log::SlowLog;
use self::tracking::Caches;
pub(crate) use self::tracking::{Tracking, TrackingMode};
use crate::{Command, Config, Origin, Session};

pub struct Switchboard {
    pub(crate) channels: Channels,
    pub(crate) caches: Caches,
    pub(crate) monitors: Monitors,
    pub(crate) slow_log: SlowLog,
    notifications: Mutex<Notifications>,
    postage: Postage,
}

impl Default for Switchboard {
    fn default() -> Self {
        let postage = Postage::default();
        Self {
            channels: Channels::new(postage.clone()),
            caches: Caches::new(postage.clone()),
            monitors: Monitors::new(postage.clone()),
            slow_log: SlowLog::default(),
            notifications: Default::default(),
            postage,
        }
    }
}

impl Switchboard {
    pub fn configure(&self, config: &Config) {
        *self.notifications.lock() = config.notifications;
        self.caches.set_max_keys(config.tracking_table_max_keys);
        self.slow_log.configure(config);
    }

    /// The events that someone here may hear of.
    pub fn wanted_events(&self) -> EventClasses {
        match self.channels.has_listeners() {
            true => self.notifications.lock().classes(),
            false => EventClasses::default(),
        }
    }

    /// Whether any connection has `CLIENT TRACKING` on.
    pub fn is_tracking(&self) -> bool {
        self.caches.tracker_count() > 0
    }

    /// Posts a message to this node's subscribers. Gives the work done, in small steps.
    pub fn post(&self, message: &Message) -> usize {
        self.channels.post(message)
    }

    /// The messages that tell of an event.
    pub fn announcements<'a>(&self, event: &'a Event) -> impl Iterator<Item = Message> + use<'a> {
        self.notifications.lock().messages(event)
    }

    /// Tells caches of keys that have changed, each with the id of the connection that did it.
    /// Gives the work done, in small steps.
    pub fn invalidate(&self, changes: &[(Box<[u8]>, u64)]) -> usize {
        self.caches.invalidate(changes)
    }

    /// Tells every cache to empty itself. What it gives may be slow to drop.
    pub fn invalidate_all(&self) -> impl Send + use<> {
        self.caches.invalidate_all()
    }

    /// Keeps back the invalidations that a connection redirects, while it holds replies.
    #[inline]
    pub fn hold_invalidations(&self, session: &Session) {
        if session.tracking.as_ref().is_some_and(|tracking| tracking.redirect.is_some()) {
            self.caches.hold(session.id);
        }
    }

    #[inline]
    pub fn release_invalidations(&self, session: &Session) {
        if session.tracking.is_some() {
            self.caches.release(session.id);
        }
    }

    /// Forgets the tracked keys if nobody tracks any more. What it gives may be slow to drop.
    pub fn take_unused_keys(&self) -> Option<impl Send + use<>> {
        self.caches.take_unused_keys()
    }

    /// Ends some of the subscriptions to sharded channels of `slot`, and tells their subscribers.
    /// Gives whether there were any.
    pub fn release(&self, slot: Slot) -> bool {
        self.channels.release(slot)
    }

    #[inline]
    pub fn is_observing(&self, session: &Session) -> bool {
        session.tracking.is_some() || self.monitors.is_active() || self.slow_log.times_everything()
    }

    /// See [`Messaging::observe`](crate::Messaging::observe). `now` is the time since the epoch.
    pub fn observe(&self, session: &Session, ran: Ran, now: Duration) {
        if session.tracks(ran.command) {
            ran.command.keys(ran.request).for_each(|key| self.caches.remember(session.id, key));
        }
        self.monitors.note(session, ran, now);
        self.slow_log.note(session, ran, now);
    }

    /// Shows monitors the commands of a session whose replies may now be sent. Gives whether there
    /// were any.
    #[inline]
    pub fn show_commands(&self, session: &Session) -> bool {
        self.monitors.show(session)
    }

    /// Ends a connection's subscriptions, tracking and monitoring, without a word to it.
    pub fn forget(&self, session: &mut Session) {
        for topic in Topic::ALL {
            while self.channels.leave_first(session, topic).is_some() {}
        }
        if session.tracking.take().is_some() {
            self.caches.stop(session.id);
        }
        if std::mem::take(&mut session.is_monitor) {
            self.monitors.remove(session.id);
        }
        session.caching = None;
    }

    /// The memory held by what connections have not read yet.
    pub fn mail_bytes(&self) -> usize {
        self.postage.total_bytes()
    }

    /// Fields of `INFO clients`.
    pub(crate) fn client_figures(&self) -> [(&'static str, usize); 2] {
        [
            ("tracking_clients", self.caches.tracker_count()),
            ("pubsub_clients", self.channels.subscriber_count()),
        ]
    }

    /// Fields of `INFO stats`.
    pub(crate) fn figures(&self) -> [(&'static str, usize); 6] {
        let caches = self.caches.figures();
        [
            ("pubsub_channels", self.channels.count(Topic::Channel)),
            ("pubsub_patterns", self.channels.count(Topic::Pattern)),
            ("pubsubshard_channels", self.channels.count(Topic::Shard)),
            ("tracking_total_keys", caches.keys),
            ("tracking_total_items", caches.items),
            ("tracking_total_prefixes", caches.prefixes),
        ]
    }

    /// Writes a reply that follows all the mail so far, and that `CLIENT REPLY OFF` does not hide.
    pub(crate) fn answer(
        &self,
        session: &mut Session,
        reply: &mut Reply,
        write: impl FnOnce(&mut Reply),
    ) {
        if session.is_in_transaction() || !(session.mailbox.has_mail() || session.is_muted) {
            return write(reply);
        }
        session.mailbox.post(&self.postage.letter(reply.protocol(), write));
        session.ends_round = true;
    }
}

/// A command that has just run.
#[derive(Clone, Copy)]
pub struct Ran<'a> {
    pub command: &'static Command,
    pub request: Request<'a>,
    pub origin: Origin,
    pub elapsed: Duration,
}
