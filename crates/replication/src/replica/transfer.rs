//! Streams a stored snapshot to a follower that the log no longer reaches.
//!
//! Both sides hold about one message in memory. The follower stores the chunks beside its own, and
//! switches to them only when openraft says to install.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use openraft::alias::SnapshotOf;
use quorate_storage::{
    ChunkId, Manifest, Snapshot, SnapshotWriter, damaged, is_full, is_superseded,
};
use tokio::sync::OwnedMutexGuard;

use super::position::Position;
use super::{Core, Replica, count};
use crate::peer::link::{Link, within};
use crate::peer::message::{Part, ReplicaRequest, Request};
use crate::raft_types::{LogId, Types, Vote};
use crate::{ReplicaId, wire};

const MESSAGE_BYTES: usize = 512 << 10;
/// For each message. The follower may first have to finish a snapshot of its own.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// The wait for the follower to load the snapshot assumes no more than this speed.
const SLOWEST_LOAD_BYTES_PER_SECOND: u64 = 10 << 20;

/// A peer's snapshot, with its chunks on disk.
pub(super) struct Received {
    writer: SnapshotWriter,
    manifest: Manifest,
    _receiving: OwnedMutexGuard<()>,
}

impl Core {
    /// Sends the snapshot at `log_id`, and gives the follower's vote.
    pub(super) async fn send_snapshot(
        &self,
        to: ReplicaId,
        vote: Vote,
        log_id: Option<LogId>,
    ) -> io::Result<Vote> {
        let mut link = self.env.peers.connect(to.node).await?;
        let offer = Request::Replica(self.group, to, Box::new(ReplicaRequest::Snapshot(vote)));
        let is_wanted: Option<()> = within(STEP_TIMEOUT, link.call(&offer)).await?;
        is_wanted.ok_or_else(|| io::Error::other("the follower cannot take a snapshot now"))?;

        let lent = self.snapshots.lend().await.filter(|(_, position)| position.log_id == log_id);
        let (snapshot, _) = lent.ok_or_else(|| io::Error::other("a newer snapshot is stored"))?;
        tracing::info!(group = %self.group, node = %to.node, "sending a snapshot");

        let mut source =
            Source { rest: snapshot.manifest().encode().into(), snapshot, next: 0, is_done: false };
        let mut sent_bytes = 0;
        while !source.is_done {
            let read =
                self.env.workers.run(move || source.read().map(|parts| (source, parts))).await;
            let parts;
            (source, parts) = read.inspect_err(|error| {
                if !is_full(error) && !is_superseded(error) {
                    self.fail(error);
                }
            })?;
            sent_bytes += parts.iter().map(|part| part.bytes.len() as u64).sum::<u64>();
            within(STEP_TIMEOUT, link.writer.send(&parts)).await?;
        }
        let load_time = Duration::from_secs(sent_bytes / SLOWEST_LOAD_BYTES_PER_SECOND);
        within(STEP_TIMEOUT + load_time, link.reader.receive()).await
    }

    pub(super) async fn install(&self, received: Received) -> io::Result<Position> {
        let mut unused_id = self.snapshots.writing.lock().await;
        let position = self.commit_received(received.writer, received.manifest).await?;
        self.rebuild(None, position.clone()).await?;
        *unused_id = None;
        count(&self.env.counters.snapshots_installed);
        tracing::info!(group = %self.group, "installed a snapshot");
        Ok(position)
    }
}

impl Replica {
    pub(super) async fn receive_snapshot(&self, vote: Vote, mut link: Link) -> io::Result<()> {
        let core = &self.core;
        let receiving = core.snapshots.receiving.clone().try_lock_owned().ok();
        let Some(receiving) = receiving.filter(|_| !core.env.wal.is_full() && !self.is_stopped())
        else {
            return link.writer.send(&None::<()>).await;
        };
        drop(core.snapshots.writing.lock().await);
        link.writer.send(&Some(())).await?;

        let current = core.snapshots.current().map(|stored| stored.snapshot);
        let writer = core.env.snapshots.receive(core.group, current);
        let mut sink = Sink { writer, manifest: None, next: 0, unfinished: Vec::new() };
        while !sink.is_done() {
            let parts = within(STEP_TIMEOUT, link.reader.receive()).await?;
            match core.env.workers.run(move || sink.write(parts).map(|()| sink)).await {
                Ok(written) => sink = written,
                Err(error) if is_full(&error) => {
                    core.reclaim().await;
                    return Err(error);
                }
                Err(error) => {
                    core.fail(&error);
                    return Err(error);
                }
            }
        }

        let manifest = sink.manifest.expect("the sink is done");
        let meta = wire::decode::<Position>(&manifest.position)?.meta();
        let snapshot = Some(Received { writer: sink.writer, manifest, _receiving: receiving });
        let installed =
            self.raft.install_full_snapshot(vote, SnapshotOf::<Types, _> { meta, snapshot });
        link.writer.send(&installed.await.map_err(io::Error::other)?.vote).await?;
        core.reclaim().await;
        Ok(())
    }
}

struct Source {
    snapshot: Arc<Snapshot>,
    /// What is left of the manifest or of the chunk before `next`.
    rest: Bytes,
    next: usize,
    is_done: bool,
}

impl Source {
    fn read(&mut self) -> io::Result<Vec<Part>> {
        let (mut parts, mut room) = (Vec::new(), MESSAGE_BYTES);
        while room > 0 && !self.is_done {
            let bytes = self.rest.split_to(self.rest.len().min(room));
            room = room.saturating_sub(size_of::<Part>() + bytes.len());
            parts.push(Part { bytes, is_last: self.rest.is_empty() });
            if self.rest.is_empty() {
                match self.snapshot.manifest().chunks.get(self.next) {
                    Some(id) => self.rest = self.snapshot.read(*id)?.into(),
                    None => self.is_done = true,
                }
                self.next += 1;
            }
        }
        Ok(parts)
    }
}

struct Sink {
    writer: SnapshotWriter,
    manifest: Option<Manifest>,
    next: usize,
    unfinished: Vec<u8>,
}

impl Sink {
    fn is_done(&self) -> bool {
        self.manifest.as_ref().is_some_and(|manifest| self.next == manifest.chunks.len())
    }

    fn write(&mut self, parts: Vec<Part>) -> io::Result<()> {
        for part in parts {
            self.unfinished.extend_from_slice(&part.bytes);
            if !part.is_last {
                continue;
            }
            let bytes = std::mem::take(&mut self.unfinished);
            let Some(manifest) = &self.manifest else {
                self.manifest = Some(Manifest::decode(&bytes)?);
                continue;
            };
            let id: &ChunkId =
                manifest.chunks.get(self.next).ok_or_else(|| damaged("too many chunks"))?;
            self.writer.put(*id, bytes)?;
            self.next += 1;
        }
        if self.is_done() { self.writer.sync() } else { Ok(()) }
    }
}
