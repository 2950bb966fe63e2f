//! `DUMP` and `RESTORE` carry every type and encoding to Redis and back.

use crate::local::Local;
use crate::redis::Redis;
use crate::{Frame, Server, words};
use quorate_differential::compare_data;

const FOOTER_BYTES: usize = 10;

/// Gives Redis keys in each of its encodings. The names of the small ones start with `s`.
fn fill(redis: &mut Redis) {
    let many = |count, item: fn(usize) -> String| (0..count).map(item).collect::<String>();
    let numbers = "0 127 128 -1 4095 -4097 32767 -32769 8388608 -2147483649 9223372036854775807";
    let lengths = [0, 63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379, 70_000];
    let texts = lengths.map(|len| format!("'{}'", "t".repeat(len))).join(" ");
    let lines = [
        "SET s1 hello PXAT 4102444800000".into(),
        "SET s2 -70000".into(),
        format!("SET s3 {}", "ab".repeat(40)),
        "SETRANGE rope 200000 end".into(),
        format!("RPUSH s4 {numbers} a ''"),
        format!("RPUSH list {texts} {}", many(3000, |n| format!("e{n} "))),
        "SADD s5 1 -2 300".into(),
        "SADD s6 1 70000".into(),
        format!("SADD s7 {numbers}"),
        "SADD s8 a b 3".into(),
        format!("SADD set {texts} {}", many(600, |n| format!("{n} "))),
        "ZADD s9 1 a -2.5 b inf 7 -inf c 0.1 d 1e300 e".into(),
        format!("ZADD zset -inf low {}", many(600, |n| format!("{n}.25 m{n} "))),
        "HSET s10 name ann age 33 5 ''".into(),
        "HSET s11 a 1 b 2 c 3".into(),
        "HPEXPIREAT s11 4102444800000 FIELDS 1 a".into(),
        "HPEXPIREAT s11 4102444800007 FIELDS 1 c".into(),
        format!("HSET hash {texts} last {}", many(600, |n| format!("f{n} {n} "))),
        format!("HSET s12 a {} b 2 c 3", "v".repeat(70)),
        "HPEXPIREAT s12 4102444800009 FIELDS 1 a".into(),
        "HPEXPIREAT s12 4102444800000 FIELDS 1 b".into(),
        "ARSET s13 5 a 12 -7 1.5 100.0 -0.0 0.1 9.5367431640625e-7 1e+20 a-longer-element".into(),
        "ARSET s13 18446744073709551614 far".into(),
        "ARINSERT s14 a b c".into(),
        format!("ARINSERT array {texts} {numbers} {}", many(5000, |n| format!("{n} "))),
        "XGROUP CREATE s15 empty $ MKSTREAM".into(),
        format!("XADD stream 1-1 {texts} last"),
        format!("XADD stream 2-1 {numbers} last"),
    ];
    let queue = "XADD s16 1-5 a 1;XADD s16 2-1 a 2;XADD s16 2-2 b 3 c 4;XADD s16 4102444800000 a x;\
                 XDEL s16 2-1;XGROUP CREATE s16 g 0;XREADGROUP GROUP g ann STREAMS s16 >;\
                 XGROUP CREATECONSUMER s16 g bob;COPY s16 s17;XADD s17 IDMP p i * a 5;\
                 XADD s17 IDMPAUTO p * a 6 bb 7;COPY s17 s18;XNACK s18 g FAIL IDS 2 2-2 1-5";
    let queue = queue.replace(" s1", " s{1}").split(';').map(String::from).collect::<Vec<_>>();
    let log = (3..400).map(|n| format!("XADD stream {n}-{} n {n}", n % 7));
    for line in lines.into_iter().chain(queue).chain(log) {
        let request = line.split_whitespace().map(|word| word.trim_matches('\'').into());
        let reply = redis.call(&request.collect::<Vec<_>>());
        assert!(!reply.is_error(), "{reply}");
    }
}

fn dump(server: &mut impl Server, key: &str) -> Vec<u8> {
    let Frame::Blob(_, payload) = server.run(&format!("DUMP {key}")) else { panic!("no {key}") };
    payload
}

fn restore(server: &mut impl Server, key: &str, deadline_ms: i64, payload: &[u8]) -> Frame {
    let mut request = words(&format!("RESTORE {key} {deadline_ms} payload REPLACE ABSTTL"));
    request[3] = payload.into();
    server.call(&request)
}

fn keys(server: &mut impl Server, pattern: &str) -> Vec<String> {
    server.run(&format!("KEYS {pattern}")).sorted().items().iter().map(Frame::text).collect()
}

fn copy_all(from: &mut impl Server, to: &mut impl Server) {
    for key in keys(from, "*") {
        let deadline_ms = from.run(&format!("PEXPIRETIME {key}")).integer().max(0);
        assert_eq!(restore(to, &key, deadline_ms, &dump(from, &key)).to_string(), "OK", "{key}");
    }
}

fn old_payloads() -> impl Iterator<Item = (&'static str, Vec<u8>)> {
    let lines = include_str!("old_payloads.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once(' ')).map(|(key, hex)| {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        (key, (0..hex.len()).step_by(2).map(byte).collect())
    })
}

/// A payload of `body` whose checksum is left out.
fn unsummed(body: &[u8]) -> Vec<u8> {
    [body, &[14], &[0; FOOTER_BYTES - 1]].concat()
}

