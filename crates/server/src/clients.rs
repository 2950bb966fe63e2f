//! The open connections, and the limits on how many there are and how much memory they hold.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use quorate_commands::{Activity, Client, Ending, Mailbox, Session, Unblocking};
use tokio::sync::oneshot;
use tokio::time::Instant;

/// A connection that holds no more than this is never paused or closed for memory.
pub(crate) const SMALL_BYTES: usize = 64 << 10;
/// Past this much unsent output on the node, connections that do not read are paused.
const PAUSE_OUTPUT_BYTES: usize = 256 << 20;
/// Past this much in all buffers on the node, a connection that grows its own is closed.
const MAX_BUFFER_BYTES: usize = 3 << 30;

pub(crate) struct Clients {
    pub max: usize,
    open: Mutex<BTreeMap<u64, Arc<Entry>>>,
    pub received: AtomicU64,
    pub rejected: AtomicU64,
    pub blocked: AtomicU64,
    closed_traffic_bytes: Mutex<[u64; 2]>,
    buffer_bytes: AtomicUsize,
    output_bytes: AtomicUsize,
}

pub(crate) struct Entry {
    /// A copy, as of the end of the connection's last round.
    pub session: Mutex<Session>,
    pub mailbox: Arc<Mailbox>,
    pub activity: Mutex<Activity>,
    /// Set while a command is blocked.
    pub unblocker: Mutex<Option<oneshot::Sender<Unblocking>>>,
    is_awaiting_input: AtomicBool,
    opened_at: Instant,
    /// Since `opened_at`.
    active_at_ms: AtomicU64,
    buffer_bytes: AtomicUsize,
    output_bytes: AtomicUsize,
}

impl Clients {
    pub fn new(max: usize) -> Self {
        let (open, received, rejected, blocked, buffer_bytes, output_bytes) = Default::default();
        let closed_traffic_bytes = Mutex::default();
        Self {
            max,
            open,
            closed_traffic_bytes,
            received,
            rejected,
            blocked,
            buffer_bytes,
            output_bytes,
        }
    }

    /// Gives `None` if there are too many.
    pub fn add(&self, address: String, authenticated: bool) -> Option<Arc<Entry>> {
        let mut open = self.open.lock();
        if open.len() >= self.max {
            self.rejected.fetch_add(1, Relaxed);
            return None;
        }
        let id = self.received.fetch_add(1, Relaxed) + 1;
        let (activity, active_at_ms, buffer_bytes, output_bytes) = Default::default();
        let session = Session::new(id, authenticated).at(&address);
        let entry = Arc::new(Entry {
            mailbox: session.mailbox.clone(),
            session: Mutex::new(session),
            activity,
            unblocker: Mutex::default(),
            is_awaiting_input: AtomicBool::new(false),
            opened_at: Instant::now(),
            active_at_ms,
            buffer_bytes,
            output_bytes,
        });
        open.insert(id, entry.clone());
        Some(entry)
    }

    pub fn remove(&self, entry: &Entry) {
        self.account(entry, 0, 0);
        let id = entry.session.lock().id;
        let mut open = self.open.lock();
        open.remove(&id);
        let mut closed = self.closed_traffic_bytes.lock();
        *closed = entry.add_traffic_to(*closed);
    }

    /// The bytes that all connections so far have received and sent.
    pub fn traffic_bytes(&self) -> [u64; 2] {
        let open = self.open.lock();
        let closed = *self.closed_traffic_bytes.lock();
        open.values().fold(closed, |sums, entry| entry.add_traffic_to(sums))
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub fn buffer_bytes(&self) -> usize {
        self.buffer_bytes.load(Relaxed)
    }

    pub fn output_bytes(&self) -> usize {
        self.output_bytes.load(Relaxed)
    }

    /// Records what a connection holds. Gives false if it has grown when the node has no room.
    pub fn account(&self, entry: &Entry, buffer_bytes: usize, output_bytes: usize) -> bool {
        let update = |total: &AtomicUsize, own: &AtomicUsize, now: usize| {
            let before = own.load(Relaxed);
            if before != now {
                own.store(now, Relaxed);
                total.fetch_add(now.wrapping_sub(before), Relaxed);
            }
            now > before
        };
        update(&self.output_bytes, &entry.output_bytes, output_bytes);
        let has_grown = update(&self.buffer_bytes, &entry.buffer_bytes, buffer_bytes);
        !(has_grown && buffer_bytes > SMALL_BYTES && self.buffer_bytes() > MAX_BUFFER_BYTES)
    }

    /// Whether a connection with this much unsent may run more commands.
    pub fn may_run(&self, output_bytes: usize) -> bool {
        output_bytes <= SMALL_BYTES || self.output_bytes() < PAUSE_OUTPUT_BYTES
    }

    /// One connection, or all of them, but none that is about to close.
    pub fn describe(&self, id: Option<u64>, local_address: &str) -> Vec<Client> {
        let describe = |entry: Arc<Entry>| Client {
            session: entry.session.lock().clone(),
            local_address: local_address.to_owned(),
            age: entry.opened_at.elapsed(),
            idle: entry.idle(),
            buffer_bytes: entry.buffer_bytes.load(Relaxed),
            activity: Activity {
                unsent_bytes: entry.output_bytes.load(Relaxed),
                is_blocked: entry.unblocker.lock().is_some(),
                ..*entry.activity.lock()
            },
        };
        self.entries(id).into_iter().map(describe).collect()
    }

    /// Closes the connections with the most unread mail, until that `is_enough`.
    pub fn shed(&self, is_enough: impl Fn() -> bool) {
        let mut entries: Vec<_> = self.open.lock().values().cloned().collect();
        entries.retain(|entry| entry.mailbox.waiting().0 > 0);
        entries.sort_by_cached_key(|entry| {
            let (is_open, (_, bytes)) = (entry.mailbox.ending().is_none(), entry.mailbox.waiting());
            (is_open, entry.session.lock().no_evict, Reverse(bytes))
        });
        for entry in entries.iter().take_while(|_| !is_enough()) {
            drop(entry.mailbox.clear(Ending::TooFarBehind));
        }
    }

    pub fn entries(&self, id: Option<u64>) -> Vec<Arc<Entry>> {
        let open = self.open.lock();
        let entries = open.range(id.unwrap_or(0)..=id.unwrap_or(u64::MAX)).map(|(_, entry)| entry);
        entries.filter(|entry| entry.mailbox.ending().is_none()).cloned().collect()
    }
}

impl Entry {
    fn add_traffic_to(&self, [received, sent]: [u64; 2]) -> [u64; 2] {
        let activity = self.activity.lock();
        [received + activity.received_bytes, sent + activity.sent_bytes]
    }

    /// Whether it has waited this long for a request. One that expects messages is never idle.
    pub fn is_idle_for(&self, limit: Duration) -> bool {
        self.is_awaiting_input.load(Relaxed)
            && self.idle() > limit
            && self.mailbox.subscription_count() == 0
            && !self.session.lock().is_monitor
    }

    pub fn set_awaiting_input(&self, is_awaiting: bool) {
        self.is_awaiting_input.store(is_awaiting, Relaxed);
        if is_awaiting {
            self.touch(Instant::now());
        }
    }

    fn idle(&self) -> Duration {
        let active_at = Duration::from_millis(self.active_at_ms.load(Relaxed));
        self.opened_at.elapsed().saturating_sub(active_at)
    }

    pub fn touch(&self, now: Instant) {
        self.active_at_ms.store((now - self.opened_at).as_millis() as u64, Relaxed);
    }
}
