//! Sends the same random requests to both servers, and compares the replies and the data.

use std::collections::HashSet;
use std::ops::Range;

use fastrand::Rng;
use quorate_commands::{Handler, commands, resolve};
use quorate_differential::{
    Case, Generator, Step, compare_data, compare_replies, shrink, start_afresh,
};

use crate::local::{Local, wall_clock_ms};
use crate::redis::{Listener, Redis};
use crate::{Frame, Server, Words, with_request};

const CASES_PER_RUN: usize = 1000;
const CASES_PER_COMPARISON: usize = 40;

/// The commands on data that random requests cannot compare, and why.
const UNSHAPED: &[(&str, &str)] = &[
    ("dump", "the payloads differ, so payloads.rs restores each server's on the other"),
    ("restore", "it needs a payload, so payloads.rs covers it"),
    ("restore-asking", "it is RESTORE under another name"),
    ("migrate", "it needs a second server"),
];

struct Pair {
    local: Local,
    redis: Redis,
}

impl Pair {
    fn start() -> Self {
        Self { local: Local::new(), redis: Redis::start() }
    }

    fn agree(&mut self, line: &str) {
        self.agree_on(&crate::words(line));
    }

    fn agree_on(&mut self, request: &Words) {
        let (ours, theirs) = (self.local.call(request), self.redis.call(request));
        assert_eq!(ours.sorted(), theirs.sorted(), "{}", Step::exact(request.clone()));
    }

    fn run(
        &mut self,
        listener: &mut Listener,
        protocol: u64,
        cases: &[Case],
    ) -> Result<(), String> {
        let Self { local, redis } = self;
        start_afresh(local, redis, protocol)?;
        for cases in cases.chunks(CASES_PER_COMPARISON) {
            local.host.now_ms = wall_clock_ms();
            _ = (local.take_events(), listener.take_events());
            for case in cases {
                let has_failed = compare_replies(local, redis, case)?.iter().any(has_error);
                let [ours, theirs] = [local.take_events(), listener.take_events()]
                    .map(|events| comparable(events, has_failed));
                // Redis's MSETEX stores keys whose deadline has passed, and expires them later.
                if ours != theirs && !theirs.iter().any(|event| event.starts_with("expired")) {
                    let case: Vec<_> =
                        case.iter().map(|it| format!("{:.200}", it.to_string())).collect();
                    return Err(format!(
                        "the events of {case:?}\nours:  {ours:?}\nRedis: {theirs:?}"
                    ));
                }
            }
            compare_data(local, redis)?;
        }
        Ok(())
    }
}

fn has_error(reply: &Frame) -> bool {
    reply.is_error() || matches!(reply, Frame::List(_, items) if items.iter().any(has_error))
}

/// Misses count once for each key, in any order, and not at all for a request that fails.
fn comparable(events: Vec<(String, String)>, has_failed: bool) -> Vec<String> {
    // In place of `SPOP`, Redis pops from a copy and gets `SREM`.
    let events = events.into_iter().filter(|(_, key)| !key.ends_with(":copy"));
    let events = events.map(|(name, key)| format!("{} {key}", name.replace("spop", "srem")));
    let (mut misses, changes): (Vec<_>, _) = events.partition(|it| it.starts_with("keymiss"));
    misses.retain(|_| !has_failed);
    misses.sort();
    misses.dedup();
    [misses, changes].concat()
}

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("QUORATE_FUZZ_SEEDS") else { return 0..4 };
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn random_requests_get_the_same_replies_and_leave_the_same_data() {
    let (generator, mut pair) = (Generator::chosen(), Pair::start());
    let (mut listener, mut failures) = (pair.redis.listen(), Vec::new());
    for family in generator.families() {
        pair.local = Local::strict();
        for seed in seeds() {
            let cases = generator.cases(family, CASES_PER_RUN, &mut Rng::with_seed(seed));
            let protocol = 2 + seed % 2;
            if let Err(difference) = pair.run(&mut listener, protocol, &cases) {
                let story =
                    shrink(cases, difference, |cases| pair.run(&mut listener, protocol, cases));
                let again =
                    format!("QUORATE_FUZZ={family} QUORATE_FUZZ_SEEDS={seed}..{}", seed + 1);
                failures.push(format!("{again}\nHELLO {protocol}\n{story}"));
                break;
            }
            pair.local.assert_snapshot_agrees();
        }
        pair.local.assert_replay_agrees();
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}

#[test]
fn a_difference_in_any_type_is_noticed() {
    let mut pair = Pair::start();
    for (shared, ours_alone) in [
        ("SET k a", "SET other a"),
        ("SET k a", "APPEND k b"),
        ("SET k a", "PEXPIREAT k 4102444800000"),
        ("RPUSH k a b", "LMOVE k k LEFT RIGHT"),
        ("SADD k a", "SADD k b"),
        ("ZADD k 1 a", "ZADD k 2 a"),
        ("HSET k a 1 b 2", "HSET k a 2 b 1"),
        ("HSET k a 1", "HPEXPIREAT k 4102444800000 FIELDS 1 a"),
        ("ARSET k 5 a", "ARSET k 5 b"),
        ("ARSET k 5 a", "ARSEEK k 3"),
    ] {
        pair.agree("FLUSHALL");
        pair.agree(shared);
        compare_data(&mut pair.local, &mut pair.redis).unwrap();
        pair.local.run(ours_alone);
        assert!(compare_data(&mut pair.local, &mut pair.redis).is_err(), "{ours_alone}");
    }
}

#[test]
fn every_command_on_data_has_a_shape() {
    let (generator, mut rng) = (Generator::all(), Rng::with_seed(0));
    let cases = generator.families().flat_map(|family| generator.cases(family, 1000, &mut rng));
    let name = |step: Step| with_request(&step.request, |it| Some(resolve(it).ok()?.name()));
    let drawn: HashSet<_> = cases.flatten().filter_map(name).collect();
    let missing: Vec<_> = commands()
        .filter(|row| !matches!(row.handler, Handler::Connection(_)))
        .map(|row| row.name())
        .filter(|name| !drawn.contains(name) && !UNSHAPED.iter().any(|(it, _)| it == name))
        .collect();
    assert!(missing.is_empty(), "no shape draws {missing:?}");
}

#[test]
fn floats_have_the_same_digits() {
    let (generator, mut pair) = (Generator::all(), Pair::start());
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        for _ in 0..1000 {
            for shape in ["SET f $float", "INCRBYFLOAT f $float", "INCREX f BYFLOAT $float"] {
                pair.agree_on(&generator.words(shape, &mut rng));
            }
        }
    }
    for zeros in [5116, 5117, 5118] {
        pair.agree(&format!("INCRBYFLOAT g 1.{}", "0".repeat(zeros)));
    }
}

