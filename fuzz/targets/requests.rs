//! A client's bytes: parsed, run as commands, and replayed on a follower.

#![no_main]

#[path = "../../crates/commands/tests/commands/host/mod.rs"]
mod host;

use host::FakeHost;
use quorate_commands::{CommandError, Handler, Registry, Session, resolve};
use quorate_fuzz::{SEED, assert_same, holds_huge_string};
use quorate_keyspace::{Journal, Keyspace, NodeView, UnixMillis};
use quorate_resp::{Limits, ProtocolError, Reply, Request, RequestBuffer};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for limits in [Limits::DEFAULT, Limits::UNAUTHENTICATED] {
        let (whole, trickled) = (parse(input, usize::MAX, &limits), parse(input, 1, &limits));
        assert_eq!(words(&whole.0), words(&trickled.0));
        assert_eq!(whole.1.is_ok(), trickled.1.is_ok());
    }

    let (requests, _) = parse(input, usize::MAX, &Limits::DEFAULT);
    let (mut keyspace, mut journal) = (Keyspace::new(SEED), Journal::default());
    let (mut host, mut session) = (FakeHost::default(), Session::new(1, true));
    (host.now_ms, host.password) = (1 << 40, Some("secret"));
    for request in (0..requests.len()).map(|index| requests.get(index)) {
        let (mut reply, logged_bytes) = (Reply::default(), journal.batch.len());
        let outcome = run(request, &mut keyspace, &mut journal, &mut session, &host, &mut reply);
        if let Err(error) = outcome {
            reply.error(error);
        }
        assert!(reply.bytes().ends_with(b"\r\n"), "no reply to {request:?}");
        if journal.batch.len() > logged_bytes && holds_huge_string(&mut keyspace) {
            return;
        }
        host.now_ms += 400;
    }

    let mut follower = Keyspace::new(SEED);
    follower.replay(&journal.batch, None).expect("a leader's batch replays");
    assert_same(&keyspace, &follower, keyspace.owned());
});

fn parse(
    input: &[u8],
    read_bytes: usize,
    limits: &Limits,
) -> (RequestBuffer, Result<(), ProtocolError>) {
    let mut buffer = RequestBuffer::default();
    let outcome = input.chunks(read_bytes).try_for_each(|read| {
        buffer.bytes_mut().extend_from_slice(read);
        buffer.parse(limits, usize::MAX)
    });
    (buffer, outcome)
}

fn words(requests: &RequestBuffer) -> Vec<Vec<&[u8]>> {
    (0..requests.len()).map(|index| requests.get(index).iter().collect()).collect()
}

fn run(
    request: Request,
    keyspace: &mut Keyspace,
    journal: &mut Journal,
    session: &mut Session,
    host: &FakeHost,
    reply: &mut Reply,
) -> Result<(), CommandError> {
    let (command, now) = (resolve(request)?, UnixMillis(host.now_ms));
    match command.handler {
        Handler::Slot(handler) => {
            let slot = command.slot(request)?;
            // Owning all slots from the start would cost more than the rest of the run.
            if !keyspace.owned().contains(slot) {
                keyspace.own(&[slot].into_iter().collect(), journal);
            }
            handler.run(&mut keyspace.view(slot, now, journal), request, reply);
        }
        Handler::Node(handler) => {
            handler.run(&mut NodeView::new(vec![(keyspace, journal)], now), request, reply);
        }
        Handler::Connection(handler) => handler.run(session, host, request, reply),
        Handler::Registry(handler) => {
            handler.run(&mut Registry::clone(&host.registry), host, request, reply);
        }
        Handler::Topic(handler) => handler.parse(request).map(|_| reply.ok())?,
        // A script may rightly never end, and a transaction only queues the others.
        Handler::Compound(_) | Handler::Transaction(_) => reply.ok(),
    }
    Ok(())
}