#[test]
fn every_encoding_comes_from_redis_and_goes_back() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    fill(&mut redis);
    copy_all(&mut redis, &mut local);
    compare_data(&mut local, &mut redis).unwrap();
    local.assert_replay_agrees();
    let again = "XADD s{1}7 IDMPAUTO p * bb 7 a 6";
    assert_eq!(local.show(again), "\"4102444800000-2\"");

    redis.run("FLUSHALL");
    copy_all(&mut local, &mut redis);
    compare_data(&mut local, &mut redis).unwrap();
}

#[test]
fn the_payloads_of_older_releases_read_as_in_redis() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    for (key, payload) in old_payloads() {
        assert_eq!(restore(&mut redis, key, 0, &payload).to_string(), "OK", "{key}");
        assert_eq!(restore(&mut local, key, 0, &payload).to_string(), "OK", "{key}");
    }
    assert_eq!(local.run("DBSIZE").integer(), 8);
    compare_data(&mut local, &mut redis).unwrap();
}

#[test]
fn a_damaged_payload_is_refused_whole_or_makes_a_sound_value() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    fill(&mut redis);
    let mut payloads: Vec<_> =
        keys(&mut redis, "s[0-9{]*").iter().map(|key| dump(&mut redis, key)).collect();
    payloads.extend(old_payloads().map(|(_, payload)| payload));
    let mut rng = fastrand::Rng::with_seed(0);
    for payload in payloads {
        let body = &payload[..payload.len() - FOOTER_BYTES];
        for _ in 0..200 {
            let (mut body, at) = (body.to_vec(), rng.usize(..body.len()));
            match rng.u8(..4) {
                0 => body.truncate(at),
                1 => body[at] = rng.choice([0, 0x80, 0x81, 0xc3, 0xf0, 0xff]).unwrap(),
                2 => body[at] ^= 1 << rng.u8(..8),
                _ => body.insert(at, rng.u8(..)),
            }
            let logged_bytes = local.logged_bytes();
            if restore(&mut local, "key", 0, &unsummed(&body)).is_error() {
                assert_eq!(local.logged_bytes(), logged_bytes);
            } else {
                let again = dump(&mut local, "key");
                assert_eq!(restore(&mut local, "copy", 0, &again).to_string(), "OK");
            }
        }
    }
    local.assert_replay_agrees();
}

#[test]
fn what_redis_refuses_is_refused_alike() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    let mut payloads = [
        &b"\x01\x00"[..],
        b"\x02\x02\x01a\x01a",
        b"\x05\x01\x01a\xff\xff\xff\xff\xff\xff\xff\xff",
        b"\x1c\x01\x00\x81\xff\xff\xff\xff\xff\xff\xff\xff\x00\x01a",
        b"\x1c\x01\x01\x81\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00\x01a",
        b"\x01\x80\xff\xff\xff\xff\x01a",
        b"\x00\xc3\x02\x80\x00\x10\x00\x00\x00a",
        b"\x63",
    ]
    .map(unsummed)
    .to_vec();
    payloads.push(b"\x00\x01a\x0f\0\0\0\0\0\0\0\0\0".into());
    payloads.push(b"\x00\x01a\x0e\0\x01\0\0\0\0\0\0\0".into());
    for payload in payloads {
        let reply = restore(&mut local, "key", 0, &payload);
        assert!(reply.is_error(), "{payload:?}");
        assert_eq!(reply, restore(&mut redis, "key", 0, &payload), "{payload:?}");
    }
}

#[test]
fn a_field_or_member_that_comes_twice_is_refused() {
    for body in [&b"\x04\x02\x01a\x01b\x01a\x01c"[..], b"\x03\x02\x01a\x011\x01a\x011"] {
        let reply = restore(&mut Local::new(), "key", 0, &unsummed(body));
        assert_eq!(reply.to_string(), "(error) ERR Bad data format");
    }
}

#[test]
fn a_restore_sends_the_events_that_it_sends_in_redis() {
    let (mut local, mut redis) = (Local::strict(), Redis::start());
    let mut events = redis.listen();
    let (string, list) = (unsummed(b"\x00\x01a"), unsummed(b"\x01\x01\x01a"));
    for (deadline_ms, payload) in
        [(0, &string), (0, &string), (1 << 50, &list), (1, &list), (1, &list)]
    {
        restore(&mut local, "key", deadline_ms, payload);
        restore(&mut redis, "key", deadline_ms, payload);
        assert_eq!(local.take_events(), events.take_events());
    }
}

/// None of these gets as far as connecting: the key is missing, or an argument is wrong.
#[test]
fn migrate_reads_its_arguments_as_in_redis() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    let endings = "a 0 10;a x 10;a 0 x;a 0 -1 COPY REPLACE;a 0 1 nope;a 0 1 AUTH;a 0 1 AUTH2 u;\
                   a 0 1 KEYS a;'' 0 1 KEYS;'' 0 1 KEYS a b;'' 0 1 AUTH KEYS KEYS {t}a {t}b;\
                   a 0 1 AUTH2 KEYS KEYS;'' 0 1";
    for ending in endings.split(';') {
        let line = format!("MIGRATE 127.0.0.1 0 {ending}");
        assert_eq!(local.run(&line), redis.run(&line), "{line}");
    }
}
