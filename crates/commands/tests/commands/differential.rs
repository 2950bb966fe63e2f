//! Sends the same random requests to both servers, and compares the replies and the data.
//!
//! `QUORATE_FUZZ_SEEDS=500` runs longer.

use fastrand::Rng;
use quorate_commands::{Handler, commands};

use crate::generator::{self, DATA_SHAPES, DEADLINES_MS, KEYS};
use crate::local::{Local, wall_clock_ms};
use crate::redis::Redis;
use crate::{Frame, Server, Words, words};

const REQUESTS_PER_SEED: usize = 5000;

/// How far apart the two servers may read the clock for one request.
const CLOCK_SLACK_MS: i64 = 30_000;

struct Pair {
    local: Local,
    redis: Redis,
}

impl Pair {
    fn start() -> Self {
        Self { local: Local::new(), redis: Redis::start() }
    }

    fn agree(&mut self, line: &str) {
        assert_eq!(self.local.run(line).sorted(), self.redis.run(line).sorted(), "{line}");
    }

    fn step(&mut self, request: &Words, rng: &mut Rng) -> Result<(), String> {
        self.local.host.now_ms = wall_clock_ms();
        let logged = self.local.logged_bytes();
        let ours = self.local.call(request);
        if ours.is_error() && self.local.logged_bytes() != logged {
            return Err(format!("changed data, then failed with {ours}"));
        }
        // With GET, Redis sends two replies to this mistake.
        let has_get = request.iter().any(|word| word.eq_ignore_ascii_case(b"GET"));
        if has_get && ours.to_string().contains("16 hexadecimal") {
            return Ok(());
        }

        let probes = KEYS.map(|key| [format!("DIGEST {key}"), format!("PEXPIRETIME {key}")]);
        let mut requests = vec![request.clone()];
        requests.extend(probes.as_flattened().iter().map(|line| words(line)));
        let replies = self.redis.pipeline(&requests);
        if !equivalent(request, ours.clone(), replies[0].clone()) {
            return Err(format!("we say {ours:.300}\nRedis says {:.300}", replies[0]));
        }
        for (key, theirs) in KEYS.iter().zip(replies[1..].chunks(2)) {
            self.compare_key(key, &theirs[0], theirs[1].integer(), rng)?;
        }
        // A mangled request can write other keys, whose deadlines nothing would pin.
        for key in self.local.run("KEYS *").items().iter().map(Frame::text) {
            if !KEYS.contains(&key.as_str()) {
                let delete = [b"DEL".to_vec(), key.into()];
                self.local.call(&delete);
                self.redis.call(&delete);
            }
        }
        Ok(())
    }

    /// Also replaces any deadline that came from a clock, so that no later reply depends on one.
    fn compare_key(
        &mut self,
        key: &str,
        digest: &Frame,
        deadline: i64,
        rng: &mut Rng,
    ) -> Result<(), String> {
        let our_digest = self.local.run(&format!("DIGEST {key}"));
        let our_deadline = self.local.run(&format!("PEXPIRETIME {key}")).integer();
        let is_pinned = our_deadline < 0 || DEADLINES_MS.contains(&our_deadline);
        let is_imminent = !is_pinned && our_deadline < self.local.host.now_ms + CLOCK_SLACK_MS;

        let slack_ms = if is_pinned { 0 } else { CLOCK_SLACK_MS as u64 };
        let same = our_digest == *digest && our_deadline.abs_diff(deadline) <= slack_ms;
        let expired_in_redis = is_imminent && deadline == -2;
        if !same && !expired_in_redis {
            return Err(format!(
                "{key}: ours {our_digest} {our_deadline}, Redis {digest} {deadline}"
            ));
        }
        if is_imminent {
            self.local.run(&format!("DEL {key}"));
            self.redis.run(&format!("DEL {key}"));
        } else if !is_pinned {
            self.agree(&format!("PEXPIREAT {key} {}", rng.choice(DEADLINES_MS).unwrap()));
        }
        Ok(())
    }
}

fn equivalent(request: &Words, mut ours: Frame, mut theirs: Frame) -> bool {
    if ours.is_error() || theirs.is_error() {
        return ours == theirs;
    }
    let within = |slack: i64| {
        let slack = if ours.integer() < 0 { 0 } else { slack };
        (ours.integer() - theirs.integer()).abs() <= slack
    };
    match &request[0].to_ascii_uppercase()[..] {
        b"TTL" => within(CLOCK_SLACK_MS / 1000),
        b"PTTL" => within(CLOCK_SLACK_MS),
        b"KEYS" => ours.sorted() == theirs.sorted(),
        b"RANDOMKEY" => ours == theirs || KEYS.contains(&ours.text().as_str()),
        // Only a whole scan in one call has the same result on both.
        b"SCAN" if request[1] != b"0" || request.get(3).is_none_or(|count| count != b"1000") => {
            true
        }
        b"SCAN" => ours.items().remove(1).sorted() == theirs.items().remove(1).sorted(),
        _ => ours == theirs,
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("QUORATE_FUZZ_SEEDS").map_or(6, |count| count.parse().unwrap())
}

#[test]
fn random_requests_get_the_same_replies_and_leave_the_same_data() {
    let mut pair = Pair::start();
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        pair.local = Local::new();
        pair.agree("FLUSHALL");
        let hello = format!("HELLO {}", 2 + seed % 2);
        assert!(!pair.local.run(&hello).is_error() && !pair.redis.run(&hello).is_error());

        for step in 0..REQUESTS_PER_SEED {
            let request = generator::request(&mut rng);
            if let Err(difference) = pair.step(&request, &mut rng) {
                let request: Vec<_> = request.iter().map(|w| String::from_utf8_lossy(w)).collect();
                panic!("seed {seed}, step {step}: {request:?}\n{difference}");
            }
        }
        pair.local.assert_replay_agrees();
    }
}

#[test]
fn the_generator_knows_every_data_command() {
    let known: Vec<_> = DATA_SHAPES.iter().flat_map(|(names, ..)| names.split(' ')).collect();
    for command in commands().filter(|row| !matches!(row.handler, Handler::Connection(_))) {
        assert!(known.contains(&command.name().to_uppercase().as_str()), "{command:?}");
    }
}

#[test]
fn floats_have_the_same_digits() {
    let mut pair = Pair::start();
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        for _ in 0..1000 {
            let [start, first, second] = [(); 3].map(|()| generator::float(&mut rng));
            pair.agree(&format!("SET f '{start}'"));
            pair.agree(&format!("INCRBYFLOAT f '{first}'"));
            pair.agree(&format!("INCREX f BYFLOAT '{second}'"));
        }
    }
    for zeros in [5116, 5117, 5118] {
        pair.agree(&format!("INCRBYFLOAT g 1.{}", "0".repeat(zeros)));
    }
}

#[test]
fn patterns_match_the_same_keys() {
    let mut pair = Pair::start();
    let mut rng = Rng::with_seed(0);
    let mut both = |command: &[&str]| {
        let request: Words = command.iter().map(|&word| word.into()).collect();
        let (ours, theirs) = (pair.local.call(&request), pair.redis.call(&request));
        assert_eq!(ours.sorted(), theirs.sorted(), "{command:?}");
    };
    for _ in 0..200 {
        both(&["SET", &generator::text(&mut rng, r"aabbc*?[]^-\", 4), "1"]);
    }
    for _ in 0..1000 * seeds().end {
        both(&["KEYS", &generator::text(&mut rng, r"abc***?[[]]^-\", 7)]);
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
