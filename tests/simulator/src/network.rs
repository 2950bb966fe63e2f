//! TCP between simulated hosts.
//!
//! Each direction of a connection keeps its order. A cut link holds data back until it is mended,
//! as retransmission would, and swallows attempts to connect. A host without power says nothing,
//! and resets its old connections once it is back and hears from them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use quorate_replication::{Listener, Network, Socket};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::clock::now_ms;
use crate::host::HostId;

/// A writer waits while this much of what it sent is unread.
const WINDOW_BYTES: usize = 32 << 10;

#[derive(Clone, Default)]
pub(crate) struct Wires(Arc<Mutex<Links>>);

#[derive(Default)]
pub(crate) struct Links {
    /// From the first host to the second.
    cuts: BTreeSet<(HostId, HostId)>,
    unpowered: BTreeSet<HostId>,
    pub delays_ms: BTreeMap<HostId, u64>,
    /// A hash of every delivery and its time.
    pub trace: u64,
    ends: BTreeMap<EndId, End>,
    next_end: u64,
    backlogs: BTreeMap<String, Backlog>,
    /// When to look at which end's incoming packets.
    arrivals: BTreeSet<(u64, EndId)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EndId(u64);

impl EndId {
    fn other(self) -> Self {
        Self(self.0 ^ 1)
    }
}

enum Packet {
    Connect(String),
    Accept,
    Data(Vec<u8>),
    Finish,
    Reset,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Connecting,
    Open,
    /// The other end will send no more.
    Finished,
    Reset,
    /// No process holds this end.
    Closed,
}

struct End {
    host: HostId,
    phase: Phase,
    incoming: VecDeque<(u64, Packet)>,
    received: VecDeque<u8>,
    unread_bytes: usize,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl End {
    fn new(host: HostId, phase: Phase) -> Self {
        let (incoming, received) = Default::default();
        Self { host, phase, incoming, received, unread_bytes: 0, reader: None, writer: None }
    }

    fn wake(&mut self) {
        self.reader.take().into_iter().chain(self.writer.take()).for_each(Waker::wake);
    }
}

#[derive(Default)]
struct Backlog {
    ends: VecDeque<EndId>,
    acceptor: Option<Waker>,
}

impl Wires {
    pub fn links(&self) -> MutexGuard<'_, Links> {
        self.0.lock()
    }

    pub fn interface(&self, host: HostId) -> Interface {
        Interface { wires: self.clone(), host }
    }

    pub fn listen(&self, address: String) -> Box<dyn Listener> {
        self.links().backlogs.insert(address.clone(), Backlog::default());
        Box::new(Port { wires: self.clone(), address })
    }
}

impl Links {
    pub fn cut(&mut self, from: HostId, to: HostId) {
        self.cuts.insert((from, to));
    }

    pub fn is_cut(&self, from: HostId, to: HostId) -> bool {
        self.cuts.contains(&(from, to))
    }

    /// Mends the links to and from `host`.
    pub fn mend(&mut self, host: HostId) {
        self.cuts.retain(|(from, to)| *from != host && *to != host);
        self.retransmit();
    }

    pub fn set_power(&mut self, host: HostId, is_on: bool) {
        if !is_on {
            self.unpowered.insert(host);
        } else if self.unpowered.remove(&host) {
            self.retransmit();
        }
    }

    /// Breaks the connections of `host`, with whatever is on its way.
    pub fn disconnect(&mut self, host: HostId) {
        for id in self.ends_on(host).into_iter().flat_map(|id| [id, id.other()]) {
            let incoming = &mut self.end(id).incoming;
            incoming.truncate(fastrand::usize(..=incoming.len()));
            self.post(id, Packet::Reset);
        }
    }

    /// Closes the ports and sockets of a process that is ending. Its runtime would drop them in
    /// an order that depends on earlier runs.
    pub fn close_all(&mut self, host: HostId) {
        self.backlogs.retain(|address, _| HostId::at(address) != Some(host));
        self.ends_on(host).into_iter().for_each(|id| self.close(id));
    }

