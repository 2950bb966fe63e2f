use std::io;
use std::time::Duration;

use quorate_commands::{Config, Link, Operating};

use super::FakeHost;

impl Operating for FakeHost {
    fn config(&self) -> Config {
        Config::of(&self.registry)
    }

    fn reset_statistics(&self) {}

    /// Random requests must reach no server.
    fn connect(&self, _: &str, _: u16, _: Duration) -> io::Result<Box<dyn Link>> {
        Err(io::ErrorKind::NetworkUnreachable.into())
    }
}
