//! A process: a tokio runtime whose clock and tasks move only when it is stepped.
//!
//! Dropping it is a crash, and not stepping it is a pause.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use quorate_storage::Workers;
use tokio::runtime::{Builder, RngSeed, Runtime};
use tokio::task::JoinHandle;

use crate::clock::now_ms;

/// A process with no input is stepped this often, so its timers may fire this late.
const IDLE_STEP_MS: u64 = 4;
/// More than this in one step is a loop that never waits.
const MAX_POLLS: u64 = 200_000;

pub(crate) struct Process {
    runtime: Runtime,
    activity: Arc<Activity>,
    pub jobs: Arc<Jobs>,
    stepped_at_ms: u64,
    pub has_input: bool,
}

#[derive(Default)]
struct Activity {
    is_idle: AtomicBool,
    stepper: AtomicWaker,
    polls: AtomicU64,
}

/// The result of a task that the simulator started in a process.
pub(crate) struct Pending<T>(JoinHandle<T>);

impl<T> Pending<T> {
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// `None` if the task still runs, or ended with its process.
    pub fn result(self) -> Option<T> {
        self.0.now_or_never()?.ok()
    }
}

impl Process {
    pub fn new() -> Self {
        let activity = Arc::new(Activity::default());
        let (parked, polled) = (activity.clone(), activity.clone());
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .rng_seed(RngSeed::from_bytes(&fastrand::u64(..).to_le_bytes()))
            .on_thread_park(move || {
                parked.is_idle.store(true, Relaxed);
                parked.stepper.wake();
            })
            .on_before_task_poll(move |_| {
                assert!(polled.polls.fetch_add(1, Relaxed) < MAX_POLLS, "a task spins");
            })
            .build()
            .expect("a runtime without I/O needs nothing of the system");
        Self { runtime, activity, jobs: Arc::default(), stepped_at_ms: now_ms(), has_input: true }
    }

    pub fn spawn<T: Send + 'static>(
        &mut self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> Pending<T> {
        self.has_input = true;
        Pending(self.runtime.spawn(task))
    }

    /// Runs `look` with this process's clock.
    pub fn enter<T>(&self, look: impl FnOnce() -> T) -> T {
        let _entered = self.runtime.enter();
        look()
    }

    pub fn is_due(&self) -> bool {
        self.has_input || now_ms() >= self.stepped_at_ms + IDLE_STEP_MS || self.jobs.has_due()
    }

    /// Moves the clock by `rate` thousandths of the true time since the last step, and runs until
    /// every task waits. Nothing more runs after a job that leaves `is_alive` false.
    pub fn step(&mut self, rate: u64, is_alive: impl Fn() -> bool) {
        let elapsed = Duration::from_micros((now_ms() - self.stepped_at_ms) * rate);
        (self.stepped_at_ms, self.has_input) = (now_ms(), false);
        let activity = &self.activity;
        activity.polls.store(0, Relaxed);
        self.runtime.block_on(async {
            tokio::time::advance(elapsed).await;
            while let Some(job) = self.jobs.take_due() {
                job();
                if !is_alive() {
                    return;
                }
            }
            activity.is_idle.store(false, Relaxed);
            poll_fn(|context| {
                activity.stepper.register(context.waker());
                if activity.is_idle.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
        });
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Jobs hold the log, which holds the queue of jobs.
        let waiting = self.jobs.0.lock().waiting.take();
        self.enter(|| drop(waiting));
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// Worker threads. Each job runs whole, after a random delay, so jobs overtake each other.
pub(crate) struct Jobs(Mutex<Queue>);

struct Queue {
    /// By due time and then arrival. `None` once the process is gone.
    waiting: Option<BTreeMap<(u64, u64), Job>>,
    arrivals: u64,
    slowness_ms: u64,
}

impl Default for Jobs {
    fn default() -> Self {
        Self(Mutex::new(Queue { waiting: Some(BTreeMap::new()), arrivals: 0, slowness_ms: 0 }))
    }
}

impl Jobs {
    /// Makes later jobs take from half of this time to all of it.
    pub fn set_slowness(&self, slowness_ms: u64) {
        self.0.lock().slowness_ms = slowness_ms;
    }

    fn has_due(&self) -> bool {
        let queue = self.0.lock();
        let first = queue.waiting.as_ref().and_then(BTreeMap::first_key_value);
        first.is_some_and(|((due_ms, _), _)| *due_ms <= now_ms())
    }

    fn take_due(&self) -> Option<Job> {
        self.has_due().then(|| Some(self.0.lock().waiting.as_mut()?.pop_first()?.1))?
    }
}

impl Workers for Jobs {
    fn spawn(&self, job: Job) {
        let mut queue = self.0.lock();
        let usual_ms = if fastrand::u8(..32) == 0 { 12 } else { 2 };
        let slow_ms = fastrand::u64(queue.slowness_ms / 2..=queue.slowness_ms);
        queue.arrivals += 1;
        let key = (now_ms() + fastrand::u64(1..=usual_ms) + slow_ms, queue.arrivals);
        if let Some(waiting) = &mut queue.waiting {
            waiting.insert(key, job);
        }
    }
}
