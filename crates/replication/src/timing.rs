//! The clocks of a group. They are not settings: lease reads are safe only if every node agrees.

use std::time::Duration;

pub const HEARTBEAT: Duration = Duration::from_millis(50);
pub const ELECTION_MIN: Duration = Duration::from_millis(150);
/// A follower votes for nobody else for this long after hearing from its leader.
pub const LEASE: Duration = Duration::from_millis(300);
/// The part of the lease that a leader relies on. The rest is the margin for clock drift.
pub const READ_LEASE: Duration = Duration::from_millis(250);
/// How long a request waits for a leader, or for a commit that makes no progress. It is just under
/// the shortest timeout of a common client.
pub const HOLD: Duration = Duration::from_millis(1800);
