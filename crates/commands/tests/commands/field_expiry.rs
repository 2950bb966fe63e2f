//! No command shows an expired field, and one that sees it expired makes that final.

use crate::Server;
use crate::local::Local;

/// A hash whose field `old` has just expired, beside `others` that have no deadline.
fn with_expired_field(others: usize) -> Local {
    let mut local = Local::new();
    let others: String = (0..others).map(|number| format!(" f{number} v")).collect();
    local.run(&format!("HSET h old stale{others}"));
    local.run("HPEXPIRE h 100 FIELDS 1 old");
    local.host.now_ms += 100;
    assert_eq!(local.show("HPTTL h FIELDS 1 old"), "1) (integer) 0");
    local.host.now_ms += 1;
    local
}

#[test]
fn an_expired_field_is_as_good_as_deleted() {
    let lines = [
        "HGET h old",
        "HMGET h f0 old",
        "HEXISTS h old",
        "HSTRLEN h old",
        "HLEN h",
        "HGETALL h",
        "HKEYS h",
        "HVALS h",
        "HSCAN h 0 COUNT 1000 MATCH old",
        "HRANDFIELD h 1000",
        "HSET h old 1",
        "HSETNX h old 1",
        "HSETEX h FXX FIELDS 1 old 1",
        "HSETEX h FNX KEEPTTL FIELDS 1 old 1",
        "HINCRBY h old 1",
        "HINCRBYFLOAT h old 1",
        "HDEL h old",
        "HGETDEL h FIELDS 1 old",
        "HGETEX h PERSIST FIELDS 1 old",
        "HEXPIRE h 100 FIELDS 1 old",
        "HPERSIST h FIELDS 1 old",
        "HTTL h FIELDS 1 old",
    ];
    for (others, line) in [0, 3, 200].into_iter().flat_map(|it| lines.map(|line| (it, line))) {
        let (mut expired, mut deleted) = (with_expired_field(others), with_expired_field(others));
        deleted.host.now_ms -= 50;
        deleted.run("HDEL h old");
        assert_eq!(expired.run(line).sorted(), deleted.run(line).sorted(), "{line}");

        // As on a new leader whose clock is behind.
        expired.host.now_ms -= 50;
        for check in ["HGET h old", "HPTTL h FIELDS 1 old", "EXISTS h"] {
            assert_eq!(expired.run(check), deleted.run(check), "{check} after {line}");
        }
    }
}

#[test]
fn random_fields_are_live_ones() {
    fastrand::seed(1);
    for line in ["HRANDFIELD h", "HRANDFIELD h 3", "HRANDFIELD h -3"] {
        let mut local = with_expired_field(5);
        let expiring: String = (0..1000).map(|number| format!(" old{number} v")).collect();
        local.run(&format!("HSETEX h PX 1 FIELDS 1000{expiring}"));
        local.host.now_ms += 2;
        let picks = local.show(line);
        assert_eq!(
            picks.matches("\"f").count(),
            if line.ends_with('3') { 3 } else { 1 },
            "{picks}"
        );
        local.assert_replay_agrees();
    }
}
