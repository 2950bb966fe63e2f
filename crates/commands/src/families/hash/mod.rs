//! Not built yet.

use super::prelude::*;

pub(super) const FILES: &[&[Command]] = &[];
