//! Short histories, good and bad.

use quorate_checker::{Call, Operation, Outcome, Reason, Reply, check, check_within};

fn operation(client: u32, started: u64, call: Call, outcome: Outcome) -> Operation {
    Operation { client, key: "k".into(), call, started, outcome }
}

fn done(client: u32, (started, at): (u64, u64), call: Call, reply: Reply) -> Operation {
    operation(client, started, call, Outcome::Returned { at, reply })
}

fn set(client: u32, span: (u64, u64), value: &str) -> Operation {
    done(client, span, Call::Set(value.into()), Reply::Ok)
}

fn get(client: u32, span: (u64, u64), value: &str) -> Operation {
    done(client, span, Call::Get, Reply::Value(value.into()))
}

fn unknown(started: u64, call: Call) -> Operation {
    operation(9, started, call, Outcome::Unknown)
}

#[track_caller]
fn assert_stuck_at(stuck_at: usize, history: &[Operation]) {
    assert_eq!(check(history).unwrap_err().reason, Reason::NotLinearizable { stuck_at });
}

#[test]
fn a_read_during_a_write_sees_either_value() {
    for value in ["a", "b"] {
        check(&[set(1, (0, 1), "a"), set(1, (2, 5), "b"), get(2, (3, 4), value)]).unwrap();
    }
}

#[test]
fn a_stale_read_is_caught() {
    assert_stuck_at(2, &[set(1, (0, 1), "a"), set(1, (2, 3), "b"), get(2, (4, 5), "a")]);
}

#[test]
fn a_lost_write_is_caught() {
    assert_stuck_at(1, &[set(1, (0, 1), "a"), done(2, (2, 3), Call::Get, Reply::Nil)]);
}

#[test]
fn a_write_that_is_applied_twice_is_caught() {
    let increment = done(1, (0, 1), Call::Increment(1), Reply::Integer(1));
    assert_stuck_at(1, &[increment, get(2, (2, 3), "2")]);
    assert_stuck_at(1, &[unknown(0, Call::Increment(1)), get(2, (2, 3), "2")]);
    assert_stuck_at(1, &[unknown(0, Call::Append("a".into())), get(2, (2, 3), "aa")]);
}

#[test]
fn a_refused_write_that_shows_is_caught() {
    let refused = operation(1, 0, Call::Set("a".into()), Outcome::NotApplied);
    assert_stuck_at(1, &[refused, get(2, (2, 3), "a")]);
}

#[test]
fn two_winners_of_one_comparison_are_caught() {
    let swap = |client, value: &str, reply| {
        let call = Call::CompareAndSet { expected: "a".into(), value: value.into() };
        done(client, (2, 3), call, reply)
    };
    check(&[set(1, (0, 1), "a"), swap(1, "b", Reply::Nil), swap(2, "c", Reply::Ok)]).unwrap();
    assert_stuck_at(2, &[set(1, (0, 1), "a"), swap(1, "b", Reply::Ok), swap(2, "c", Reply::Ok)]);
}

#[test]
fn an_unknown_write_takes_effect_late_or_never() {
    for last in ["a", "b"] {
        let write = unknown(0, Call::Set("b".into()));
        check(&[write, set(1, (1, 2), "a"), get(1, (3, 4), "a"), get(1, (5, 6), last)]).unwrap();
    }
}

#[test]
fn an_unknown_write_is_neither_early_nor_undone() {
    let write = unknown(5, Call::Set("b".into()));
    assert_stuck_at(0, &[get(1, (0, 1), "b"), write.clone()]);
    assert_stuck_at(3, &[set(1, (0, 1), "a"), write, get(1, (6, 7), "b"), get(1, (8, 9), "a")]);
}

#[test]
fn a_pipeline_keeps_its_order() {
    let history = |second| [set(1, (0, 1), "a"), set(second, (0, 1), "b"), get(3, (2, 3), "a")];
    check(&history(2)).unwrap();
    assert_stuck_at(2, &history(1));
}

#[test]
fn a_violation_shows_only_its_own_key() {
    let other = Operation { key: "other".into(), ..set(1, (0, 1), "a") };
    assert_eq!(
        check(&[other, get(2, (2, 3), "a")]).unwrap_err().to_string(),
        "the history of key \"k\" is not linearizable:\n=> 2..3 client 2: Get -> Value(\"a\")\n"
    );
}

#[test]
fn a_reply_before_its_request_is_an_error() {
    assert_eq!(check(&[set(1, (1, 0), "a")]).unwrap_err().reason, Reason::Malformed { index: 0 });
}

#[test]
fn giving_up_is_an_error() {
    let history: Vec<_> = (0..100).map(|time| set(1, (time, time), "a")).collect();
    check(&history).unwrap();
    assert!(matches!(check_within(&history, 50).unwrap_err().reason, Reason::GaveUp { .. }));
}

fn push(span: (u64, u64), element: &str) -> Operation {
    done(1, span, Call::Push(element.into()), Reply::Integer(1))
}

fn pop(span: (u64, u64), element: Option<&str>) -> Operation {
    done(2, span, Call::Pop, element.map_or(Reply::Nil, |it| Reply::Value(it.into())))
}

#[test]
fn a_queue_may_order_concurrent_calls_either_way() {
    let pops = [pop((0, 4), Some("b")), pop((5, 8), Some("a")), pop((6, 7), None)];
    check(&[[push((1, 3), "a"), push((2, 4), "b")].as_slice(), &pops].concat()).unwrap();
}

#[test]
fn a_queue_that_loses_repeats_reorders_or_invents_is_caught() {
    let (a, b) = (push((0, 1), "a"), push((2, 3), "b"));
    assert_stuck_at(1, &[a.clone(), pop((4, 5), None)]);
    assert_stuck_at(2, &[a.clone(), pop((4, 5), Some("a")), pop((6, 7), Some("a"))]);
    assert_stuck_at(2, &[a.clone(), b.clone(), pop((4, 5), Some("b")), pop((6, 7), Some("a"))]);
    assert_stuck_at(0, &[pop((0, 1), Some("b")), b]);
    assert_stuck_at(1, &[Operation { outcome: Outcome::NotApplied, ..a }, pop((4, 5), Some("a"))]);
}

#[test]
fn a_pop_of_unknown_outcome_accounts_for_one_element() {
    let (a, empty) = (push((0, 1), "a"), pop((5, 6), None));
    check(&[a.clone(), unknown(4, Call::Pop), empty.clone()]).unwrap();
    check(&[unknown(0, Call::Push("a".into())), empty.clone(), pop((7, 8), Some("a"))]).unwrap();
    assert_stuck_at(1, &[a.clone(), empty.clone(), unknown(7, Call::Pop)]);
    assert_stuck_at(3, &[a, push((2, 3), "b"), unknown(4, Call::Pop), empty]);
}
