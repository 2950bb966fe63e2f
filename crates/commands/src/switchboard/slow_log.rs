//! The latest commands that ran for long on this node.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::Ran;
use crate::table::Flag;
use crate::{Config, Origin, Session};

/// What runs on the event loop is far quicker than this, and is timed only for a lower threshold.
const QUICK_MICROS: u64 = 5000;
/// The most that the entries hold, whatever the settings say.
const MAX_BYTES: usize = 64 << 20;

pub(crate) struct SlowLog {
    threshold_micros: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The newest is first.
    entries: VecDeque<Arc<Entry>>,
    bytes: usize,
    next_id: u64,
    config: Config,
}

pub(crate) struct Entry {
    pub id: u64,
    /// Since the Unix epoch.
    pub time: Duration,
    pub elapsed: Duration,
    pub words: Vec<Vec<u8>>,
    pub address: Arc<str>,
    pub client_name: String,
}

impl Default for SlowLog {
    fn default() -> Self {
        Self { threshold_micros: AtomicU64::new(u64::MAX), state: Mutex::default() }
    }
}

impl SlowLog {
    pub(super) fn configure(&self, config: &Config) {
        let threshold = config.slowlog_log_slower_than.map(|it| it.as_micros() as u64);
        self.threshold_micros.store(threshold.unwrap_or(u64::MAX), Relaxed);
        let mut state = self.state.lock();
        state.config = *config;
        state.trim();
    }

    #[inline]
    pub(super) fn times_everything(&self) -> bool {
        self.threshold_micros.load(Relaxed) < QUICK_MICROS
    }

    pub(super) fn note(&self, session: &Session, ran: Ran, now: Duration) {
        let is_slow = ran.elapsed.as_micros() as u64 >= self.threshold_micros.load(Relaxed);
        if !is_slow || ran.command.has(Flag::SkipSlowlog) {
            return;
        }
        let config = self.state.lock().config;
        let words = abridge(ran, &config);
        let (address, client_name) = match ran.origin {
            Origin::Script => Default::default(),
            _ => (session.address.clone(), session.name.clone()),
        };
        let mut state = self.state.lock();
        let (id, elapsed) = (state.next_id, ran.elapsed);
        let entry = Entry { id, time: now, elapsed, words, address, client_name };
        state.next_id += 1;
        state.bytes += entry.byte_len();
        state.entries.push_front(entry.into());
        state.trim();
    }

    pub fn latest(&self, count: usize) -> Vec<Arc<Entry>> {
        self.state.lock().entries.iter().take(count).cloned().collect()
    }

    pub fn len(&self) -> usize {
        self.state.lock().entries.len()
    }

    pub fn clear(&self) {
        let mut state = self.state.lock();
        let entries = std::mem::take(&mut state.entries);
        state.bytes = 0;
        drop((state, entries));
    }
}

impl State {
    fn trim(&mut self) {
        while self.entries.len() > self.config.slowlog_max_len || self.bytes > MAX_BYTES {
            self.bytes -= self.entries.pop_back().expect("it is over a bound").byte_len();
        }
    }
}

impl Entry {
    fn byte_len(&self) -> usize {
        let words = self.words.iter().map(|word| size_of::<Vec<u8>>() + word.len());
        size_of::<Self>() + self.client_name.len() + words.sum::<usize>()
    }
}

fn abridge(ran: Ran, config: &Config) -> Vec<Vec<u8>> {
    let (count, max_count) = (ran.request.len(), config.slowlog_entry_max_argc);
    let shown = if count > max_count { max_count - 1 } else { count };
    let cut = |word: &[u8]| match word.split_at_checked(config.slowlog_entry_max_string_len) {
        Some((start, rest @ [_, ..])) => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => word.to_vec(),
    };
    let rest = (shown < count).then(|| format!("... ({} more arguments)", count - shown));
    ran.words().take(shown).map(cut).chain(rest.map(String::into_bytes)).collect()
}
