use quorate_commands::Scripting;

use crate::local::FakeHost;

impl Scripting for FakeHost {}
