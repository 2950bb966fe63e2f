//! Bitmaps and HyperLogLogs at sizes that the fuzzer does not reach, and what they log.

use quorate_differential::{Step, compare_replies};

use crate::local::Local;
use crate::redis::Redis;
use crate::{Server, words};

#[test]
fn a_bit_of_the_longest_string_costs_a_few_bytes_of_log() {
    let mut local = Local::new();
    let before = local.logged_bytes();
    assert_eq!(local.run("SETBIT big 4294967295 1").integer(), 0);
    assert_eq!(local.run("SETBIT big 2147483648 1").integer(), 0);
    assert!(local.logged_bytes() < before + 64);

    assert_eq!(local.run("STRLEN big").integer(), 512 << 20);
    assert_eq!(local.run("BITPOS big 1").integer(), 1 << 31);
    assert_eq!(local.run("BITCOUNT big -1000000 -1").integer(), 1);
    assert_eq!(local.run("BITFIELD big GET u2 4294967295").items()[0].integer(), 2);
    assert!(local.show("BITFIELD big SET u2 4294967295 0").contains("string exceeds"));
}

#[test]
fn only_long_scans_leave_the_event_loop() {
    let mut local = Local::new();
    local.run("SETBIT {t}big 80000000 1");
    local.run("SETBIT {t}small 8000 1");
    for line in ["BITCOUNT {t}big", "BITPOS {t}big 1", "BITOP NOT {t}to {t}big"] {
        assert!(!local.is_quick(line), "{line}");
    }
    for line in ["BITCOUNT {t}big 9 999", "BITPOS {t}big 0", "BITOP NOT {t}big {t}small"] {
        assert!(local.is_quick(line), "{line}");
    }
}

#[test]
fn a_sketch_has_the_same_bytes_as_in_redis_while_it_grows() {
    let (mut local, mut redis) = (Local::strict(), Redis::start());
    let mut added = 0;
    while added < 100_000 {
        let batch = added..added + 10 + added / 16;
        added = batch.end;
        let elements: String = batch.map(|number| format!(" v{number}")).collect();
        let add = format!("PFADD {{t}}a{elements}");
        let add = add.split(' ').map(Vec::from).collect();
        let rest = ["GET {t}a", "PFCOUNT {t}a", "DEL {t}b", "PFMERGE {t}b {t}a", "GET {t}b"];
        let steps: Vec<_> = [add].into_iter().chain(rest.map(words)).map(Step::exact).collect();
        compare_replies(&mut local, &mut redis, &steps).unwrap();
    }
    assert_eq!(local.run("STRLEN {t}a").integer(), 12_304);
    assert_eq!(local.run("PFDEBUG GETREG {t}a"), redis.run("PFDEBUG GETREG {t}a"));
    assert_eq!(local.show("PFSELFTEST"), "OK");
    local.assert_replay_agrees();
}

#[test]
fn a_forged_sketch_gets_the_same_count_as_in_redis() {
    let (mut local, mut redis) = (Local::strict(), Redis::start());
    let mut rng = fastrand::Rng::with_seed(0);
    let header = b"HYLL\0\0\0\0\0\0\0\0\0\0\0\x80";
    // The first two give every register the ranks 51 and 63.
    let bodies = [b"\xf3\x3c\xcf".repeat(4096), vec![0xff; 12_288]];
    let random = (0..20).map(|_| std::iter::repeat_with(|| rng.u8(..)).take(12_288).collect());
    for body in bodies.into_iter().chain(random) {
        let set = vec!["SET".into(), "a".into(), [&header[..], &body].concat()];
        let steps = [set, words("PFCOUNT a"), words("PFADD a b c"), words("GET a")];
        compare_replies(&mut local, &mut redis, &steps.map(Step::exact)).unwrap();
    }
}

#[test]
fn a_dense_sketch_logs_only_the_registers_that_change() {
    let mut local = Local::new();
    local.run("PFADD a first");
    local.run("PFDEBUG TODENSE a");
    let before = local.logged_bytes();
    assert_eq!(local.run("PFADD a first").integer(), 0);
    assert_eq!(local.logged_bytes(), before);
    assert_eq!(local.run("PFADD a second third").integer(), 1);
    assert!(local.logged_bytes() < before + 40);
}
