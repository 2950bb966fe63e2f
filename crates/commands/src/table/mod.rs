//! A row of the command table: all that dispatch, routing and `COMMAND` know of a command.
//!
//! Rows are written beside their handlers, in `families`, and are put together at compile time.

mod handler;
mod key_use;
mod keys;
mod lookup;
mod traits;

pub use handler::{
    CompoundHandler, ConnectionHandler, Handler, NodeHandler, RegistryHandler, SlotHandler,
    TopicHandler,
};
pub(crate) use keys::{Access, Extent, KeySpec};
pub use lookup::{commands, resolve};
pub(crate) use lookup::{find, find_row};
pub(crate) use traits::{Category, Flag, Group, Tip};

use handler::{CompoundFn, ConnectionFn, NodeFn, RegistryFn, SlotFn, TopicFn};
use key_use::KeyUse;

use crate::TransactionStep;

/// How a command's running time grows, beyond the size of its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    Constant,
    /// With the length of its keys' strings, or of single elements. Work that grows with the number
    /// of elements is paid from a [`Budget`](crate::Budget) instead.
    Value,
    /// With the number of keys on the node, or faster than its input.
    Unbounded,
}

/// How many arguments a command takes, counting its name.
#[derive(Clone, Copy)]
pub(crate) enum Arity {
    Exactly(u8),
    AtLeast(u8),
}

impl Arity {
    #[inline]
    pub(crate) fn allows(self, count: usize) -> bool {
        match self {
            Self::Exactly(required) => count == usize::from(required),
            Self::AtLeast(required) => count >= usize::from(required),
        }
    }
}

/// One command or subcommand.
#[derive(Clone, Copy)]
pub struct Command {
    pub handler: Handler,
    /// The cost of its plain form. [`Command::cost_of`] also weighs a request's options.
    pub cost: Cost,
    /// For a [`Handler::Node`] that answers with a list: it may run on one group at a time, with the
    /// lists then joined, so that it holds up only one.
    pub is_divisible: bool,
    pub(crate) name: &'static str,
    pub(crate) arity: Arity,
    pub(crate) key_specs: &'static [KeySpec],
    pub(crate) subcommands: &'static [Command],
    pub(crate) group: Group,
    pub(crate) tips: &'static [Tip],
    /// The arguments after the name, in the notation of `introspection::usage`.
    pub(crate) usage: &'static str,
    pub(crate) summary: &'static str,
    flags: u32,
    /// The ACL categories that do not follow from `flags`.
    categories: u32,
}

impl Command {
    /// In lower case. A subcommand's is `command|subcommand`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    #[inline]
    pub fn is_write(&self) -> bool {
        self.has(Flag::Write)
    }

    /// Whether it is a write, may run one, or publishes. Such a command must not run twice.
    pub fn may_write(&self) -> bool {
        self.is_write()
            || matches!(self.name, "publish" | "spublish")
            || (matches!(self.handler, Handler::Compound(_)) && !self.has(Flag::ReadOnly))
    }

    /// Whether it sends data to another server. It may only run once that data has committed.
    pub fn exports_data(&self) -> bool {
        self.name == "migrate"
    }

    /// Whether only the leader of its keys' slot runs it. The pattern of `TOPIC LIST` is given out
    /// as a key only so that clients find a node.
    pub fn is_routed(&self) -> bool {
        self.name != "topic|list"
    }

    /// Whether it may add data, as opposed to only reading or removing it.
    #[inline]
    pub fn may_grow(&self) -> bool {
        self.has(Flag::DenyOom)
    }

    #[inline]
    pub fn allowed_before_auth(&self) -> bool {
        self.has(Flag::NoAuth)
    }

    #[inline]
    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.flags & 1 << flag as u32 != 0
    }

    pub(crate) fn is_in(&self, category: Category) -> bool {
        let implied = match category {
            Category::Read => self.has(Flag::ReadOnly) && self.group != Group::Scripting,
            Category::Write => self.has(Flag::Write),
            Category::Admin | Category::Dangerous => self.has(Flag::Admin),
            Category::Fast => self.has(Flag::Fast),
            Category::Slow => !self.has(Flag::Fast),
            Category::Blocking => self.has(Flag::Blocking),
            Category::PubSub => self.has(Flag::PubSub),
            _ => false,
        };
        implied || self.categories & 1 << category as u32 != 0
    }

    /// The word that picks this row: for a subcommand, the part after the bar.
    pub(crate) fn last_word(&self) -> &'static str {
        self.name.rsplit_once('|').map_or(self.name, |(_, word)| word)
    }
}

