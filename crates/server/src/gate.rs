//! Keeps clients from crowding out Raft on the event loop.
//!
//! The loop runs tasks in the order that they wake, so a heartbeat would wait behind every busy
//! connection at each of its steps. Connections therefore pay for their work from a shared
//! allowance, worth a millisecond or two, which is renewed only after the loop has been round once.

use std::sync::Arc;

use tokio::sync::{Notify, Semaphore};

/// In units of one small command.
const ALLOWANCE: u32 = 4096;
/// What it costs to read or write a socket, and to open or close one.
const SYSTEM_CALL_COST: usize = 16;
const SOCKET_COST: usize = 96;
const BYTES_FOR_EACH_UNIT: usize = 512;

pub(crate) struct Gate(Arc<Shared>);

struct Shared {
    allowance: Semaphore,
    is_spent: Notify,
}

impl Gate {
    pub fn start() -> Self {
        let shared = Arc::new(Shared { allowance: Semaphore::new(0), is_spent: Notify::new() });
        let gate = Self(shared.clone());
        tokio::spawn(async move {
            loop {
                shared.is_spent.notified().await;
                loop {
                    tokio::task::yield_now().await;
                    let allowance = &shared.allowance;
                    allowance.add_permits(ALLOWANCE as usize - allowance.available_permits());
                    // Waiters are served first, so some is left only if nobody waits.
                    if allowance.available_permits() > 0 {
                        break;
                    }
                }
            }
        });
        gate
    }

    /// Waits for the turn to open or close a connection.
    pub async fn pay_for_socket(&self) {
        self.pay(SOCKET_COST, 0).await;
    }

    /// Waits for this connection's turn to do that much work, and one system call.
    pub async fn pay(&self, commands: usize, bytes: usize) {
        let cost = SYSTEM_CALL_COST + commands + bytes / BYTES_FOR_EACH_UNIT;
        let cost = cost.min(ALLOWANCE as usize) as u32;
        if let Ok(paid) = self.0.allowance.try_acquire_many(cost) {
            return paid.forget();
        }
        self.0.is_spent.notify_one();
        self.0.allowance.acquire_many(cost).await.expect("it is never closed").forget();
    }
}
