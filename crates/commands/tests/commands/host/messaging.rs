use std::time::Duration;

use quorate_commands::{Command, Messaging, Origin, Session};
use quorate_resp::Request;

use crate::local::FakeHost;

impl Messaging for FakeHost {
    fn is_observing(&self, _: &Session) -> bool {
        false
    }

    fn observe(&self, _: &mut Session, _: &'static Command, _: Request, _: Origin, _: Duration) {}
}
