//! Not built yet.

use super::prelude::*;

pub(super) const COMMANDS: &[Command] = &[];
