//! Explains replies by writes of unknown outcome.
//!
//! Such a write has no deadline, so it is applied only when a reply needs it. Equal writes are
//! interchangeable, and so are those whose text no client ever saw: each such kind is used up in
//! the order in which it was sent. None of this loses an explanation.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::model::Budget;
use crate::string::{self, Value, integer, may_be_part_of_integer};
use crate::{Call, Operation, Outcome, Reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Breadth {
    /// Applies an append whose text was seen only where it was seen. This spares trying such
    /// appends in every order, but may miss an explanation, so only a pass counts.
    Likely,
    Complete,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Answer<'a> {
    pub call: &'a Call,
    pub reply: &'a Reply,
    pub at: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct World {
    value: Value,
    used: Used,
    /// When the latest of the used writes started. Nothing that follows can have returned before.
    not_before: u64,
}

/// How many writes of each kind have taken effect, by the kind's index.
type Used = BTreeMap<usize, usize>;

#[derive(Debug)]
struct Kind {
    call: Call,
    starts: Vec<u64>,
}

#[derive(Debug)]
pub(crate) struct UnknownWrites {
    kinds: Vec<Kind>,
    breadth: Breadth,
    seen: Seen,
}

impl UnknownWrites {
    pub fn new(operations: &[&Operation], breadth: Breadth) -> Self {
        let seen = Seen::new(operations);
        let mut kinds = Vec::<Kind>::new();
        for operation in operations {
            if operation.outcome != Outcome::Unknown || operation.call == Call::Get {
                continue;
            }
            let call = seen.blur_call(&operation.call);
            match kinds.iter_mut().find(|kind| kind.call == call) {
                Some(kind) => kind.starts.push(operation.started),
                None => kinds.push(Kind { call, starts: vec![operation.started] }),
            }
        }
        Self { kinds, breadth, seen }
    }

    /// The worlds that may follow `answer`, or `None` if the budget runs out.
    pub fn explain(&self, worlds: &[World], answer: Answer, budget: &Budget) -> Option<Vec<World>> {
        let need = Need::of(answer);
        let (mut visited, mut explained) = (Frontier::default(), Frontier::default());
        let in_time = worlds.iter().filter(|world| world.not_before <= answer.at);
        let mut queue: VecDeque<_> = in_time.map(|world| (world.clone(), true)).collect();
        while let Some((world, is_first)) = queue.pop_front() {
            if !visited.add(&world, budget)? {
                continue;
            }
            if let Some((value, reply)) = string::run(answer.call, &world.value)
                && reply == *answer.reply
            {
                explained.add(&World { value, ..world.clone() }, budget)?;
                // Only an append carries over more of the old value than its reply tells.
                if !matches!(answer.call, Call::Append(_)) {
                    continue;
                }
            }
            budget.spend(self.kinds.len())?;
            for (index, kind) in self.kinds.iter().enumerate() {
                // An overwrite would waste the writes before it.
                if is_first || !matches!(kind.call, Call::Set(_) | Call::Delete) {
                    let next = self.apply(index, &world, answer.at, &need);
                    queue.extend(next.map(|next| (next, false)));
                }
            }
        }
        Some(explained.0.into_values().flatten().collect())
    }

    fn apply(&self, index: usize, world: &World, deadline: u64, need: &Need) -> Option<World> {
        let Kind { call, starts } = &self.kinds[index];
        let count = world.used.get(&index).copied().unwrap_or(0);
        let started = *starts.get(count).filter(|started| **started <= deadline)?;
        let (value, _) = string::run(call, &world.value)?;
        if value == world.value || value.as_deref().is_some_and(|it| !self.may_meet(it, need)) {
            return None;
        }
        if let (Breadth::Likely, Call::Append(suffix), Some(text)) = (self.breadth, call, &value)
            && !self.seen.is_blurred(suffix)
            && !self.seen.has_prefix(text)
        {
            return None;
        }
        let mut used = world.used.clone();
        used.insert(index, count + 1);
        Some(World { value, used, not_before: world.not_before.max(started) })
    }

    /// False only if no appends, increments and comparisons can turn `text` into what is needed.
    fn may_meet(&self, text: &str, need: &Need) -> bool {
        let any = |test: &dyn Fn(&Call) -> bool| self.kinds.iter().any(|kind| test(&kind.call));
        let may_count = may_be_part_of_integer(text) && any(&|it| matches!(it, Call::Increment(_)));
        let may_swap = || {
            any(&|call| match call {
                Call::CompareAndSet { expected, .. } => may_count || expected.starts_with(text),
                _ => false,
            })
        };
        let may_count_to = |target: &str| match (integer(text), integer(target)) {
            (Some(number @ 0..), Some(target)) if number > target => {
                any(&|call| matches!(call, Call::Increment(..0)))
            }
            (_, Some(_)) => true,
            (_, None) => any(&|call| matches!(call, Call::Append(_))),
        };
        match need {
            Need::Absent => false,
            Need::Text(target) => {
                target.starts_with(text) || (may_count && may_count_to(target)) || may_swap()
            }
            Need::Length(length) => text.len() as i64 <= *length || may_count || may_swap(),
            Need::Change => true,
        }
    }
}

/// What a reply says of the value before it.
enum Need {
    Absent,
    Text(String),
    Length(i64),
    /// Almost any value will do, other than the one that did not.
    Change,
}

impl Need {
    fn of(answer: Answer) -> Self {
        match (answer.call, answer.reply) {
            (Call::Get, Reply::Value(text))
            | (Call::CompareAndSet { expected: text, .. }, Reply::Ok) => Self::Text(text.clone()),
            (Call::Increment(amount), Reply::Integer(sum)) => {
                Self::Text(sum.wrapping_sub(*amount).to_string())
            }
            (Call::Append(suffix), Reply::Integer(length)) => {
                Self::Length(length.saturating_sub(suffix.len() as i64))
            }
            (Call::Delete, Reply::Integer(1)) | (Call::CompareAndSet { .. }, Reply::Nil) => {
                Self::Change
            }
            _ => Self::Absent,
        }
    }
}

/// Worlds by value, leaving out any that used all the writes that another did, and more.
#[derive(Default)]
struct Frontier(BTreeMap<Value, Vec<World>>);

impl Frontier {
    /// Tells whether the world was worth adding, or gives `None` if the budget runs out.
    fn add(&mut self, world: &World, budget: &Budget) -> Option<bool> {
        let is_within = |few: &Used, many: &Used| {
            few.iter().all(|(kind, count)| many.get(kind).is_some_and(|more| count <= more))
        };
        let rivals = self.0.entry(world.value.clone()).or_default();
        budget.spend(1 + rivals.len())?;
        if rivals.iter().any(|rival| is_within(&rival.used, &world.used)) {
            return Some(false);
        }
        rivals.retain(|rival| !is_within(&world.used, &rival.used));
        rivals.push(world.clone());
        Some(true)
    }
}

/// The texts that were read from a key, or compared with it.
#[derive(Debug)]
struct Seen {
    texts: BTreeSet<String>,
    /// A character that is in none of them.
    filler: Option<char>,
    has_appends: bool,
    has_increments: bool,
}

impl Seen {
    fn new(operations: &[&Operation]) -> Self {
        let texts = operations.iter().filter_map(|it| match (&it.call, &it.outcome) {
            (Call::CompareAndSet { expected: text, .. }, _)
            | (_, Outcome::Returned { reply: Reply::Value(text), .. }) => Some(text.clone()),
            _ => None,
        });
        let texts: BTreeSet<String> = texts.collect();
        Self {
            filler: ('\0'..' ').find(|filler| !texts.iter().any(|text| text.contains(*filler))),
            texts,
            has_appends: operations.iter().any(|it| matches!(it.call, Call::Append(_))),
            has_increments: operations.iter().any(|it| matches!(it.call, Call::Increment(_))),
        }
    }

    fn has_prefix(&self, prefix: &str) -> bool {
        let next = self.texts.range(prefix.to_owned()..).next();
        next.is_some_and(|text| text.starts_with(prefix))
    }

    fn blur_call(&self, call: &Call) -> Call {
        let mut call = call.clone();
        if let Call::Set(text) | Call::Append(text) | Call::CompareAndSet { value: text, .. } =
            &mut call
            && let Some(filler) = self.filler
            && !self.matters(text)
        {
            *text = filler.to_string().repeat(if self.has_appends { text.len() } else { 1 });
        }
        call
    }

    /// Whether a reply may depend on more of this text than its length.
    fn matters(&self, text: &str) -> bool {
        text.is_empty()
            || (self.has_increments && may_be_part_of_integer(text))
            || self.texts.iter().any(|seen| seen.contains(text))
    }

    fn is_blurred(&self, text: &str) -> bool {
        self.filler.is_some_and(|filler| text.starts_with(filler))
    }
}
