//! One group's Raft log: its part of the node's write-ahead log, with the newest entries cached.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, stream};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, Membership, RaftLogReader};
use parking_lot::Mutex;
use quorate_storage::{GroupId, Wal, Workers};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::raft_types::{Entry, Fragment, LogId, Types, Vote, entry_bytes};
use crate::{LeadershipId, ReplicaId, wire};

/// The most that the cache holds. It also drops entries as they age.
const CACHE_BYTES: usize = 16 << 20;
/// About the most that goes to a follower in one message, or comes from disk in one read.
const READ_BYTES: usize = 512 << 10;
/// Entries that wait to be applied are hollow from this size on, or once a run has this much.
const HOLLOW_ENTRY_BYTES: usize = 16 << 10;
const FULL_RUN_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct LogStore {
    group: GroupId,
    wal: Wal,
    workers: Arc<dyn Workers>,
    memory: Arc<Mutex<Memory>>,
    /// Changes as soon as a vote is cast, before it is synced.
    vote: watch::Sender<Option<Vote>>,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    vote: Option<Vote>,
    purged: Option<LogId>,
}

#[derive(Default)]
struct Memory {
    purged: Option<LogId>,
    /// The last entries of the log.
    cache: VecDeque<Entry>,
    cache_bytes: usize,
    /// Entries before this index were cached at the last call of `age`.
    aged_below: u64,
    is_closed: bool,
}

impl Memory {
    fn evict_while(&mut self, condition: impl Fn(&Self, u64) -> bool) {
        while self.cache.front().is_some_and(|entry| condition(self, entry.log_id.index)) {
            self.cache_bytes -= self.cache.pop_front().as_ref().map_or(0, entry_bytes);
        }
    }

    fn truncate(&mut self, end: u64) {
        while let Some(entry) = self.cache.pop_back_if(|entry| entry.log_id.index >= end) {
            self.cache_bytes -= entry_bytes(&entry);
        }
    }

    fn cached(&self, range: Range<u64>, max_bytes: usize) -> Option<Vec<Entry>> {
        let skipped = range.start.checked_sub(self.cache.front()?.log_id.index)? as usize;
        let mut bytes = 0;
        let fits = |entry: &&Entry| {
            let had_room = bytes < max_bytes;
            bytes += entry_bytes(entry);
            had_room && entry.log_id.index < range.end
        };
        Some(self.cache.range(skipped.min(self.cache.len())..).take_while(fits).cloned().collect())
    }
}

impl LogStore {
    pub fn open(group: GroupId, wal: Wal, workers: Arc<dyn Workers>) -> io::Result<Self> {
        let state = wal.state(group);
        let stored = if state.is_empty() { Stored::default() } else { wire::decode(&state)? };
        let memory = Arc::new(Mutex::new(Memory { purged: stored.purged, ..Memory::default() }));
        Ok(Self { group, wal, workers, memory, vote: watch::Sender::new(stored.vote) })
    }

    /// Begins an empty log with the group's first members, the same on every founder.
    ///
    /// openraft's own call for this is refused after a vote. If the candidate were then lost, the
    /// founders that had voted for it would know of no members, and could never elect another.
    pub fn found(&self, founders: &[ReplicaId]) {
        if self.wal.range(self.group).end == 0 {
            let voters = vec![founders.iter().copied().collect()];
            let members = Membership::new_with_defaults(voters, []);
            let log_id = LogId::new(LeadershipId { term: 0, node_id: ReplicaId::default() }, 0);
            self.queue([Entry { log_id, payload: EntryPayload::Membership(members) }]);
        }
    }

    /// Appends without Raft.
    pub async fn append_synced(&self, entries: impl IntoIterator<Item = Entry>) {
        self.queue(entries);
        self.wal.sync().await;
    }

    pub fn vote(&self) -> Option<Vote> {
        *self.vote.borrow()
    }

    pub fn watch_vote(&self) -> watch::Receiver<Option<Vote>> {
        self.vote.subscribe()
    }

    pub fn purged(&self) -> Option<LogId> {
        self.memory.lock().purged
    }

    /// Frees the cache, and fails all later reads: another replica may take this one's place.
    pub fn close(&self) {
        *self.memory.lock() = Memory { is_closed: true, ..Memory::default() };
    }

    /// Drops from the cache what was already there at the last call.
    pub fn age(&self) {
        let mut memory = self.memory.lock();
        memory.evict_while(|memory, index| index < memory.aged_below);
        memory.aged_below = memory.cache.back().map_or(0, |entry| entry.log_id.index + 1);
    }

    /// Some synced entries from the start of `range`. Blocks.
    pub fn read_synced(&self, range: Range<u64>) -> io::Result<Vec<Entry>> {
        self.wal.read(self.group, range, READ_BYTES)?.into_iter().map(decode_entry).collect()
    }

