//! Sets.

mod algebra;
mod members;
mod random;

use quorate_types::element::{Element, Elements, Text};

use super::prelude::*;

pub(super) const FILES: &[&[Command]] = &[members::COMMANDS, random::COMMANDS, algebra::COMMANDS];

/// Members copied out of their sets, to be used once those may change.
#[derive(Default)]
struct Copies(Vec<u8>);

impl Copies {
    fn push(&mut self, member: &[u8]) {
        Element::new(member).write(&mut self.0);
    }

    fn iter(&self) -> impl Iterator<Item = Text<'_>> {
        Elements(&self.0).map(Element::text)
    }
}
