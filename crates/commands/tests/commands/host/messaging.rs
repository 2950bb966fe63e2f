use std::time::Duration;

use quorate_commands::{Command, Messaging, Origin, Paused, Session, Switchboard, Unblocking};
use quorate_keyspace::Slot;
use quorate_resp::Request;

use super::FakeHost;

/// The host of one connection, which nothing holds, blocks or watches.
impl Messaging for FakeHost {
    fn switchboard(&self) -> &Switchboard {
        &self.switchboard
    }

    fn refresh_interest(&self) {}

    fn serves(&self, _: Slot) -> bool {
        true
    }

    fn pause(&self, _: Paused, _: Duration) {}

    fn unpause(&self) {}

    fn unblock(&self, _: u64, _: Unblocking) -> bool {
        false
    }

    fn is_observing(&self, _: &Session) -> bool {
        false
    }

    fn observe(&self, _: &mut Session, _: &'static Command, _: Request, _: Origin, _: Duration) {}
}
