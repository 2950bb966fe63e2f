//! The rows of transactions. [`Transaction`](crate::Transaction) and the server run them.

use super::prelude::*;
use crate::TransactionStep;
use crate::table::Flag;

const STEP: &[Flag] = &[NoScript, Loading, Stale, Fast, AllowBusy];

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Transactions.of([
    Command::transaction("multi", Exactly(1), TransactionStep::Begin).flags(STEP)
        .doc("", "Queues the commands that follow."),
    Command::transaction("exec", Exactly(1), TransactionStep::Execute)
        .flags(&[NoScript, Loading, Stale, SkipSlowlog])
        .doc("", "Runs the queued commands as one, unless a watched key has changed."),
    Command::transaction("discard", Exactly(1), TransactionStep::Discard).flags(STEP)
        .doc("", "Drops the queued commands and the watches."),
    Command::transaction("watch", AtLeast(2), TransactionStep::Watch).flags(STEP)
        .key_specs(&[Inspect.every(1)])
        .doc("key...", "Makes the next EXEC do nothing if any of the keys changes."),
    Command::transaction("unwatch", Exactly(1), TransactionStep::Unwatch).flags(STEP)
        .doc("", "Drops the watches."),
]);
