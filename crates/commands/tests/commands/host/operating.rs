use quorate_commands::{Config, Operating};

use super::FakeHost;

impl Operating for FakeHost {
    fn config(&self) -> Config {
        Config::of(&self.registry)
    }

    fn reset_statistics(&self) {}
}
