//! What commands tell the keyspace of hits, misses and uses.

use quorate_keyspace::{Policy, Ranking};

use crate::Server;
use crate::local::Local;
use crate::redis::Redis;

fn under(ranking: Ranking) -> Local {
    let mut local = Local::new();
    let policy = Policy { ranking: Some(ranking), lfu_decay_minutes: 1, ..Policy::default() };
    local.keyspace.set_policy(policy, quorate_keyspace::UnixMillis(local.host.now_ms));
    local
}

/// Whether `line` leaves a key that was idle as it was.
fn leaves_idle(local: &mut Local, line: &str) -> bool {
    local.run("MSET {t}a 1 {t}b 2");
    local.host.now_ms += 10_000;
    assert!(!local.run(line).is_error(), "{line}");
    match local.run("OBJECT IDLETIME {t}a").integer() {
        0 => false,
        10 => true,
        other => panic!("idle for {other} s after {line}"),
    }
}

#[test]
fn reading_a_value_is_a_use_and_looking_at_its_key_is_not() {
    let mut local = under(Ranking::LeastRecentlyUsed);
    for line in ["GET {t}a", "TOUCH {t}a", "STRLEN {t}a", "INCR {t}a", "MGET {t}b {t}a"] {
        assert!(!leaves_idle(&mut local, line), "{line}");
    }
    for line in ["EXISTS {t}a", "TYPE {t}a", "TTL {t}a", "MEMORY USAGE {t}a", "GET {t}b"] {
        assert!(leaves_idle(&mut local, line), "{line}");
    }
}

#[test]
fn only_a_change_counts_when_keys_rank_by_their_changes() {
    let mut local = under(Ranking::LeastRecentlyModified);
    assert!(!leaves_idle(&mut local, "APPEND {t}a x"));
    for line in ["GET {t}a", "SET {t}a 5 NX", "COPY {t}a {t}b REPLACE"] {
        assert!(leaves_idle(&mut local, line), "{line}");
    }
}

#[test]
fn without_a_policy_idle_times_are_tracked_once_asked_for() {
    let mut local = Local::new();
    assert!(!leaves_idle(&mut local, "PING"));
    assert!(leaves_idle(&mut local, "PING"));
}

#[test]
fn a_frequency_rises_with_each_use_and_falls_with_time() {
    let mut local = under(Ranking::LeastFrequentlyUsed);
    let mut after = |line: &str, wait_ms| {
        local.run(line);
        local.host.now_ms += wait_ms;
        local.run("OBJECT FREQ key").integer()
    };
    assert_eq!(after("SET key 1", 0), 5);
    assert_eq!(after("GET key", 0), 6);
    assert_eq!(after("INCR key", 0), 7);
    assert_eq!(after("EXISTS key", 180_000), 4);
    assert_eq!(
        after(
            r#"RESTORE key 0 "\x00\x01a\x0e\x00\x00\x00\x00\x00\x00\x00\x00\x00" REPLACE FREQ 99"#,
            0
        ),
        99
    );
    local.run("DEL key");
    local.run("SET key 1");
    assert_eq!(local.run("OBJECT FREQ key").integer(), 5);
}

#[test]
fn hits_and_misses_are_counted_as_in_redis() {
    let (mut local, mut redis) = (Local::new(), Redis::start());
    let lines = "SET {t}a 1;GET {t}a;GET {t}no;MGET {t}a {t}a {t}no;INCR {t}a;EXISTS {t}a {t}no;\
                 GETEX {t}a EX 100;GETDEL {t}no;TTL {t}a;HSET {t}h f v;HGET {t}h f;HGETALL {t}no;\
                 SADD {t}s a;SINTER {t}s {t}no;SUNIONSTORE {t}d {t}s {t}no;COPY {t}a {t}c;\
                 LRANGE {t}no 0 -1;DEL {t}a {t}no;DUMP {t}h;MEMORY USAGE {t}h";
    for line in lines.split(';') {
        local.run(line);
        redis.run(line);
        let (counters, info) = (local.keyspace.counters(), redis.run("INFO stats").text());
        let (hits, misses) = (counters.hits.get(), counters.misses.get());
        let expected = format!("keyspace_hits:{hits}\r\nkeyspace_misses:{misses}\r\n");
        assert!(info.contains(&expected), "after {line}: {expected}");
    }
}
