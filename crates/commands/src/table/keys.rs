//! Which of a request's arguments are keys, and what the command does to them.

use std::iter::StepBy;
use std::ops::Range;

use quorate_keyspace::{MAX_KEY_BYTES, Slot};
use quorate_resp::{Request, parse_integer};

use super::{Command, Cost};
use crate::CommandError;

/// What a command does to a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Looks at the key, but does not show its value.
    Inspect,
    Read,
    /// Adds to the value, and changes nothing that is there.
    Extend,
    /// Changes the value or deadline without showing it.
    Update,
    ReadAndUpdate,
    ReadAndDelete,
    /// Deletes the key, depending on its value.
    CheckAndDelete,
    Delete,
    Replace,
    /// Writes the key only if it is missing.
    Create,
}

impl Access {
    /// The flags of a key specification.
    pub(crate) fn words(self) -> &'static [&'static str] {
        match self {
            Self::Inspect => &["RO"],
            Self::Read => &["RO", "access"],
            Self::Extend => &["RW", "insert"],
            Self::Update => &["RW", "update"],
            Self::ReadAndUpdate => &["RW", "access", "update"],
            Self::ReadAndDelete => &["RW", "access", "delete"],
            Self::CheckAndDelete => &["RW", "delete"],
            Self::Delete => &["RM", "delete"],
            Self::Replace => &["OW", "update"],
            Self::Create => &["OW", "insert"],
        }
    }

    /// The key at this argument.
    pub(crate) const fn at(self, start: usize) -> KeySpec {
        KeySpec { start, step: 1, extent: Extent::Fixed(1), access: self, narrow: None }
    }

    /// The first `count` arguments.
    pub(crate) const fn first(self, count: usize) -> KeySpec {
        KeySpec { extent: Extent::Fixed(count), ..self.at(1) }
    }

    /// Every `step`th argument, from the first.
    pub(crate) const fn every(self, step: usize) -> KeySpec {
        KeySpec { step, extent: Extent::ToEnd, ..self.at(1) }
    }

    /// As many keys as the first argument says, `step` apart.
    pub(crate) const fn counted(self, step: usize) -> KeySpec {
        KeySpec { step, extent: Extent::Counted, ..self.at(1) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Fixed(usize),
    ToEnd,
    /// The argument at `start` is the number of keys, and they follow it.
    Counted,
}

/// A run of keys that a command treats alike.
#[derive(Clone, Copy)]
pub(crate) struct KeySpec {
    pub(crate) start: usize,
    pub(crate) step: usize,
    pub(crate) extent: Extent,
    /// The most that any form of the command does.
    pub(crate) access: Access,
    /// What one request does, where that depends on its options.
    pub(crate) narrow: Option<fn(Request) -> Access>,
}

impl KeySpec {
    pub(crate) const fn or_less(self, narrow: fn(Request) -> Access) -> Self {
        Self { narrow: Some(narrow), ..self }
    }

    pub(crate) fn access_of(&self, request: Request) -> Access {
        self.narrow.map_or(self.access, |narrow| narrow(request))
    }

    /// Where the keys are, in a request of the right arity.
    pub(crate) fn positions(&self, request: Request) -> Result<StepBy<Range<usize>>, CommandError> {
        let range = match self.extent {
            Extent::Fixed(count) => self.start..self.start + count,
            Extent::ToEnd => self.start..request.len(),
            Extent::Counted => {
                let count = parse_integer(request.get(self.start))
                    .filter(|count| (1..=i32::MAX.into()).contains(count))
                    .ok_or(CommandError::InvalidKeyCount)?;
                let first = self.start + 1;
                let last = first + (count as usize - 1) * self.step;
                if last >= request.len() {
                    return Err(CommandError::WrongPairCount);
                }
                first..last + 1
            }
        };
        Ok(range.step_by(self.step))
    }
}

impl Command {
    /// The one slot that a request's keys are in. Only for a `Handler::Slot` command.
    #[inline(always)]
    pub fn slot(&self, request: Request) -> Result<Slot, CommandError> {
        match self.key_specs {
            [KeySpec { start, extent: Extent::Fixed(1), .. }] => slot_of(request.get(*start)),
            _ => self.common_slot(request),
        }
    }

    fn common_slot(&self, request: Request) -> Result<Slot, CommandError> {
        let mut common = None;
        for spec in self.key_specs {
            for position in spec.positions(request)? {
                let slot = slot_of(request.get(position))?;
                if *common.get_or_insert(slot) != slot {
                    return Err(CommandError::CrossSlot);
                }
            }
        }
        common.ok_or(CommandError::NoKeyArguments)
    }

    /// The keys of a request that resolved to this command. A bad key count gives none.
    pub fn keys<'a>(&self, request: Request<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let runs = self.key_specs.iter().filter_map(move |spec| spec.positions(request).ok());
        runs.flatten().map(move |position| request.get(position))
    }

    /// The cost of one request: `SET` and `DELEX` read the old value only when an option asks.
    #[inline]
    pub fn cost_of(&self, request: Request) -> Cost {
        let reads_value = |spec: &KeySpec| {
            spec.narrow
                .is_some_and(|narrow| !matches!(narrow(request), Access::Replace | Access::Delete))
        };
        if self.key_specs.iter().any(reads_value) { self.cost.max(Cost::Value) } else { self.cost }
    }
}

#[inline(always)]
fn slot_of(key: &[u8]) -> Result<Slot, CommandError> {
    if key.len() > MAX_KEY_BYTES { Err(CommandError::KeyTooLong) } else { Ok(Slot::of(key)) }
}
