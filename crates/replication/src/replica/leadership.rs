//! One leadership's batches, from sealing to their outcome.
//!
//! A batch is committed only by applying that very batch. It is lost only once an entry of a later
//! leadership applies without it. Anything else, a timeout above all, leaves its outcome unknown.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Poll, Waker};

use parking_lot::Mutex;
use quorate_storage::Workers;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use super::Environment;
use super::position::Position;
use super::slice::share;
use crate::raft_types::Fragment;
use crate::{BatchNumber, LeadershipId, Machine, Summary, timing};

/// Writes wait while this much is uncommitted.
const MAX_UNCOMMITTED_BYTES: usize = 8 << 20;
/// The most that Raft is given at once.
const MAX_PROPOSED_BYTES: usize = 4 << 20;
/// A batch is sealed when none is in flight, or, if it is this large, when one is.
const EARLY_SEAL_BYTES: usize = 4 << 10;

/// What became of a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Committed,
    /// It was not applied, and never will be.
    Lost,
    Unknown,
}

/// What is known of a leadership's batches at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub(super) committed: BatchNumber,
    /// The outcome of all later batches, once the leadership is over.
    rest: Option<Outcome>,
}

impl Progress {
    /// The last batch that has committed.
    pub fn committed(self) -> BatchNumber {
        self.committed
    }

    pub fn outcome(self, batch: BatchNumber) -> Outcome {
        if batch <= self.committed {
            Outcome::Committed
        } else {
            self.rest.unwrap_or(Outcome::Unknown)
        }
    }
}

/// Reasons not to take commands.
#[derive(Clone, Copy)]
pub(super) enum Pause {
    LeaseLapsed = 1,
    HandingOver = 2,
    Deposed = 4,
    Retired = 8,
    Undoing = 16,
}

pub struct Leadership {
    id: LeadershipId,
    fragment_bytes: usize,
    workers: Arc<dyn Workers>,
    pauses: AtomicU8,
    batches: Mutex<Batches>,
    /// Wakes the proposer.
    pub(super) work: Notify,
}

#[derive(Default)]
struct Batches {
    progress: Progress,
    last_sealed: BatchNumber,
    open_bytes: usize,
    /// The start of the open batch, while a turn has set it aside, and the state that it leads to.
    aside: (Vec<u8>, Summary),
    /// The batches between `progress.committed` and the open one.
    sealed: VecDeque<Sealed>,
    /// Their fragments that have not been applied, of which the first `proposed` are with Raft.
    fragments: VecDeque<Fragment>,
    proposed: usize,
    was_rejected: bool,
    last_sequence: u64,
    last_applied_at: Option<Instant>,
    sealed_bytes: usize,
    waiters: Vec<(BatchNumber, Waker)>,
}

struct Sealed {
    summary: Summary,
    on_commit: Vec<oneshot::Sender<Position>>,
}

impl Leadership {
    pub(super) fn new(id: LeadershipId, env: &Environment) -> Self {
        let (pauses, batches, work) = Default::default();
        Self {
            id,
            fragment_bytes: env.fragment_bytes,
            workers: env.workers.clone(),
            pauses,
            batches,
            work,
        }
    }

    pub fn id(&self) -> LeadershipId {
        self.id
    }

    pub fn is_serving(&self) -> bool {
        self.pauses.load(Ordering::Acquire) == 0
    }

    /// Whether another leader has been heard of. Other reasons not to serve can pass.
    pub fn is_deposed(&self) -> bool {
        self.is_paused(Pause::Deposed)
    }

    pub(super) fn is_paused(&self, pause: Pause) -> bool {
        self.pauses.load(Ordering::Acquire) & pause as u8 != 0
    }

    /// Gives whether that changed anything.
    pub(super) fn set_pause(&self, pause: Pause, is_set: bool) -> bool {
        let before = if is_set {
            self.pauses.fetch_or(pause as u8, Ordering::AcqRel)
        } else {
            self.pauses.fetch_and(!(pause as u8), Ordering::AcqRel)
        };
        (before & pause as u8 != 0) != is_set
    }

