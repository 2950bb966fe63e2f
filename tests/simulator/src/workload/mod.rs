//! What clients ask for. A new kind of command joins the runs as one row of [`WORKLOADS`].

mod atomic;
mod backlog;
mod collections;
mod strings;

use quorate_checker::Call;
use quorate_keyspace::Slot;

pub(crate) use self::atomic::{NOTE_CHANNELS, NOTE_VALUE, NOTIFICATIONS};
use crate::cluster::Shape;
use crate::request::Request;

/// Keys are replaced after this many values, which keeps each key's history quick to check.
const VALUES_FOR_EACH_GENERATION: u64 = 250;
const KEYS_OF_EACH_KIND: u8 = 3;
const DAY_MS: u64 = 86_400_000;

pub(crate) struct Workload {
    pub weight: u32,
    /// Gives requests to send in one write.
    pub draw: fn(&mut Source) -> Vec<Request>,
}

pub(crate) const WORKLOADS: &[Workload] = &[
    Workload { weight: 4, draw: strings::register },
    Workload { weight: 2, draw: strings::counter },
    Workload { weight: 2, draw: strings::append },
    Workload { weight: 3, draw: strings::pipeline },
    Workload { weight: 3, draw: strings::large_value },
    Workload { weight: 2, draw: strings::deadline },
    Workload { weight: 2, draw: atomic::set_pair },
    Workload { weight: 3, draw: atomic::append_to_pair },
    Workload { weight: 2, draw: atomic::watched_increment },
    Workload { weight: 3, draw: atomic::note },
    Workload { weight: 4, draw: collections::queue },
    Workload { weight: 2, draw: collections::counter },
    Workload { weight: 5, draw: collections::edits },
    Workload { weight: 2, draw: backlog::entries },
];

/// The slots that most keys are in.
pub(crate) fn busy_slots() -> [Slot; KEYS_OF_EACH_KIND as usize] {
    [b"1", b"2", b"3"].map(|tag| Slot::of(tag))
}

/// Makes keys, and values that are never used twice.
pub(crate) struct Source {
    fragment_bytes: usize,
    has_backlog: bool,
    values: u64,
    expiring_keys: u64,
}

impl Source {
    pub fn new(shape: &Shape) -> Self {
        let has_backlog = shape.stream_cache_bytes.is_some();
        Self { fragment_bytes: shape.fragment_bytes, has_backlog, values: 0, expiring_keys: 0 }
    }

    fn value(&mut self) -> String {
        self.values += 1;
        format!("v{};", self.values)
    }

    /// Keys of different kinds share slots, so that undoing one's write rebuilds the others.
    fn key(&self, kind: &str) -> String {
        let generation = self.values / VALUES_FOR_EACH_GENERATION;
        format!("{{{}}}{kind}{generation}", fastrand::u8(..KEYS_OF_EACH_KIND) + 1)
    }
}

fn write_or_read(key: &str, write: Call) -> Request {
    or_read(Request::new(key, write))
}

fn or_read(write: Request) -> Request {
    if fastrand::u8(..3) == 0 { write.reader() } else { write }
}
