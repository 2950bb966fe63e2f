//! The kinds of handler, by what each needs from the server.
//!
//! Running one adds exactly one reply, unless it is put off: an error takes the place of a partial
//! answer.

use quorate_keyspace::{Journal, Keyspace, NodeView, Slot, UnixMillis, View};
use quorate_resp::{MAX_REPLY_BYTES, Reply, Request};

use super::key_use::KeyUse;
use crate::args::Args;
use crate::families::topic::{Parsed, TopicRequest};
use crate::{Budget, CommandError, Deferral, Host, Registry, Scope, Session, TransactionStep};

pub(crate) type SlotFn = fn(&mut View, Args, &mut Reply) -> Result<(), CommandError>;
pub(crate) type NodeFn = fn(&mut NodeView, Args, &mut Reply) -> Result<(), CommandError>;
pub(crate) type ConnectionFn =
    fn(&mut Session, &dyn Host, Args, &mut Reply) -> Result<(), CommandError>;
pub(crate) type CompoundFn = fn(&mut Scope, Args, &mut Reply) -> Result<(), CommandError>;
pub(crate) type RegistryFn =
    fn(&mut Registry, &dyn Host, Args, &mut Reply) -> Result<(), CommandError>;
pub(crate) type TopicFn = for<'a> fn(&str, Args<'a>) -> Parsed<'a>;

/// The code of a command. It must be given the request that resolved to it.
#[derive(Clone, Copy)]
pub enum Handler {
    /// Needs the slot that [`Command::slot`](crate::Command::slot) names.
    Slot(SlotHandler),
    /// Needs every slot that the node leads.
    Node(NodeHandler),
    /// Needs no data.
    Connection(ConnectionHandler),
    /// Needs the group of its keys or, if it has none, every group that the node leads. It may run
    /// for long.
    Compound(CompoundHandler),
    /// Needs a copy of the registry. Its reply counts only if that copy then replaces the very
    /// version that it was made from; otherwise it runs again.
    Registry(RegistryHandler),
    /// Only parses. The server then has the leaders of the topic's partitions run stream commands.
    Topic(TopicHandler),
    /// Needs the connection's [`Transaction`](crate::Transaction).
    Transaction(TransactionStep),
}

impl Handler {
    pub(super) const fn slot(name: &'static str, key_use: KeyUse, function: SlotFn) -> Self {
        Self::Slot(SlotHandler { name: Name::new(name), key_use, function })
    }

    pub(super) const fn node(name: &'static str, function: NodeFn) -> Self {
        Self::Node(NodeHandler { name: Name::new(name), function })
    }

    pub(super) const fn connection(name: &'static str, function: ConnectionFn) -> Self {
        Self::Connection(ConnectionHandler { name: Name::new(name), function })
    }

    pub(super) const fn compound(name: &'static str, function: CompoundFn) -> Self {
        Self::Compound(CompoundHandler { name: Name::new(name), function })
    }

    pub(super) const fn topic(name: &'static str, function: TopicFn) -> Self {
        Self::Topic(TopicHandler { name: Name::new(name), function })
    }

    pub(super) const fn registry(name: &'static str, function: RegistryFn) -> Self {
        Self::Registry(RegistryHandler { name: Name::new(name), function })
    }
}

#[derive(Clone, Copy)]
pub struct SlotHandler {
    name: Name,
    key_use: KeyUse,
    function: SlotFn,
}

impl SlotHandler {
    /// Runs it to its end, however long that takes. A command that would wait finds nothing instead.
    pub fn run(self, view: &mut View, request: Request, reply: &mut Reply) {
        if let Err(Deferral::Blocked(wait)) = self.attempt(view, request, Budget::UNLIMITED, reply)
        {
            match &wait.last_try {
                Some(request) => self.run(view, request.to_requests().get(0), reply),
                None => wait.answer_at_once(reply),
            }
        }
    }