    /// The batch that writes must wait for, if too much is uncommitted.
    pub fn backlog(&self) -> Option<BatchNumber> {
        let batches = self.batches.lock();
        (batches.sealed_bytes + batches.open_bytes >= MAX_UNCOMMITTED_BYTES)
            .then(|| batches.progress.committed.next())
    }

    /// Waits for the outcome of `batch`, for as long as the group makes progress.
    pub async fn settle(&self, batch: BatchNumber) -> Progress {
        let progress = self.batches.lock().progress;
        if progress.outcome(batch) != Outcome::Unknown {
            return progress;
        }
        let mut since = Instant::now();
        loop {
            let settled = timeout_at(since + timing::HOLD, self.settled(batch)).await;
            let mut batches = self.batches.lock();
            match batches.last_applied_at {
                Some(at) if settled.is_err() && at > since => since = at,
                _ if settled.is_ok() => return batches.progress,
                _ => {
                    // Wakers of waits that timed out would pile up while a leader is cut off.
                    batches.waiters.drain(..).for_each(|(_, waker)| waker.wake());
                    return batches.progress;
                }
            }
        }
    }

    pub(super) fn settled(&self, batch: BatchNumber) -> impl Future<Output = ()> {
        poll_fn(move |context| {
            let mut batches = self.batches.lock();
            if batch <= batches.progress.committed || batches.progress.rest.is_some() {
                return Poll::Ready(());
            }
            batches.waiters.push((batch, context.waker().clone()));
            Poll::Pending
        })
    }

    pub(super) fn last_sealed(&self) -> BatchNumber {
        self.batches.lock().last_sealed
    }

    pub(super) fn note_open_bytes(&self, bytes: usize) {
        let mut batches = self.batches.lock();
        batches.open_bytes = bytes;
        if batches.should_seal() {
            self.work.notify_one();
        }
    }

    pub(super) fn should_seal(&self) -> bool {
        self.batches.lock().should_seal()
    }

    /// Closes the machine's open batch, if it holds anything.
    pub(super) fn seal(&self, machine: &mut dyn Machine) {
        let summary = machine.summary();
        self.seal_bytes(&mut self.batches.lock(), machine.open_batch(), summary);
    }

    /// Takes the machine's open batch, so that it can be sealed while the machine is busy.
    pub(super) fn set_aside(&self, machine: &mut dyn Machine) {
        let mut batches = self.batches.lock();
        std::mem::swap(&mut batches.aside.0, machine.open_batch());
        batches.aside.1 = machine.summary();
        batches.open_bytes = batches.aside.0.len();
        if batches.should_seal() {
            self.work.notify_one();
        }
    }

    /// Puts what is still set aside back in front of the open batch, and gives its length.
    pub(super) fn take_back(&self, machine: &mut dyn Machine) -> usize {
        let (aside, open) = (&mut self.batches.lock().aside.0, machine.open_batch());
        let length = aside.len();
        if length > 0 {
            aside.append(open);
            open.shrink_to(self.fragment_bytes);
            std::mem::swap(aside, open);
        }
        length
    }

    /// Closes the batch that is set aside, if any.
    pub(super) fn seal_aside(&self) {
        let mut batches = self.batches.lock();
        let (mut aside, summary) = std::mem::take(&mut batches.aside);
        self.seal_bytes(&mut batches, &mut aside, summary);
        batches.aside.0 = aside;
    }

    fn seal_bytes(&self, batches: &mut Batches, open: &mut Vec<u8>, summary: Summary) {
        if open.is_empty() {
            return;
        }
        let room = open.len().min(self.fragment_bytes);
        let mut rest = share(std::mem::replace(open, Vec::with_capacity(room)), &self.workers);
        batches.last_sealed = batches.last_sealed.next();
        batches.open_bytes = 0;
        batches.sealed_bytes += rest.len();
        batches.sealed.push_back(Sealed { summary, on_commit: Vec::new() });
        while !rest.is_empty() {
            let bytes = rest.split_to(rest.len().min(self.fragment_bytes));
            batches.last_sequence += 1;
            let sequence = batches.last_sequence;
            batches.fragments.push_back(Fragment { sequence, ends_batch: rest.is_empty(), bytes });
        }
        self.work.notify_one();
    }