#[test]
fn patterns_match_the_same_keys() {
    let (generator, mut pair) = (Generator::all(), Pair::start());
    let mut rng = Rng::with_seed(0);
    for _ in 0..200 {
        let shape = r"SET ''(a|a|b|b|c|*|?|'['|']'|^|-|\){0..4} 1";
        pair.agree_on(&generator.words(shape, &mut rng));
    }
    for _ in 0..1000 * seeds().count() {
        let shape = r"KEYS ''(a|b|c|*|*|*|?|'['|'['|']'|']'|^|-|\){0..7}";
        pair.agree_on(&generator.words(shape, &mut rng));
    }
}

#[test]
fn connection_commands_refuse_the_same_mistakes() {
    let mut pair = Pair::start();
    let long = "x".repeat(200);
    let lines = format!(
        "NOPE;nope a b;{long};nope {long} b;nope a {long};nope \"a\\r\\nb\";'';client|id;\
         CLIENT;CLIENT nope;CLUSTER {long};CONFIG;CONFIG GET;CLIENT ID x;PING a b;ECHO;\
         SELECT 0;SELECT 1;SELECT x;SELECT 99999999999;READONLY;READWRITE;ASKING;ROLE;\
         WAIT x 0;WAIT 0 x;WAIT 0 -1;WAIT 0 0;WAIT 0 9223372036854775807;\
         WAITAOF 2 0 0;WAITAOF x 0 0;WAITAOF 0 x 0;WAITAOF 0 -1 0;WAITAOF 0 0 -1;\
         AUTH x;AUTH a b;AUTH default x;AUTH a b c;HELLO x;HELLO 4;HELLO 2 nope;HELLO 2 AUTH a;\
         HELLO 3 AUTH a b;HELLO 3 SETNAME 'a b';HELLO 3 AUTH a b SETNAME 'a b';CLIENT GETNAME;\
         CLIENT SETINFO nope x;CLIENT SETINFO Lib-Name 'a b';CLIENT SETINFO lib-ver 1;\
         CLIENT LIST nope;CLIENT LIST TYPE nope;CLIENT LIST TYPE pubsub;CLIENT LIST ID;\
         CLIENT LIST ID x;CLIENT LIST ID 0;INFO nope;INFO cluster;CONFIG GET SAVE nope;\
         CLUSTER KEYSLOT {{a}}b;CLUSTER KEYSLOT '';SET a 1;CLUSTER COUNTKEYSINSLOT 15495;\
         CLUSTER COUNTKEYSINSLOT 16384;CLUSTER COUNTKEYSINSLOT x;CLUSTER GETKEYSINSLOT 15495 5;\
         CLUSTER GETKEYSINSLOT 15495 0;CLUSTER GETKEYSINSLOT 1 -1;CLUSTER GETKEYSINSLOT -1 x;\
         COMMAND LIST nope;COMMAND LIST FILTERBY nope x;COMMAND LIST FILTERBY MODULE x;\
         COMMAND LIST FILTERBY ACLCAT String;COMMAND LIST FILTERBY ACLCAT nope;\
         COMMAND LIST FILTERBY PATTERN Command*;COMMAND INFO nope get|x;COMMAND DOCS nope;\
         COMMAND GETKEYS nope;COMMAND GETKEYS PING;COMMAND GETKEYS CLIENT nope"
    );
    lines.split(';').for_each(|line| pair.agree(line));
}