    /// A command that is put off has written no reply, and has changed nothing but expired data
    /// and what a blocked read notes of its consumer.
    #[inline]
    pub fn attempt(
        self,
        view: &mut View,
        request: Request,
        budget: Budget,
        reply: &mut Reply,
    ) -> Result<(), Deferral> {
        let args = self.name.args(request).with_budget(budget);
        let logged_bytes = view.logged_bytes();
        self.key_use.begin(view, request);
        match reply.all_or_nothing(MAX_REPLY_BYTES, |reply| (self.function)(view, args, reply)) {
            Ok(()) => {}
            Err(CommandError::Deferred(deferral)) => return Err(deferral),
            Err(error) => reply.error(error),
        }
        self.key_use.end(view, request, logged_bytes);
        Ok(())
    }

    /// Why a request whose keys cannot be found is wrong, in its handler's words.
    #[cold]
    pub(super) fn diagnose(self, request: Request) -> CommandError {
        let (mut keyspace, mut journal) = (Keyspace::new(0), Journal::default());
        let mut view = keyspace.view(Slot::of(b""), UnixMillis(0), &mut journal);
        match (self.function)(&mut view, self.name.args(request), &mut Reply::default()) {
            Ok(()) | Err(CommandError::Deferred(_)) => CommandError::Syntax,
            Err(error) => error,
        }
    }
}

#[derive(Clone, Copy)]
pub struct NodeHandler {
    name: Name,
    function: NodeFn,
}

impl NodeHandler {
    pub fn run(self, view: &mut NodeView, request: Request, reply: &mut Reply) {
        answer(reply, |reply| (self.function)(view, self.name.args(request), reply));
    }
}

#[derive(Clone, Copy)]
pub struct ConnectionHandler {
    name: Name,
    function: ConnectionFn,
}

impl ConnectionHandler {
    pub fn run(self, session: &mut Session, host: &dyn Host, request: Request, reply: &mut Reply) {
        answer(reply, |reply| (self.function)(session, host, self.name.args(request), reply));
    }
}

#[derive(Clone, Copy)]
pub struct CompoundHandler {
    name: Name,
    function: CompoundFn,
}

impl CompoundHandler {
    pub fn run(self, scope: &mut Scope, request: Request, reply: &mut Reply) {
        answer(reply, |reply| (self.function)(scope, self.name.args(request), reply));
    }
}

#[derive(Clone, Copy)]
pub struct RegistryHandler {
    name: Name,
    function: RegistryFn,
}

impl RegistryHandler {
    pub fn run(
        self,
        registry: &mut Registry,
        host: &dyn Host,
        request: Request,
        reply: &mut Reply,
    ) {
        answer(reply, |reply| (self.function)(registry, host, self.name.args(request), reply));
    }
}

#[derive(Clone, Copy)]
pub struct TopicHandler {
    name: Name,
    function: TopicFn,
}

impl TopicHandler {
    pub fn parse(self, request: Request<'_>) -> Result<TopicRequest<'_>, CommandError> {
        TopicRequest::parse(self.name.args(request), self.function)
    }
}

/// A command's name, and how many of a request's arguments spell it.
#[derive(Clone, Copy)]
struct Name {
    text: &'static str,
    words: usize,
}

impl Name {
    const fn new(text: &'static str) -> Self {
        let (mut words, mut bytes) = (1, text.as_bytes());
        while let [byte, rest @ ..] = bytes {
            words += (*byte == b'|') as usize;
            bytes = rest;
        }
        Self { text, words }
    }

    #[inline]
    fn args(self, request: Request) -> Args {
        Args::new(self.text, request, self.words)
    }
}

#[inline]
fn answer(reply: &mut Reply, run: impl FnOnce(&mut Reply) -> Result<(), CommandError>) {
    if let Err(error) = reply.all_or_nothing(MAX_REPLY_BYTES, run) {
        reply.error(error);
    }
}
