//! One key as a model for porcupine, which orders the answered operations.
//!
//! Porcupine never sees a write of unknown outcome, since it would try each subset of them at each
//! step. The model's state is instead every world that the order so far allows.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::unknown::{Answer, Breadth, UnknownWrites, World};
use crate::{Operation, Outcome, Reason};

/// `operations` are those of one key, in the order in which they started.
pub(crate) fn search(operations: &[&Operation], steps: u64) -> Result<(), Reason> {
    let attempt = |breadth| Search::new(operations, breadth, steps).run(operations);
    let Err(likely) = attempt(Breadth::Likely) else { return Ok(()) };
    attempt(Breadth::Complete).map_err(|complete| match (complete, likely) {
        // The narrower search gets further with the same budget.
        (
            Reason::GaveUp { .. },
            Reason::NotLinearizable { stuck_at } | Reason::GaveUp { stuck_at },
        ) => Reason::GaveUp { stuck_at },
        _ => complete,
    })
}

#[derive(Debug)]
pub(crate) struct Budget(AtomicU64);

impl Budget {
    /// Gives `None` once nothing is left.
    pub fn spend(&self, steps: usize) -> Option<()> {
        let left = self.0.load(Relaxed).saturating_sub(steps as u64);
        self.0.store(left, Relaxed);
        (left > 0).then_some(())
    }
}

#[derive(Debug)]
struct Search {
    unknown: UnknownWrites,
    budget: Budget,
    /// The most operations placed before one that did not fit, and that one's index.
    furthest: AtomicUsize,
    stuck_at: AtomicUsize,
}

impl Search {
    fn new(operations: &[&Operation], breadth: Breadth, steps: u64) -> Self {
        Self {
            unknown: UnknownWrites::new(operations, breadth),
            budget: Budget(steps.into()),
            furthest: 0.into(),
            stuck_at: 0.into(),
        }
    }

    fn run(&self, operations: &[&Operation]) -> Result<(), Reason> {
        let mut turns = BTreeMap::<u32, usize>::new();
        let mut history = Vec::<porcupine_rs::Operation<Key>>::new();
        for (index, operation) in operations.iter().enumerate() {
            let Outcome::Returned { at, reply } = &operation.outcome else { continue };
            let turn = turns.entry(operation.client).or_default();
            let answer = Answer { call: &operation.call, reply, at: *at };
            history.push(porcupine_rs::Operation {
                client_id: Some(operation.client),
                call_time: signed(operation.started),
                return_time: signed(*at),
                op: Step { search: self, index, client: operation.client, turn: *turn, answer },
                metadata: None,
            });
            *turn += 1;
        }
        if porcupine_rs::check_operations(&history) {
            return Ok(());
        }
        let stuck_at = self.stuck_at.load(Relaxed);
        self.budget.spend(0).ok_or(Reason::GaveUp { stuck_at })?;
        Err(Reason::NotLinearizable { stuck_at })
    }
}

/// Keeps the order of any two times.
fn signed(time: u64) -> i64 {
    i64::MIN.wrapping_add_unsigned(time)
}

#[derive(Clone, Debug)]
struct Step<'a> {
    search: &'a Search,
    index: usize,
    client: u32,
    /// How many of the client's answered operations come before this one.
    turn: usize,
    answer: Answer<'a>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct State {
    placed: usize,
    turns: BTreeMap<u32, usize>,
    worlds: Vec<World>,
}

impl Step<'_> {
    fn take(&self, state: &State) -> Option<State> {
        let Search { unknown, budget, furthest, stuck_at } = self.search;
        budget.spend(1)?;
        if state.turns.get(&self.client).copied().unwrap_or(0) != self.turn {
            return None;
        }
        let worlds = unknown.explain(&state.worlds, self.answer, budget)?;
        let placed = state.placed + 1;
        if worlds.is_empty() {
            if furthest.fetch_max(placed, Relaxed) < placed {
                stuck_at.store(self.index, Relaxed);
            }
            return None;
        }
        // Porcupine keeps each state that it reaches, so this also bounds its memory.
        budget.spend(STEPS_PER_KEPT_WORLD * worlds.len())?;
        let mut turns = state.turns.clone();
        turns.insert(self.client, self.turn + 1);
        Some(State { placed, turns, worlds })
    }
}

const STEPS_PER_KEPT_WORLD: usize = 20;

#[derive(Clone)]
struct Key<'a>(PhantomData<&'a Search>);

impl<'a> porcupine_rs::Model for Key<'a> {
    type State = State;
    type Op = Step<'a>;
    type Metadata = ();

    fn init() -> State {
        State { worlds: vec![World::default()], ..State::default() }
    }

    fn step(state: &State, step: &Step<'a>) -> (bool, State) {
        step.take(state).map_or_else(|| (false, State::default()), |next| (true, next))
    }
}
