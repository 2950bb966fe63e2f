//! Blocked commands, which whoever makes a key ready runs for them, in the order of their arrival.
//!
//! Commands that wait for the same thing share a *lane*, and one look tells for all of them. If time
//! alone can bring that thing, the first of the lane then runs its command again by itself, and its
//! change serves the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quorate_keyspace::{Slot, SlotSet, UnixMillis, View};
use quorate_replication::BatchNumber;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use crate::Effect;

/// How long after the first of a lane the others act on its time, in case that one has left.
const GRACE_MS: i64 = 50;

/// Runs a blocked command, and gives its reply. Without one, its client runs it again.
type Attempt = Box<dyn FnMut(&mut View) -> Option<Vec<u8>> + Send>;
/// After a change to a key, gives the instant from which the command is worth running.
type ReadyAt = Box<dyn Fn(&[u8], &mut View) -> UnixMillis + Send>;

pub struct Waiter {
    /// Its place in line, which no other has. The lowest is served first.
    pub place: u64,
    /// The same for waiters with the same `keys` and `ready_at`, and only for those.
    pub lane: u64,
    pub keys: Vec<Box<[u8]>>,
    pub ready_at: ReadyAt,
    /// What `ready_at` gives now.
    pub retry_at: UnixMillis,
    pub attempt: Attempt,
}

/// The reply of a waiter whose command has run.
pub struct Served {
    pub reply: Vec<u8>,
    pub effect: Effect,
}

/// Keeps a waiter in line until it is dropped.
pub struct Waiting {
    table: Arc<Mutex<Table>>,
    lane: u64,
    place: u64,
    retry_at: watch::Receiver<UnixMillis>,
    receiver: Option<oneshot::Receiver<Served>>,
    served: Option<Served>,
}

#[derive(Default)]
pub(crate) struct Waiters(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    lanes: HashMap<u64, Lane>,
    by_key: HashMap<Box<[u8]>, BTreeSet<u64>>,
}

/// It is never empty.
struct Lane {
    keys: Vec<Box<[u8]>>,
    ready_at: ReadyAt,
    retry_at: watch::Sender<UnixMillis>,
    by_place: BTreeMap<u64, (Attempt, oneshot::Sender<Served>)>,
}

impl Waiters {
    #[inline]
    pub fn is_empty(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn add(
        &self,
        Waiter { place, lane, keys, ready_at, retry_at, attempt }: Waiter,
        now: UnixMillis,
    ) -> Waiting {
        let ((sender, receiver), Table { lanes, by_key }) =
            (oneshot::channel(), &mut *self.0.lock());
        let joined = lanes.entry(lane).or_insert_with(|| {
            for key in &keys {
                by_key.entry(key.clone()).or_default().insert(lane);
            }
            let (retry_at, by_place) = (watch::Sender::new(retry_at), BTreeMap::new());
            Lane { keys, ready_at, retry_at, by_place }
        });
        joined.by_place.insert(place, (attempt, sender));
        joined.set_retry(retry_at, now);
        let (table, retry_at) = (self.0.clone(), joined.retry_at.subscribe());
        Waiting { table, lane, place, retry_at, receiver: Some(receiver), served: None }
    }

    pub fn want(&self, key: &[u8]) -> bool {
        self.0.lock().by_key.contains_key(key)
    }

    /// The keys of `slots` that somebody waits for.
    pub fn keys_in(&self, slots: &SlotSet) -> Vec<(Slot, Vec<u8>)> {
        let table = self.0.lock();
        let keys = table.by_key.keys().map(|key| (Slot::of(key), key.to_vec()));
        let mut keys: Vec<_> = keys.filter(|(slot, _)| slots.contains(*slot)).collect();
        keys.sort_unstable();
        keys
    }

    /// Serves those who wait for `key`, for as long as there is something for them.
    pub fn serve(&self, key: &[u8], view: &mut View, open_batch: BatchNumber) {
        let effect = Effect { open_batch, depends_on: open_batch, changed_data: true };
        let mut table = self.0.lock();
        let lanes = table.by_key.get(key).into_iter().flatten();
        let mut line: BTreeSet<_> = lanes.filter_map(|&lane| table.first_of(lane)).collect();
        while let Some((place, lane)) = line.pop_first() {
            let ready_at = (table.lanes[&lane].ready_at)(key, view);
            if ready_at > view.now() {
                table.lanes[&lane].set_retry(ready_at, view.now());
                continue;
            }
            if let Some((mut attempt, sender)) = table.remove(lane, place)
                && let Some(reply) = attempt(view)
            {
                _ = sender.send(Served { reply, effect });
            }
            line.extend(table.first_of(lane));
        }
    }
}

impl Table {
    fn first_of(&self, lane: u64) -> Option<(u64, u64)> {
        Some((*self.lanes.get(&lane)?.by_place.keys().next()?, lane))
    }

    fn remove(&mut self, lane: u64, place: u64) -> Option<(Attempt, oneshot::Sender<Served>)> {
        let by_place = &mut self.lanes.get_mut(&lane)?.by_place;
        let waiter = by_place.remove(&place);
        if by_place.is_empty() {
            for key in self.lanes.remove(&lane)?.keys {
                if self.by_key.get_mut(&key).is_some_and(|it| it.remove(&lane) && it.is_empty()) {
                    self.by_key.remove(&key);
                }
            }
        }
        waiter
    }
}

impl Lane {
    /// Waking the whole lane is costly. So a later time waits until the earlier one has come, and
    /// only an earlier one wakes anybody.
    fn set_retry(&self, new: UnixMillis, now: UnixMillis) {
        self.retry_at.send_if_modified(|old| {
            let is_earlier = new < *old;
            if is_earlier || *old <= now {
                *old = new;
            }
            is_earlier
        });
    }
}

impl Waiting {
    /// Waits until the command has run, or its client should run it again. Dropping the future loses
    /// nothing.
    pub async fn until_ready(&mut self, now: impl Fn() -> UnixMillis) {
        const LONGEST_SLEEP_MS: i64 = 3_600_000;
        while let Some(receiver) = &mut self.receiver {
            let is_first = self.table.lock().first_of(self.lane) == Some((self.place, self.lane));
            let retry_at = self.retry_at.borrow_and_update().0;
            let due = retry_at.saturating_add(if is_first { 0 } else { GRACE_MS });
            let left_ms @ 1.. = due.saturating_sub(now().0) else { return };
            let sleep = Duration::from_millis(left_ms.min(LONGEST_SLEEP_MS) as u64);
            tokio::select! {
                biased;
                served = receiver => (self.served, self.receiver) = (served.ok(), None),
                Ok(Ok(())) | Err(_) = timeout(sleep, self.retry_at.changed()) => {}
            }
        }
    }

    /// Leaves the line, and gives the reply if the command has run.
    pub fn leave(mut self) -> Option<Served> {
        self.table.lock().remove(self.lane, self.place);
        self.served.take().or_else(|| self.receiver.as_mut()?.try_recv().ok())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.table.lock().remove(self.lane, self.place);
    }
}
