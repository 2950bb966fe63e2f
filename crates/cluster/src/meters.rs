//! Counts the requests that a node answers: how many go to each slot, and how long they take.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use quorate_keyspace::Slot;
use quorate_storage::Histogram;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Rates are measured from the oldest of this many samples.
const SAMPLES: usize = 2;

pub struct Meters {
    /// Slots that have moved away from the groups that this node led.
    pub slots_sent: AtomicU64,
    /// These wrap around.
    slot_requests: Box<[AtomicU32]>,
    latency: Mutex<Histogram>,
    samples: Mutex<VecDeque<Sample>>,
    pub(crate) process: Mutex<Process>,
}

/// What the server last said of its process.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    pub limit_bytes: Option<u64>,
    pub resident_bytes: u64,
    pub clients: u64,
    pub uptime_s: u64,
}

struct Sample {
    at: Instant,
    slot_requests: Vec<u32>,
    latency: Histogram,
}

/// The requests of the last second or two.
#[derive(Debug, Serialize, Deserialize)]
pub struct Traffic {
    window: Duration,
    slot_requests: Vec<(Slot, u32)>,
    /// Of all requests, with or without a slot.
    pub latency: Histogram,
}

impl Traffic {
    pub fn requests_per_second(&self) -> f64 {
        self.latency.count() as f64 / self.window.as_secs_f64()
    }

    /// Requests a second, for each slot that had any.
    pub fn slot_rates(&self) -> impl Iterator<Item = (Slot, f64)> {
        let seconds = self.window.as_secs_f64();
        self.slot_requests.iter().map(move |&(slot, count)| (slot, f64::from(count) / seconds))
    }
}

impl Meters {
    pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

    pub(crate) fn new() -> Self {
        let meters = Self {
            slots_sent: AtomicU64::new(0),
            slot_requests: Slot::all().map(|_| AtomicU32::new(0)).collect(),
            latency: Mutex::default(),
            samples: Mutex::default(),
            process: Mutex::default(),
        };
        meters.sample(Process::default());
        meters
    }

    /// Only the holder of the slot's group counts, so this needs no locked instruction.
    #[inline]
    pub fn count_request(&self, slot: Slot) {
        let count = &self.slot_requests[slot.index()];
        count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// Notes requests that were answered together.
    #[inline]
    pub fn time_requests(&self, requests: usize, took: Duration) {
        self.latency.lock().record(took, requests as u64);
    }

    /// Of every request since the node started.
    pub fn latency(&self) -> Histogram {
        self.latency.lock().clone()
    }

    /// Call it once in each [`Self::SAMPLE_INTERVAL`].
    pub fn sample(&self, process: Process) {
        *self.process.lock() = process;
        let slot_requests = self.slot_requests.iter().map(|count| count.load(Relaxed)).collect();
        let mut samples = self.samples.lock();
        if samples.len() == SAMPLES {
            samples.pop_front();
        }
        samples.push_back(Sample { at: Instant::now(), slot_requests, latency: self.latency() });
    }

    pub(crate) fn traffic(&self) -> Traffic {
        let samples = self.samples.lock();
        let oldest = samples.front().expect("the first is taken at the start");
        let counts = self.slot_requests.iter().zip(&oldest.slot_requests);
        let counts = counts.map(|(now, then)| now.load(Relaxed).wrapping_sub(*then));
        Traffic {
            window: oldest.at.elapsed().max(Self::SAMPLE_INTERVAL),
            slot_requests: Slot::all().zip(counts).filter(|(_, count)| *count > 0).collect(),
            latency: &self.latency() - &oldest.latency,
        }
    }
}
