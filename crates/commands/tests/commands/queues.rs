//! What streams do beyond Redis: policies, `MINCOUNT` and `MAXAGE`. And trimming with `~`.

use crate::local::Local;
use crate::{Frame, Server, words};

/// A stream `{t}q` of entries 1 to `len`, with a group `g` that has read none.
fn queue(len: usize, policy: &str) -> Local {
    let mut local = Local::strict();
    local.run("XGROUP CREATE {t}q g 0 MKSTREAM");
    assert_eq!(local.show(&format!("XGROUP POLICY {{t}}q g {policy}")), "OK");
    (1..=len).for_each(|n| _ = local.run(&format!("XADD {{t}}q {n} n v{n}")));
    local
}

/// The strings of a reply.
fn texts(local: &mut Local, line: &str) -> String {
    let reply = local.run(line);
    reply.strings().into_iter().map(String::from_utf8_lossy).collect::<Vec<_>>().join(" ")
}

/// The numbers of the entries that a consumer gets.
fn read(local: &mut Local, consumer_and_options: &str) -> String {
    let all = texts(local, &format!("XREADGROUP GROUP g {consumer_and_options} STREAMS {{t}}q >"));
    all.split(' ').filter_map(|text| text.strip_prefix('v')).collect::<Vec<_>>().join(" ")
}

fn pending(local: &mut Local) -> i64 {
    local.run("XPENDING {t}q g").items()[0].integer()
}

#[test]
fn what_is_not_acknowledged_in_time_comes_before_new_entries() {
    let mut local = queue(5, "ACKWAIT 100");
    assert_eq!(read(&mut local, "a COUNT 3"), "1 2 3");
    local.run("XACK {t}q g 2");
    local.wait(99);
    assert_eq!(read(&mut local, "b COUNT 1"), "4");
    local.wait(1);
    assert_eq!(read(&mut local, "b COUNT 1"), "1");
    assert_eq!(read(&mut local, "c"), "3 5");
    assert_eq!(texts(&mut local, "XPENDING {t}q g - + 9"), "1-0 b 3-0 c 4-0 b 5-0 c");

    // A released entry is due at once, and so is one whose consumer is deleted.
    local.run("XNACK {t}q g FAIL IDS 1 4");
    local.run("XGROUP DELCONSUMER {t}q g c");
    local.run("XDEL {t}q 3");
    assert_eq!(read(&mut local, "d"), "4 5");
    assert_eq!(pending(&mut local), 3);

    local.run("XGROUP POLICY {t}q g");
    local.wait(1000);
    assert_eq!(read(&mut local, "d"), "");
    local.assert_replay_agrees();
}

#[test]
fn the_last_delivery_times_out_into_a_dead_letter_with_nobody_reading() {
    let mut local = queue(300, "ACKWAIT 100 MAXDELIVERIES 2 DEADLETTER {t}dead");
    read(&mut local, "a");
    local.wait(100);
    read(&mut local, "b COUNT 299");
    local.wait(99);
    assert_eq!(local.run("EXISTS {t}dead").integer(), 0);
    local.host.now_ms += 1;
    assert_eq!(read(&mut local, "c"), "300");
    local.wait(0);
    assert_eq!((local.run("XLEN {t}dead").integer(), pending(&mut local)), (299, 1));
    let letter = texts(&mut local, "XRANGE {t}dead - + COUNT 1");
    assert!(letter.ends_with(" n v1 origin-stream {t}q origin-group g origin-id 1-0 deliveries 2"));

    local.run("XNACK {t}q g FATAL IDS 1 300");
    local.wait(0);
    assert_eq!((local.run("XLEN {t}dead").integer(), pending(&mut local)), (300, 0));
    assert_eq!(local.run("XLEN {t}q").integer(), 300);
    local.assert_replay_agrees();
}

#[test]
fn a_spent_entry_stays_pending_until_it_has_somewhere_to_go() {
    let mut local = queue(1, "ACKWAIT 100");
    read(&mut local, "a");
    local.run("XGROUP POLICY {t}q g ACKWAIT 100 MAXDELIVERIES 1");
    local.wait(500);
    assert_eq!((read(&mut local, "a"), pending(&mut local)), (String::new(), 1));

    local.run("XGROUP POLICY {t}q g ACKWAIT 100 MAXDELIVERIES 1 DEADLETTER {t}dead");
    local.run("SET {t}dead text");
    local.wait(500);
    assert_eq!((texts(&mut local, "GET {t}dead"), pending(&mut local)), ("text".into(), 1));
    local.run("DEL {t}dead");
    local.wait(500);
    assert_eq!((local.run("XLEN {t}dead").integer(), pending(&mut local)), (1, 0));
}

#[test]
fn an_ordered_stream_is_held_until_all_is_acknowledged_or_timed_out() {
    let mut local = queue(9, "ORDERED ACKWAIT 100 MAXDELIVERIES 3 DEADLETTER {t}dead");
    assert_eq!(read(&mut local, "a COUNT 3"), "1 2 3");
    local.run("XNACK {t}q g FAIL IDS 1 2");
    assert_eq!(read(&mut local, "a") + &read(&mut local, "b"), "");
    local.wait(100);
    assert_eq!(read(&mut local, "b COUNT 1"), "1");
    assert_eq!(read(&mut local, "c"), "");
    local.wait(100);
    assert_eq!(read(&mut local, "c COUNT 1"), "1");
    assert_eq!(read(&mut local, "d"), "");
    local.wait(100);
    assert_eq!(read(&mut local, "d COUNT 3"), "2 3 4");
    local.run("XACK {t}q g 2 3");
    assert_eq!(read(&mut local, "e"), "");
    local.run("XACK {t}q g 4");
    assert_eq!(read(&mut local, "e COUNT 1"), "5");
    assert_eq!(local.run("XLEN {t}dead").integer(), 1);
}

