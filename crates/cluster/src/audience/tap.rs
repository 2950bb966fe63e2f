//! Copies the records of slots that are being sent to another group.

use std::sync::Arc;

use parking_lot::Mutex;
use quorate_keyspace::{Journal, SlotSet};

/// It gives up past this much that has not been taken, which is room for the longest string.
const MAX_BYTES: usize = 1 << 30;

/// Gathers records for as long as its taker keeps it.
pub(crate) struct Tap {
    slots: SlotSet,
    records: Mutex<Option<Vec<u8>>>,
}

impl Tap {
    pub fn new(slots: SlotSet) -> Arc<Self> {
        Arc::new(Self { slots, records: Mutex::new(Some(Vec::new())) })
    }

    /// The records since the last call, or `None` if some were left out.
    pub fn take(&self) -> Option<Vec<u8>> {
        self.records.lock().as_mut().map(std::mem::take)
    }

    /// Hears of the records from `start` on.
    pub(super) fn note(&self, journal: &Journal, start: usize) {
        let mut records = self.records.lock();
        records.take_if(|records| records.len() > MAX_BYTES);
        if let Some(records) = &mut *records {
            journal.copy_records(start, &self.slots, records);
        }
    }
}
