//! What connections hear from each other.

use std::time::Duration;

use quorate_commands::{Command, Messaging, Origin, Session};
use quorate_keyspace::Notice;
use quorate_resp::Request;
use quorate_storage::GroupId;

use crate::Server;

impl Messaging for Server {
    fn is_observing(&self, _: &Session) -> bool {
        false
    }

    fn observe(&self, _: &mut Session, _: &'static Command, _: Request, _: Origin, _: Duration) {}
}

impl Server {
    /// Hears what a group that this node leads has committed, in order.
    pub(crate) async fn deliver(&self, _: GroupId, _: Vec<Notice>) {}

    /// Hears that a leadership here is over, after all its notices that are known to have committed.
    pub(crate) fn note_leadership_end(&self, _: GroupId) {}

    /// Sends what a command has published.
    pub(crate) fn publish(&self, _: quorate_keyspace::Message) {}
}
