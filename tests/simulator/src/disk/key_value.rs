//! Stands in for RocksDB: a restart keeps a prefix of the unsynced writes, and after running out
//! of room it refuses writes until it is opened again.

use std::collections::BTreeMap;
use std::io;

use quorate_storage::{Change, KeyValue};

use super::Drive;

const MANIFEST_PREFIX: &[u8] = b"m";

/// The keys that one write changed, each with its value before.
type Undo = Vec<(Vec<u8>, Option<Vec<u8>>)>;

#[derive(Default)]
pub(super) struct Store {
    values: BTreeMap<Vec<u8>, Vec<u8>>,
    unsynced: Vec<Undo>,
    unsynced_bytes: usize,
    ran_out_of_room: bool,
}

impl Store {
    pub fn reopen(&mut self) {
        let lost = self.unsynced.split_off(fastrand::usize(..=self.unsynced.len()));
        for (key, before) in lost.into_iter().flatten().rev() {
            match before {
                Some(value) => self.values.insert(key, value),
                None => self.values.remove(&key),
            };
        }
        *self = Self { values: std::mem::take(&mut self.values), ..Self::default() };
    }

    /// Changes a byte of a value, or loses one.
    pub fn damage(&mut self) {
        let Some(key) = fastrand::choice(self.values.keys()).cloned() else { return };
        let mut value = self.values.remove(&key).expect("the key was just found");
        if fastrand::u8(..4) > 0 {
            let at = fastrand::usize(..value.len());
            value[at] ^= fastrand::u8(1..);
            self.values.insert(key, value);
        }
    }

    fn check_room(&self) -> io::Result<()> {
        if self.ran_out_of_room { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

impl KeyValue for Drive {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        self.begin_read()?;
        Ok(self.0.store.lock().values.get(key).cloned())
    }

    fn write(&self, changes: Vec<Change>) -> io::Result<()> {
        self.begin_change()?;
        let mut store = self.0.store.lock();
        store.check_room()?;
        for change in &changes {
            if let Change::Put(key, _) = change {
                self.admit_put(key.starts_with(MANIFEST_PREFIX))?;
            }
        }
        let mut undo = Undo::new();
        for change in changes {
            match change {
                Change::Put(key, value) => {
                    store.unsynced_bytes += value.len();
                    undo.push((key.clone(), store.values.insert(key, value)));
                }
                Change::Delete(key) => undo.push((key.clone(), store.values.remove(&key))),
                Change::DeleteRange(keys) => {
                    let removed = store.values.extract_if(keys, |_, _| true);
                    undo.extend(removed.map(|(key, value)| (key, Some(value))));
                }
            }
        }
        store.unsynced.push(undo);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.begin_change()?;
        let mut store = self.0.store.lock();
        store.ran_out_of_room |= self.claim_room(store.unsynced_bytes).is_err();
        store.check_room()?;
        (store.unsynced, store.unsynced_bytes) = (Vec::new(), 0);
        Ok(())
    }

    fn reclaim(&self) -> io::Result<()> {
        let mut store = self.0.store.lock();
        if store.ran_out_of_room {
            store.reopen();
        }
        Ok(())
    }
}
