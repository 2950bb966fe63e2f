//! The open connections, and the limits on how many there are and how much memory they hold.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use quorate_commands::{Client, Session};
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
    buffer_bytes: AtomicUsize,
    output_bytes: AtomicUsize,
}

pub(crate) struct Entry {
    pub session: Mutex<Session>,
    address: String,
    opened_at: Instant,
    /// Since `opened_at`.
    active_at_ms: AtomicU64,
    buffer_bytes: AtomicUsize,
    output_bytes: AtomicUsize,
}

impl Clients {
    pub fn new(max: usize) -> Self {
        let (open, received, rejected, buffer_bytes, output_bytes) = Default::default();
        Self { max, open, received, rejected, buffer_bytes, output_bytes }
    }

    /// Gives `None` if there are too many.
    pub fn add(&self, address: String, authenticated: bool) -> Option<Arc<Entry>> {
        let mut open = self.open.lock();
        if open.len() >= self.max {
            self.rejected.fetch_add(1, Relaxed);
            return None;
        }
        let id = self.received.fetch_add(1, Relaxed) + 1;
        let (active_at_ms, buffer_bytes, output_bytes) = Default::default();
        let (session, opened_at) = (Mutex::new(Session::new(id, authenticated)), Instant::now());
        let entry = Arc::new(Entry {
            session,
            address,
            opened_at,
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
        self.open.lock().remove(&id);
    }

    /// Keeps `CLIENT LIST` up to date.
    pub fn update(&self, session: &Session) {
        if let Some(entry) = self.open.lock().get(&session.id) {
            entry.session.lock().clone_from(session);
        }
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

    /// One connection, or all of them.
    pub fn describe(&self, id: Option<u64>, local_address: &str) -> Vec<Client> {
        let describe = |(_, entry): (_, &Arc<Entry>)| {
            let age = entry.opened_at.elapsed();
            Client {
                session: entry.session.lock().clone(),
                address: entry.address.clone(),
                local_address: local_address.to_owned(),
                age,
                idle: age.saturating_sub(Duration::from_millis(entry.active_at_ms.load(Relaxed))),
                buffer_bytes: entry.buffer_bytes.load(Relaxed),
            }
        };
        self.open.lock().range(id.unwrap_or(0)..=id.unwrap_or(u64::MAX)).map(describe).collect()
    }
}

impl Entry {
    pub fn touch(&self, now: Instant) {
        self.active_at_ms.store((now - self.opened_at).as_millis() as u64, Relaxed);
    }
}
