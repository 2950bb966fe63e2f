//! Who follows the changes of one leadership: watchers, blocked clients, listeners and moves.
//!
//! Changed keys are read back from the batch's records, and only while somebody follows them.

mod feed;
mod tap;
mod waiters;
mod watches;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

pub use feed::{Feed, Interest};
use quorate_keyspace::{Change, Journal, Keyspace, Notice, SlotSet};
use quorate_replication::BatchNumber;
pub(crate) use tap::Tap;
use waiters::Waiters;
pub use waiters::{Served, Waiter, Waiting};
pub use watches::Watch;
use watches::Watches;

use crate::Caller;

pub(crate) struct Audience {
    pub interest: Arc<Interest>,
    pub feed: Arc<Feed>,
    pub watches: Watches,
    pub waiters: Waiters,
    pub tap: Weak<Tap>,
}

impl Audience {
    pub fn new(interest: Arc<Interest>) -> Self {
        let (feed, watches, waiters, tap) = Default::default();
        Self { interest, feed, watches, waiters, tap }
    }

    #[inline]
    pub fn follows_keys(&self) -> bool {
        !self.watches.is_empty() || !self.waiters.is_empty() || self.interest.is_tracking()
    }

    /// Hears of the records from `start` on, once a command and its waiters are done.
    #[inline]
    pub fn note_records(&self, journal: &Journal, start: usize) {
        if let Some(tap) = self.tap.upgrade() {
            tap.note(journal, start);
        }
    }

    /// Tells of the changes from `start` on, and serves the waiters that they make ready, then
    /// those that these make ready, and so on.
    #[inline(never)]
    pub fn tell(
        &self,
        keyspace: &mut Keyspace,
        journal: &mut Journal,
        mut start: usize,
        open_batch: BatchNumber,
        Caller { mut client, now, .. }: Caller,
    ) {
        let is_tracking = self.interest.is_tracking();
        let (mut ready, mut notices) = (VecDeque::new(), Vec::new());
        loop {
            let mut flushed: Option<SlotSet> = None;
            for change in journal.changes_since(start) {
                match change {
                    Change::Key(slot, key) => {
                        self.watches.note_change(key);
                        if self.waiters.want(key) {
                            ready.push_back((slot, key.to_vec()));
                        }
                        if is_tracking {
                            notices.push(Notice::Changed { key: key.into(), client });
                        }
                    }
                    Change::Flush(slot) => _ = flushed.get_or_insert_default().insert(slot),
                }
            }
            if let Some(slots) = flushed {
                ready.extend(self.waiters.keys_in(&slots));
                notices.extend(is_tracking.then_some(Notice::Flushed));
            }
            journal.notices.append(&mut notices);
            let Some((slot, key)) = ready.pop_front() else { return };
            (start, client) = (journal.batch.len(), 0);
            self.waiters.serve(&key, &mut keyspace.view(slot, now, journal), open_batch);
        }
    }
}
