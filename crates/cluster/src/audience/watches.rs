//! Counts the changes to watched keys.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

type Table = Arc<Mutex<HashMap<Arc<[u8]>, Watched>>>;

#[derive(Default)]
pub(crate) struct Watches(Table);

#[derive(Default)]
struct Watched {
    watchers: usize,
    changes: u64,
}

/// One client's watch on one key. It does not see a flush, nor a deadline that nobody has met.
pub struct Watch {
    table: Table,
    key: Arc<[u8]>,
    changes: u64,
}

impl Watches {
    #[inline]
    pub fn is_empty(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn add(&self, key: &[u8]) -> Watch {
        let (key, mut table) = (Arc::<[u8]>::from(key), self.0.lock());
        let watched = table.entry(key.clone()).or_default();
        watched.watchers += 1;
        Watch { table: self.0.clone(), key, changes: watched.changes }
    }

    pub fn note_change(&self, key: &[u8]) {
        if let Some(watched) = self.0.lock().get_mut(key) {
            watched.changes += 1;
        }
    }
}

impl Watch {
    pub fn key(&self) -> &Arc<[u8]> {
        &self.key
    }

    pub fn has_seen_change(&self) -> bool {
        self.table.lock()[&self.key].changes != self.changes
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        let watched = table.get_mut(&self.key).expect("a key stays while it has a watcher");
        watched.watchers -= 1;
        if watched.watchers == 0 {
            table.remove(&self.key);
        }
    }
}