    /// Gives the position of the last sealed batch once it commits, or `None` if it already has.
    pub(super) fn on_last_commit(&self) -> Option<oneshot::Receiver<Position>> {
        let mut batches = self.batches.lock();
        let is_over = batches.progress.rest.is_some();
        let last = batches.sealed.back_mut()?;
        let (sender, receiver) = oneshot::channel();
        if !is_over {
            last.on_commit.push(sender);
        }
        Some(receiver)
    }

    pub(super) fn next_proposal(&self) -> Option<Fragment> {
        let mut batches = self.batches.lock();
        let with_raft = batches.fragments.iter().take(batches.proposed);
        if with_raft.map(|fragment| fragment.bytes.len()).sum::<usize>() >= MAX_PROPOSED_BYTES {
            return None;
        }
        let next =
            batches.fragments.get(batches.proposed).filter(|_| !batches.was_rejected)?.clone();
        batches.proposed += 1;
        Some(next)
    }

    /// Raft refused a fragment, so it and all after it must be proposed again.
    pub(super) fn rejected(&self, sequence: u64) {
        let mut batches = self.batches.lock();
        if let Some(at) = batches.fragments.iter().position(|f| f.sequence == sequence) {
            batches.proposed = batches.proposed.min(at);
            batches.was_rejected = true;
            self.work.notify_one();
        }
    }

    pub(super) fn take_rejection(&self) -> bool {
        std::mem::take(&mut self.batches.lock().was_rejected)
    }

    /// Notes that this leadership's entries have been applied up to `position`. `publish` gets the
    /// summary of a batch that this completes, before anyone hears of the commit.
    pub(super) fn applied(&self, position: &Position, publish: impl FnOnce(Option<Summary>)) {
        let mut batches = self.batches.lock();
        let fragment = batches.fragments.pop_front_if(|next| next.sequence == position.sequence);
        let sealed =
            fragment.as_ref().filter(|f| f.ends_batch).and_then(|_| batches.sealed.pop_front());
        publish(sealed.as_ref().map(|sealed| sealed.summary));
        let Some(fragment) = fragment else { return };
        batches.proposed = batches.proposed.saturating_sub(1);
        batches.sealed_bytes -= fragment.bytes.len();
        batches.last_applied_at = Some(Instant::now());
        if batches.should_seal() || batches.proposed < batches.fragments.len() {
            self.work.notify_one();
        }

        let Some(sealed) = sealed else { return };
        let committed = batches.progress.committed.next();
        batches.progress.committed = committed;
        sealed.on_commit.into_iter().for_each(|sender| _ = sender.send(position.clone()));
        let released = batches.waiters.extract_if(.., |(batch, _)| *batch <= committed);
        released.for_each(|(_, waker)| waker.wake());
    }

    /// Gives every batch that has not committed, sealed or not, the outcome `rest`.
    pub(super) fn end(&self, rest: Outcome) -> Progress {
        self.set_pause(Pause::Deposed, true);
        let mut batches = self.batches.lock();
        batches.progress.rest.get_or_insert(rest);
        batches.fragments.clear();
        batches.sealed.iter_mut().for_each(|sealed| sealed.on_commit.clear());
        batches.waiters.drain(..).for_each(|(_, waker)| waker.wake());
        self.work.notify_one();
        batches.progress
    }
}

impl Batches {
    fn should_seal(&self) -> bool {
        match self.sealed.len() {
            0 => self.open_bytes > 0,
            1 => self.open_bytes >= EARLY_SEAL_BYTES,
            _ => false,
        }
    }
}