/// The ways to write a row.
impl Command {
    /// Reads the keys of one slot.
    pub(crate) const fn read(
        name: &'static str,
        arity: Arity,
        key_specs: &'static [KeySpec],
        run: SlotFn,
    ) -> Self {
        let handler = Handler::slot(name, KeyUse::new(name, key_specs, false), run);
        Self::new(name, arity, handler, key_specs).flags(&[Flag::ReadOnly])
    }

    /// May change the keys of one slot.
    pub(crate) const fn write(
        name: &'static str,
        arity: Arity,
        key_specs: &'static [KeySpec],
        run: SlotFn,
    ) -> Self {
        let handler = Handler::slot(name, KeyUse::new(name, key_specs, true), run);
        Self::new(name, arity, handler, key_specs).flags(&[Flag::Write])
    }

    /// Works on all the slots that the node leads.
    pub(crate) const fn node(name: &'static str, arity: Arity, run: NodeFn) -> Self {
        Self::new(name, arity, Handler::node(name, run), &[])
    }

    /// Touches no keys.
    pub(crate) const fn connection(name: &'static str, arity: Arity, run: ConnectionFn) -> Self {
        Self::new(name, arity, Handler::connection(name, run), &[])
    }

    /// Runs other commands, as one write.
    pub(crate) const fn compound(
        name: &'static str,
        arity: Arity,
        key_specs: &'static [KeySpec],
        run: CompoundFn,
    ) -> Self {
        Self::new(name, arity, Handler::compound(name, run), key_specs)
    }

    /// May change what all nodes share.
    pub(crate) const fn registry(name: &'static str, arity: Arity, run: RegistryFn) -> Self {
        Self::new(name, arity, Handler::registry(name, run), &[])
    }

    /// Works on the partitions of a topic, wherever they are.
    pub(crate) const fn topic(
        name: &'static str,
        arity: Arity,
        key_specs: &'static [KeySpec],
        parse: TopicFn,
    ) -> Self {
        Self::new(name, arity, Handler::topic(name, parse), key_specs)
            .flags(&[Flag::NoScript, Flag::NoMulti])
    }

    /// Begins, guards or ends a transaction.
    pub(crate) const fn transaction(
        name: &'static str,
        arity: Arity,
        step: TransactionStep,
    ) -> Self {
        Self::new(name, arity, Handler::Transaction(step), &[])
    }

    /// Does nothing without a subcommand.
    pub(crate) const fn container(name: &'static str, subcommands: &'static [Command]) -> Self {
        Self::connection(name, Arity::AtLeast(2), |_, _, args, _| Err(args.wrong_arity()))
            .subcommands(subcommands)
    }

    const fn new(
        name: &'static str,
        arity: Arity,
        handler: Handler,
        key_specs: &'static [KeySpec],
    ) -> Self {
        Self {
            handler,
            cost: Cost::Constant,
            is_divisible: false,
            name,
            arity,
            key_specs,
            subcommands: &[],
            group: Group::Server,
            tips: &[],
            usage: "",
            summary: "",
            flags: 0,
            categories: 0,
        }
    }

    pub(crate) const fn flags(mut self, mut flags: &[Flag]) -> Self {
        while let [flag, rest @ ..] = flags {
            self.flags |= 1 << *flag as u32;
            flags = rest;
        }
        self
    }

    pub(crate) const fn category(mut self, category: Category) -> Self {
        self.categories |= 1 << category as u32;
        self
    }

    /// For a row whose kind of handler does not call for keys.
    pub(crate) const fn key_specs(self, key_specs: &'static [KeySpec]) -> Self {
        Self { key_specs, ..self }
    }

    pub(crate) const fn cost(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    pub(crate) const fn divisible(self) -> Self {
        Self { is_divisible: true, ..self }
    }

    pub(crate) const fn tips(self, tips: &'static [Tip]) -> Self {
        Self { tips, ..self }
    }

    pub(crate) const fn subcommands(self, subcommands: &'static [Command]) -> Self {
        Self { subcommands, ..self }
    }

    pub(crate) const fn doc(self, usage: &'static str, summary: &'static str) -> Self {
        Self { usage, summary, ..self }
    }
}

impl std::fmt::Debug for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}
