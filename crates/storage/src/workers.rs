//! Runs disk I/O and long computations away from the event loop.

use tokio::sync::oneshot;

/// Memory past this size takes too long to grow or free on the event loop.
pub const HUGE_BYTES: usize = 4 << 20;

/// Somewhere to run jobs that block.
pub trait Workers: Send + Sync {
    fn spawn(&self, job: Box<dyn FnOnce() + Send>);
}

impl dyn Workers {
    /// Starts `job` at once and gives its result. Dropping the future does not stop the job.
    pub fn run<T, F>(&self, job: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        self.spawn(Box::new(move || drop(sender.send(job()))));
        async {
            match receiver.await {
                Ok(result) => result,
                // Jobs are dropped only while the process is going down.
                Err(_) => std::future::pending().await,
            }
        }
    }
}

/// The blocking pool of a tokio runtime.
pub struct ThreadPool(pub tokio::runtime::Handle);

impl Workers for ThreadPool {
    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        self.0.spawn_blocking(job);
    }
}
