//! The types that openraft is configured with.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use openraft::raft::responder::Responder;
use openraft::{AsyncRuntime, SnapshotPolicy, TokioRuntime, alias};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use serde::{Deserialize, Serialize};

use crate::{ReplicaId, timing};

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Fragment,
        R = (),
        NodeId = ReplicaId,
        Node = MembersVersion,
        Responder<T> = Callback<T>,
        AsyncRuntime = Seeded,
);

/// Each member carries the latest version of the wanted members that any leader has acted on.
pub(crate) type MembersVersion = u32;
pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type Membership = alias::StoredMembershipOf<Types>;

/// One Raft entry's share of a batch, which is usually all of it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fragment {
    /// Counts the fragments of one leadership from one.
    pub sequence: u64,
    pub ends_batch: bool,
    pub bytes: Bytes,
}

// openraft logs entries, and users' data stays out of logs.
impl fmt::Display for Fragment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "fragment {} of {} bytes", self.sequence, self.bytes.len())
    }
}

impl fmt::Debug for Fragment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Roughly the memory that an entry takes.
pub(crate) fn entry_bytes(entry: &Entry) -> usize {
    match &entry.payload {
        openraft::EntryPayload::Normal(fragment) => size_of::<Entry>() + fragment.bytes.len(),
        _ => size_of::<Entry>(),
    }
}

pub(crate) struct Callback<T>(pub Box<dyn FnOnce(T) + Send>);

impl<T: 'static> Responder<Types, T> for Callback<T> {
    fn on_complete(self, result: T) {
        (self.0)(result);
    }
}

pub(crate) fn config() -> openraft::Config {
    let millis = |duration: Duration| duration.as_millis() as u64;
    openraft::Config {
        heartbeat_interval: millis(timing::HEARTBEAT),
        election_timeout_min: millis(timing::ELECTION_MIN),
        election_timeout_max: millis(timing::LEASE),
        quorum_loss_probe_interval: Some(2 * millis(timing::LEASE)),
        // Until `Replica::allow_elections`.
        enable_elect: false,
        enable_pre_vote: Some(true),
        enable_local_lease_read: Some(true),
        // A restarted leader would otherwise skip the pre-vote and depose its successor.
        enable_leader_restore: Some(false),
        backoff: Some("20ms 40ms ...200ms".to_owned()),
        max_payload_entries: 4096,
        // A full channel would stop heartbeats. Its items are small, and followers are throttled.
        state_machine_channel_size: Some(1 << 24),
        // The node decides on snapshots and purges, by the size of the log that groups share.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        install_snapshot_timeout: 24 * 3_600_000,
        ..Default::default()
    }
}

/// tokio, with election timeouts drawn from the generator that the simulator seeds.
#[derive(Debug)]
pub(crate) struct Seeded(TokioRuntime);

impl AsyncRuntime for Seeded {
    type JoinError = <TokioRuntime as AsyncRuntime>::JoinError;
    type JoinHandle<T: Send + 'static> = <TokioRuntime as AsyncRuntime>::JoinHandle<T>;
    type Sleep = <TokioRuntime as AsyncRuntime>::Sleep;
    type Instant = <TokioRuntime as AsyncRuntime>::Instant;
    type TimeoutError = <TokioRuntime as AsyncRuntime>::TimeoutError;
    type Timeout<R, T: Future<Output = R> + Send> = <TokioRuntime as AsyncRuntime>::Timeout<R, T>;
    type Mpsc = <TokioRuntime as AsyncRuntime>::Mpsc;
    type Watch = <TokioRuntime as AsyncRuntime>::Watch;
    type Oneshot = <TokioRuntime as AsyncRuntime>::Oneshot;
    type Mutex<T: Send + 'static> = <TokioRuntime as AsyncRuntime>::Mutex<T>;
    type ThreadLocalRng = SmallRng;

    fn thread_rng() -> SmallRng {
        SmallRng::seed_from_u64(fastrand::u64(..))
    }

    fn spawn<T>(future: T) -> Self::JoinHandle<T::Output>
    where
        T: Future<Output: Send + 'static> + Send + 'static,
    {
        TokioRuntime::spawn(future)
    }

    fn sleep(duration: Duration) -> Self::Sleep {
        TokioRuntime::sleep(duration)
    }

    fn sleep_until(deadline: Self::Instant) -> Self::Sleep {
        TokioRuntime::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R> + Send>(limit: Duration, future: F) -> Self::Timeout<R, F> {
        TokioRuntime::timeout(limit, future)
    }

    fn timeout_at<R, F>(deadline: Self::Instant, future: F) -> Self::Timeout<R, F>
    where
        F: Future<Output = R> + Send,
    {
        TokioRuntime::timeout_at(deadline, future)
    }

    fn is_panic(error: &Self::JoinError) -> bool {
        TokioRuntime::is_panic(error)
    }

    fn new(threads: usize) -> Self {
        Self(TokioRuntime::new(threads))
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, future: F) -> T {
        self.0.block_on(future)
    }
}