#[test]
fn a_wrong_policy_is_refused_and_changes_nothing() {
    let mut local = queue(0, "ACKWAIT 5 DEADLETTER {t}dead ORDERED");
    local.run("SET {t}text a");
    for (options, error) in [
        ("ACKWAIT 0", "ERR ACKWAIT must be a positive integer"),
        ("MAXDELIVERIES", "ERR MAXDELIVERIES must be a positive integer"),
        ("ORDERED ORDERED", "ERR ORDERED specified multiple times"),
        ("SORTED", "ERR Unrecognized POLICY option 'SORTED'"),
        ("DEADLETTER", "ERR syntax error, DEADLETTER requires a key"),
        ("DEADLETTER {t}q", "ERR The DEADLETTER key must not be the stream itself"),
        ("DEADLETTER {t}text", "WRONGTYPE The DEADLETTER key holds a value that is not a stream"),
        ("DEADLETTER elsewhere", "CROSSSLOT Keys in request don't hash to the same slot"),
    ] {
        assert_eq!(
            local.show(&format!("XGROUP POLICY {{t}}q g {options}")),
            format!("(error) {error}")
        );
    }
    let policy = format!("{:?}", local.run("XINFO POLICY {t}q g"));
    let expected =
        r#"*[$"ackwait", :5, $"maxdeliveries", $-1, $"deadletter", $"{t}dead", $"ordered", :1]"#;
    assert_eq!(policy, expected);
}

#[test]
fn a_payload_keeps_policies_and_the_maximum_age() {
    let mut local = queue(2, "ACKWAIT 5 MAXDELIVERIES 7 DEADLETTER {t}dead");
    local.run("XCFGSET {t}q MAXAGE 9000000000000");
    let Frame::Blob(_, payload) = local.run("DUMP {t}q") else { panic!() };
    let restore = [words("RESTORE {t}copy 0"), vec![payload]].concat();
    assert_eq!(local.call(&restore), crate::redis::Redis::start().call(&restore));
    for line in ["XINFO POLICY {t}q g", "XINFO STREAM {t}q FULL"] {
        assert_eq!(local.run(line), local.run(&line.replace("{t}q", "{t}copy")));
    }
}

#[test]
fn a_read_that_cannot_wait_for_mincount_takes_what_there_is() {
    let mut local = queue(2, "");
    assert_eq!(read(&mut local, "a BLOCK 0 MINCOUNT 3 COUNT 1 NOACK"), "1");
    assert_eq!(texts(&mut local, "XREAD BLOCK 0 MINCOUNT 3 STREAMS {t}q +"), "{t}q 2-0 n v2");
    assert_eq!(pending(&mut local), 0);
    assert!(local.run("XREAD MINCOUNT 3 STREAMS {t}q 0").is_error());
    assert!(local.run("XREAD BLOCK 0 MINCOUNT 0 STREAMS {t}q 0").is_error());
}

#[test]
fn old_entries_go_with_no_further_writes() {
    for padding in [0, 9000] {
        let mut local = Local::new();
        local.host.now_ms = 1_000_000;
        for _ in 0..30 {
            local.run(&format!("XADD log * n v{}", "x".repeat(padding)));
            local.wait(100);
        }
        local.run("XCFGSET log MAXAGE 2050");
        for expected in [20, 15, 10, 5, 0] {
            local.wait(1);
            assert_eq!(local.run("XLEN log").integer(), expected);
            local.host.now_ms += 500;
        }
        local.run("XADD log * n v");
        local.wait(2200);
        assert_eq!((local.run("XLEN log").integer(), local.run("EXISTS log").integer()), (0, 1));
        local.assert_replay_agrees();
    }
}

#[test]
fn a_producer_is_remembered_for_its_window() {
    let mut local = Local::new();
    let first = local.run("XADD log IDMP p i * n 1");
    local.wait(99_999);
    assert_eq!(local.run("XADD log IDMP p i * n 1"), first);
    local.wait(1002);
    assert!(format!("{:?}", local.run("XINFO STREAM log")).contains(r#""pids-tracked", :0"#));
    assert_ne!(local.run("XADD log IDMP p i * n 1"), first);
    local.assert_replay_agrees();
}

#[test]
fn approximate_trimming_keeps_at_least_what_is_asked_and_obeys_its_limit() {
    let mut local = queue(1000, "");
    for (options, removed) in [
        ("MAXLEN ~ 901", 0),
        ("MAXLEN ~ 850", 100),
        ("MINID ~ 350", 200),
        ("MAXLEN ~ 0 LIMIT 250", 200),
        ("MAXLEN ~ 0 ACKED", 0),
        ("MAXLEN ~ 0", 500),
    ] {
        assert_eq!(local.run(&format!("XTRIM {{t}}q {options}")).integer(), removed, "{options}");
    }
}

#[test]
fn a_match_takes_under_eight_bytes() {
    let (mut local, mut rng) = (Local::new(), fastrand::Rng::with_seed(0));
    for _ in 0..30_000 {
        local.host.now_ms += rng.i64(0..2);
        let (a, b) = (rng.u32(..1000), rng.u32(..1000));
        local.run(&format!("XADD m * player-a {a} player-b {b} winner {a}"));
    }
    assert!((150_000..240_000).contains(&local.run("MEMORY USAGE m").integer()));
}
