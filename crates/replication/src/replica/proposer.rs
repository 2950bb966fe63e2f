//! Seals a leader's batches when the pipeline has room, and gives them to Raft in order.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use openraft::raft::ClientWriteResult;

use super::slice::Slice;
use super::{Leadership, Replica};
use crate::raft_types::{Callback, Fragment, Types};

const RETRY_DELAY: Duration = Duration::from_millis(10);
/// Proposals wait while this much is queued for the local disk, which followers may outrun.
const MAX_UNSYNCED_BYTES: usize = 32 << 20;

impl Replica {
    pub(super) async fn propose_batches(self) {
        let mut leaderships = self.core.leadership.subscribe();
        loop {
            let leadership = leaderships.borrow_and_update().clone();
            if let Some(leadership) = leadership {
                self.propose_until_deposed(&leadership).await;
            }
            leaderships.changed().await.expect("the sender is in `self`");
        }
    }

    async fn propose_until_deposed(&self, leadership: &Arc<Leadership>) {
        while !leadership.is_deposed() {
            self.propose_sealed(leadership).await;
            if leadership.should_seal() {
                // A slow command ahead in the queue seals what came before it, or sets it aside.
                let mut lock = pin!(self.core.machine.lock());
                let mut guarded = loop {
                    tokio::select! {
                        biased;
                        guarded = &mut lock => break guarded,
                        () = leadership.work.notified() => self.propose_sealed(leadership).await,
                    }
                };
                if !guarded.leadership.as_ref().is_some_and(|it| Arc::ptr_eq(it, leadership)) {
                    return;
                }
                leadership.seal(&mut *guarded.machine);
            } else {
                leadership.work.notified().await;
            }
        }
    }

    async fn propose_sealed(&self, leadership: &Arc<Leadership>) {
        let mut slice = Slice::default();
        while !leadership.is_deposed() {
            if leadership.take_rejection() {
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            }
            if leadership.should_seal() {
                leadership.seal_aside();
            }
            let Some(fragment) = leadership.next_proposal() else { return };
            slice.add(fragment.bytes.len());
            self.propose(leadership, fragment).await;
            slice.give_way().await;
        }
    }

    async fn propose(&self, leadership: &Arc<Leadership>, fragment: Fragment) {
        self.core.pace_intake(fragment.bytes.len()).await;
        let wal = &self.core.env.wal;
        if wal.queued_bytes() > MAX_UNSYNCED_BYTES {
            wal.sync().await;
        }
        let (sequence, proposer) = (fragment.sequence, leadership.clone());
        let responder = Callback(Box::new(move |result: ClientWriteResult<Types>| {
            if result.is_err() {
                proposer.rejected(sequence);
            }
        }));
        let write = self.raft.write(fragment).with_leader(leadership.id()).responder(responder);
        if let Err(error) = write.await {
            self.core.fail(error);
        }
    }
}
