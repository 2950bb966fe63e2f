//! The three kinds of handler, by what each needs from the server.
//!
//! Running one always adds exactly one reply: an error takes the place of a partial answer.

use quorate_keyspace::{NodeView, View};
use quorate_resp::{MAX_REPLY_BYTES, Reply, Request};

use crate::args::Args;
use crate::{CommandError, Host, Session};

pub(crate) type SlotFn = fn(&mut View, Args, &mut Reply) -> Result<(), CommandError>;
pub(crate) type NodeFn = fn(&mut NodeView, Args, &mut Reply) -> Result<(), CommandError>;
pub(crate) type ConnectionFn =
    fn(&mut Session, &dyn Host, Args, &mut Reply) -> Result<(), CommandError>;

/// The code of a command. It must be given the request that resolved to it.
#[derive(Clone, Copy)]
pub enum Handler {
    /// Needs the slot that [`Command::slot`](crate::Command::slot) names.
    Slot(SlotHandler),
    /// Needs every slot that the node leads.
    Node(NodeHandler),
    /// Needs no data.
    Connection(ConnectionHandler),
}

impl Handler {
    pub(super) const fn slot(name: &'static str, function: SlotFn) -> Self {
        Self::Slot(SlotHandler { name: Name::new(name), function })
    }

    pub(super) const fn node(name: &'static str, function: NodeFn) -> Self {
        Self::Node(NodeHandler { name: Name::new(name), function })
    }

    pub(super) const fn connection(name: &'static str, function: ConnectionFn) -> Self {
        Self::Connection(ConnectionHandler { name: Name::new(name), function })
    }
}

#[derive(Clone, Copy)]
pub struct SlotHandler {
    name: Name,
    function: SlotFn,
}

impl SlotHandler {
    #[inline]
    pub fn run(self, view: &mut View, request: Request, reply: &mut Reply) {
        answer(reply, |reply| (self.function)(view, self.name.args(request), reply));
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
