//! Blocked commands, which whoever makes a key ready runs for them, in the order of their arrival.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_keyspace::{Kind, View};
use quorate_replication::BatchNumber;
use tokio::sync::oneshot;

use crate::Effect;

/// Runs a blocked command, and gives its reply unless it must wait on.
type Attempt = Box<dyn FnMut(&mut View) -> Option<Vec<u8>> + Send>;

/// A command that waits for any of its keys to hold a value of one kind.
pub struct Waiter {
    /// Its place in line, which no other has. The lowest is served first.
    pub place: u64,
    pub kind: Kind,
    pub keys: Vec<Box<[u8]>>,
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
    place: u64,
    receiver: oneshot::Receiver<Served>,
    served: Option<Served>,
}

#[derive(Default)]
pub(crate) struct Waiters(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    by_place: HashMap<u64, (Waiter, oneshot::Sender<Served>)>,
    by_key: HashMap<Box<[u8]>, BTreeSet<u64>>,
}

impl Waiters {
    #[inline]
    pub fn is_empty(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn add(&self, waiter: Waiter) -> Waiting {
        let ((sender, receiver), place, mut table) =
            (oneshot::channel(), waiter.place, self.0.lock());
        for key in &waiter.keys {
            table.by_key.entry(key.clone()).or_default().insert(place);
        }
        table.by_place.insert(place, (waiter, sender));
        Waiting { table: self.0.clone(), place, receiver, served: None }
    }

    pub fn want(&self, key: &[u8]) -> bool {
        self.0.lock().by_key.contains_key(key)
    }

    /// Serves those who wait for `key`, for as long as it holds something.
    pub fn serve(&self, key: &[u8], view: &mut View, open_batch: BatchNumber) {
        let effect = Effect { open_batch, depends_on: open_batch, changed_data: true };
        let (mut table, mut next) = (self.0.lock(), 0);
        while let Some(&place) = table.by_key.get(key).and_then(|line| line.range(next..).next())
            && let Some(kind) = view.get(key).map(|item| item.value.kind())
        {
            next = place + 1;
            let (waiter, _) = table.by_place.get_mut(&place).expect("the two tables agree");
            if waiter.kind == kind
                && let Some(reply) = (waiter.attempt)(view)
                && let Some(sender) = table.remove(place)
            {
                _ = sender.send(Served { reply, effect });
            }
        }
    }
}

impl Table {
    fn remove(&mut self, place: u64) -> Option<oneshot::Sender<Served>> {
        let (waiter, sender) = self.by_place.remove(&place)?;
        for key in &waiter.keys {
            if self.by_key.get_mut(key).is_some_and(|line| line.remove(&place) && line.is_empty()) {
                self.by_key.remove(key);
            }
        }
        Some(sender)
    }
}

impl Waiting {
    /// Waits until the command has run. Dropping the future loses nothing.
    pub async fn until_served(&mut self) {
        if self.served.is_none() {
            self.served = Some((&mut self.receiver).await.expect("only serving takes the sender"));
        }
    }

    /// Leaves the line, and gives the reply if the command has run.
    pub fn leave(mut self) -> Option<Served> {
        self.table.lock().remove(self.place);
        self.served.take().or_else(|| self.receiver.try_recv().ok())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.table.lock().remove(self.place);
    }
}
