use quorate_commands::Operating;

use crate::local::FakeHost;

impl Operating for FakeHost {}