    /// Some entries from the start of `range`, and none only if there are none.
    pub async fn read_some(&self, range: Range<u64>) -> io::Result<Vec<Entry>> {
        loop {
            if let Some(entries) = self.memory.lock().cached(range.clone(), READ_BYTES) {
                return Ok(entries);
            }
            if self.memory.lock().is_closed {
                return Err(io::Error::other("the replica has stopped"));
            }
            let held = self.wal.range(self.group);
            let wanted = range.start.max(held.start)..range.end.min(held.end);
            if wanted.is_empty() {
                return Ok(Vec::new());
            }
            let store = self.clone();
            let entries = self.workers.run(move || store.read_synced(wanted)).await?;
            if !entries.is_empty() {
                return Ok(entries);
            }
            self.wal.sync().await;
        }
    }

    async fn read_all(
        &self,
        range: impl RangeBounds<u64>,
        mut edit: impl FnMut(&mut Entry),
    ) -> io::Result<Vec<Entry>> {
        let mut start = match range.start_bound() {
            Bound::Included(index) => *index,
            Bound::Excluded(index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(index) => index.saturating_add(1),
            Bound::Excluded(index) => *index,
            Bound::Unbounded => u64::MAX,
        };
        let mut entries = Vec::new();
        while start < end {
            let mut more = self.read_some(start..end).await?;
            let Some(last) = more.last() else { break };
            start = last.log_id.index + 1;
            more.iter_mut().for_each(&mut edit);
            entries.append(&mut more);
        }
        Ok(entries)
    }

    fn queue(&self, entries: impl IntoIterator<Item = Entry>) {
        let mut memory = self.memory.lock();
        for entry in entries {
            let mut head = entry.clone();
            let bytes = match &mut head.payload {
                EntryPayload::Normal(fragment) => std::mem::take(&mut fragment.bytes),
                _ => Bytes::new(),
            };
            self.wal.append(self.group, entry.log_id.index, &[&wire::encode(&head), &bytes]);
            memory.cache_bytes += entry_bytes(&entry);
            memory.cache.push_back(entry);
        }
        memory.evict_while(|memory, _| memory.cache_bytes > CACHE_BYTES);
    }

    fn store(&self, keep: Range<u64>) {
        let stored = Stored { vote: self.vote(), purged: self.purged() };
        self.wal.set_state(self.group, keep, wire::encode(&stored));
    }
}

/// A stored entry is the entry without its fragment's bytes, and then those bytes.
pub(crate) fn decode_entry(stored: Bytes) -> io::Result<Entry> {
    let (mut entry, rest): (Entry, _) = wire::decode_prefix(&stored)?;
    if let EntryPayload::Normal(fragment) = &mut entry.payload {
        fragment.bytes = stored.slice_ref(rest);
    }
    Ok(entry)
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.read_all(range, |_| ()).await
    }

    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let mut full_bytes = 0;
        let hollow = |entry: &mut Entry| {
            let EntryPayload::Normal(Fragment { bytes, .. }) = &mut entry.payload else { return };
            if bytes.len() >= HOLLOW_ENTRY_BYTES || full_bytes >= FULL_RUN_BYTES {
                *bytes = Bytes::new();
            }
            full_bytes += bytes.len();
        };
        let (entries, error) = match self.read_all(range, hollow).await {
            Ok(entries) => (entries, None),
            Err(error) => (Vec::new(), Some(Err(error))),
        };
        stream::iter(entries.into_iter().map(Ok).chain(error))
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read_some(start..end).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.vote())
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let end = self.wal.range(self.group).end;
        let last = self.read_some(end.saturating_sub(1)..end).await?.pop();
        let purged = self.purged();
        Ok(LogState { last_purged_log_id: purged, last_log_id: last.map(|e| e.log_id).or(purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.vote.send_replace(Some(*vote));
        self.store(self.wal.range(self.group));
        self.wal.sync().await;
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        self.queue(entries);
        self.wal.on_synced(move || callback.io_completed(Ok(())));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let held = self.wal.range(self.group);
        let end = last.next_index().clamp(held.start, held.end);
        self.memory.lock().truncate(end);
        self.store(held.start..end);
        self.wal.sync().await;
        Ok(())
    }

    /// Does not wait for the disk, because heartbeats would wait too. A purge that a crash undoes
    /// is harmless.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let mut memory = self.memory.lock();
        memory.purged = Some(last);
        memory.evict_while(|_, index| index <= last.index);
        drop(memory);
        let start = last.index + 1;
        self.store(start..self.wal.range(self.group).end.max(start));
        Ok(())
    }
}