    /// Delivers what is due, and reports each host that got something.
    pub fn deliver(&mut self, mut on_input: impl FnMut(HostId)) {
        while let Some(&(at_ms, id)) = self.arrivals.first()
            && at_ms <= now_ms()
        {
            self.arrivals.pop_first();
            let Some(to) = self.ends.get(&id).map(|end| end.host) else { continue };
            let from = self.end(id.other()).host;
            if self.is_cut(from, to) || self.unpowered.contains(&to) {
                self.end(id).incoming.retain(|(_, packet)| !matches!(packet, Packet::Connect(_)));
                continue;
            }
            while let Some((_, packet)) = self.end(id).incoming.pop_front_if(|it| it.0 <= now_ms())
            {
                self.receive(id, packet);
            }
            on_input(to);
        }
    }

    fn receive(&mut self, id: EndId, packet: Packet) {
        let size = if let Packet::Data(bytes) = &packet { bytes.len() as u64 } else { 0 };
        self.trace = (self.trace.rotate_left(23) ^ now_ms() << 40 ^ id.0 << 20 ^ size)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let end = self.ends.get_mut(&id).expect("the caller found it");
        match (packet, end.phase) {
            (Packet::Connect(address), _) => {
                let Some(backlog) = self.backlogs.get_mut(&address) else {
                    return self.post(id.other(), Packet::Reset);
                };
                end.phase = Phase::Open;
                backlog.ends.push_back(id);
                backlog.acceptor.take().into_iter().for_each(Waker::wake);
                return self.post(id.other(), Packet::Accept);
            }
            (Packet::Data(_) | Packet::Accept, Phase::Closed) => {
                return self.post(id.other(), Packet::Reset);
            }
            (Packet::Accept, Phase::Connecting) => end.phase = Phase::Open,
            (Packet::Data(bytes), Phase::Open) => end.received.extend(&bytes),
            (Packet::Finish, Phase::Open) => end.phase = Phase::Finished,
            (Packet::Reset, Phase::Connecting | Phase::Open | Phase::Finished) => {
                end.phase = Phase::Reset;
            }
            _ => {}
        }
        end.wake();
    }

    pub fn open_sockets(&self, host: HostId) -> usize {
        self.ends.values().filter(|end| end.host == host && end.phase != Phase::Closed).count()
    }

    fn ends_on(&self, host: HostId) -> Vec<EndId> {
        self.ends.iter().filter(|(_, end)| end.host == host).map(|(id, _)| *id).collect()
    }

    fn end(&mut self, id: EndId) -> &mut End {
        self.ends.get_mut(&id).expect("both ends stay until both are closed")
    }

    fn post(&mut self, to: EndId, packet: Packet) {
        let hosts = [self.end(to).host, self.end(to.other()).host];
        let delay_ms: u64 = hosts.iter().filter_map(|host| self.delays_ms.get(host)).sum();
        let due_ms = now_ms() + fastrand::u64(1..=2 + delay_ms);
        let incoming = &mut self.end(to).incoming;
        let due_ms = incoming.back().map_or(due_ms, |(last_ms, _)| due_ms.max(*last_ms));
        incoming.push_back((due_ms, packet));
        self.arrivals.insert((due_ms, to));
    }

    fn retransmit(&mut self) {
        for (id, _) in self.ends.iter().filter(|(_, end)| !end.incoming.is_empty()) {
            self.arrivals.insert((now_ms() + fastrand::u64(1..20), *id));
        }
    }

