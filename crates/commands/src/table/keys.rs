//! Which of a request's arguments are keys, and what the command does to them.

use std::iter::StepBy;
use std::ops::Range;

use quorate_keyspace::{MAX_KEY_BYTES, Slot};
use quorate_resp::{Request, parse_integer};

use super::{Command, Cost, Handler};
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
    UpdateAndDelete,
    Delete,
    Replace,
    /// Writes the key only if it is missing.
    Create,
    /// May refresh a cache inside the value.
    ReadAndRefresh,
    ReadAndExtend,
    /// A channel, which is routed as a key is.
    NotAKey,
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
            Self::UpdateAndDelete => &["RW", "update", "delete"],
            Self::Delete => &["RM", "delete"],
            Self::Replace => &["OW", "update"],
            Self::Create => &["OW", "insert"],
            Self::ReadAndRefresh => &["RW", "access"],
            Self::ReadAndExtend => &["RW", "access", "insert"],
            Self::NotAKey => &["not_key"],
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
        KeySpec { step, extent: Extent::AllButLast(0), ..self.at(1) }
    }

    /// Every argument but the last.
    pub(crate) const fn all_but_last(self) -> KeySpec {
        KeySpec { extent: Extent::AllButLast(1), ..self.at(1) }
    }

    /// The key that `find` points at, if any. With a `keyword`, clients are told to look after it.
    pub(crate) const fn found(
        self,
        keyword: Option<&'static str>,
        find: fn(Request) -> Option<usize>,
    ) -> KeySpec {
        KeySpec { extent: Extent::Found { keyword, find }, ..self.at(1) }
    }

    /// The keys that `find` points at. Clients are told to look at one fixed place, or else after the
    /// last `keyword`.
    pub(crate) const fn chosen(
        self,
        keyword: Option<&'static str>,
        find: fn(Request) -> Range<usize>,
    ) -> KeySpec {
        KeySpec { extent: Extent::Chosen { keyword, find }, ..self.at(1) }
    }

    /// The first half of the arguments after a `keyword`, which `find` points at.
    pub(crate) const fn half_after(
        self,
        keyword: &'static str,
        find: fn(Request) -> Option<Range<usize>>,
    ) -> KeySpec {
        KeySpec { extent: Extent::Half { keyword, find }, ..self.at(1) }
    }

    /// As many keys as the first argument says, `step` apart.
    pub(crate) const fn counted(self, step: usize) -> KeySpec {
        KeySpec { step, extent: Extent::Counted, ..self.at(1) }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Extent {
    Fixed(usize),
    AllButLast(usize),
    /// The argument at `start` is the number of keys, and they follow it.
    Counted,
    Half {
        keyword: &'static str,
        find: fn(Request) -> Option<Range<usize>>,
    },
    Found {
        keyword: Option<&'static str>,
        find: fn(Request) -> Option<usize>,
    },
    Chosen {
        keyword: Option<&'static str>,
        find: fn(Request) -> Range<usize>,
    },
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
    /// The same, from the argument at `start` instead of the first.
    pub(crate) const fn from(self, start: usize) -> Self {
        Self { start, ..self }
    }

    pub(crate) const fn or_less(self, narrow: fn(Request) -> Access) -> Self {
        Self { narrow: Some(narrow), ..self }
    }

    pub(crate) fn access_of(&self, request: Request) -> Access {
        self.narrow.map_or(self.access, |narrow| narrow(request))
    }

    /// Where the keys are, in a request of the right arity. A bad count gives `None`.
    pub(crate) fn positions(&self, request: Request) -> Option<StepBy<Range<usize>>> {
        let range = match self.extent {
            Extent::Fixed(count) => self.start..self.start + count,
            Extent::AllButLast(count) => self.start..request.len() - count,
            Extent::Counted => {
                let count = parse_integer(request.get(self.start))
                    .filter(|count| (1..=i32::MAX.into()).contains(count))?;
                let first = self.start + 1;
                let last = first + (count as usize - 1) * self.step;
                (last < request.len()).then_some(first..last + 1)?
            }
            Extent::Chosen { find, .. } => find(request),
            Extent::Half { find, .. } => find(request)?,
            Extent::Found { find, .. } => find(request).map_or(0..0, |at| at..at + 1),
        };
        Some(range.step_by(self.step))
    }
}

impl Command {
    /// The one slot that a request's keys are in. Only for a `Handler::Slot` command.
    #[inline(always)]
    pub fn slot(&self, request: Request) -> Result<Slot, CommandError> {
        match self.key_specs {
            [KeySpec { start, extent: Extent::Fixed(1), .. }] => slot_of(request.get(*start)),
            _ => self.slot_if_any(request)?.ok_or_else(|| match self.handler {
                Handler::Slot(handler) => handler.diagnose(request),
                _ => CommandError::NoKeyArguments,
            }),
        }
    }

    /// The one slot that a request's keys are in, unless it has none or a bad count of them.
    pub fn slot_if_any(&self, request: Request) -> Result<Option<Slot>, CommandError> {
        if self.key_specs.iter().any(|spec| spec.positions(request).is_none()) {
            return Ok(None);
        }
        let mut common = None;
        for key in self.keys(request) {
            let slot = slot_of(key)?;
            if *common.get_or_insert(slot) != slot {
                return Err(CommandError::CrossSlot);
            }
        }
        Ok(common)
    }

    /// The keys of a request that resolved to this command. A bad key count gives none.
    pub fn keys<'a>(&self, request: Request<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let runs = self.key_specs.iter().filter_map(move |spec| spec.positions(request));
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
