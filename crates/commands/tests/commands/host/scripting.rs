use quorate_commands::{LogLevel, Scripting, Scripts};

use super::FakeHost;

impl Scripting for FakeHost {
    fn scripts(&self) -> &Scripts {
        &self.scripts
    }

    fn log(&self, level: LogLevel, text: &str) {
        println!("{level:?}: {text}");
    }
}