    fn close(&mut self, id: EndId) {
        let Some(end) = self.ends.get_mut(&id).filter(|end| end.phase != Phase::Closed) else {
            return;
        };
        (end.phase, end.reader, end.writer) = (Phase::Closed, None, None);
        let host = end.host;
        if self.end(id.other()).phase == Phase::Closed {
            self.ends.remove(&id);
            self.ends.remove(&id.other());
        } else if self.unpowered.contains(&host) {
            // What it had not yet put on the wire is lost with it.
            let incoming = &mut self.end(id.other()).incoming;
            incoming.truncate(fastrand::usize(..=incoming.len()));
        } else {
            self.post(id.other(), Packet::Finish);
        }
    }
}

/// One host's way onto the network.
#[derive(Clone)]
pub(crate) struct Interface {
    wires: Wires,
    host: HostId,
}

impl Network for Interface {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let target = HostId::at(address).ok_or(io::ErrorKind::HostUnreachable)?;
            let id = {
                let mut links = self.wires.links();
                let id = EndId(links.next_end);
                links.next_end += 2;
                links.ends.insert(id, End::new(self.host, Phase::Connecting));
                links.ends.insert(id.other(), End::new(target, Phase::Closed));
                links.post(id.other(), Packet::Connect(address.to_owned()));
                id
            };
            let stream = Stream { wires: self.wires.clone(), id };
            poll_fn(|context| match self.wires.links().end(id) {
                End { phase: Phase::Connecting, reader, .. } => wait(reader, context),
                End { phase: Phase::Reset, .. } => failed(io::ErrorKind::ConnectionRefused),
                _ => Poll::Ready(Ok(())),
            })
            .await?;
            Ok(Box::new(stream) as Box<dyn Socket>)
        })
    }
}

fn wait<T>(waker: &mut Option<Waker>, context: &Context<'_>) -> Poll<T> {
    *waker = Some(context.waker().clone());
    Poll::Pending
}

fn failed<T>(kind: io::ErrorKind) -> Poll<io::Result<T>> {
    Poll::Ready(Err(kind.into()))
}

/// Stays open until [`Links::close_all`].
struct Port {
    wires: Wires,
    address: String,
}

impl Listener for Port {
    fn accept(&mut self) -> BoxFuture<'_, io::Result<(Box<dyn Socket>, String)>> {
        Box::pin(poll_fn(|context| {
            let mut links = self.wires.links();
            let backlog = links.backlogs.get_mut(&self.address).expect("the port is open");
            let Some(id) = backlog.ends.pop_front() else {
                return wait(&mut backlog.acceptor, context);
            };
            let stream: Box<dyn Socket> = Box::new(Stream { wires: self.wires.clone(), id });
            Poll::Ready(Ok((stream, format!("{}:{}", links.end(id.other()).host, id.0))))
        }))
    }
}

struct Stream {
    wires: Wires,
    id: EndId,
}

impl AsyncRead for Stream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut links = self.wires.links();
        let end = links.end(self.id);
        if end.received.is_empty() {
            return match end.phase {
                Phase::Open => wait(&mut end.reader, context),
                Phase::Finished => Poll::Ready(Ok(())),
                _ => failed(io::ErrorKind::ConnectionReset),
            };
        }
        let (front, _) = end.received.as_slices();
        let count = front.len().min(buffer.remaining());
        buffer.put_slice(&front[..count]);
        end.received.drain(..count);
        end.unread_bytes -= count;
        links.end(self.id.other()).writer.take().into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let mut links = self.wires.links();
        if links.end(self.id).phase == Phase::Reset {
            return failed(io::ErrorKind::BrokenPipe);
        }
        let unread_bytes = &mut links.end(self.id.other()).unread_bytes;
        if *unread_bytes == WINDOW_BYTES {
            return wait(&mut links.end(self.id).writer, context);
        }
        let count = bytes.len().min(WINDOW_BYTES - *unread_bytes);
        *unread_bytes += count;
        let first = if fastrand::u8(..32) == 0 { fastrand::usize(..=count) } else { count };
        for part in [&bytes[..first], &bytes[first..count]] {
            if !part.is_empty() {
                links.post(self.id.other(), Packet::Data(part.to_vec()));
            }
        }
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.wires.links().post(self.id.other(), Packet::Finish);
        Poll::Ready(Ok(()))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.wires.links().close(self.id);
    }
}
