//! Random histories: small ones against brute force, and large ones for speed.

use fastrand::Rng;
use quorate_checker::{Call, Operation, Outcome, Reason, Reply, check};

/// A second account of Redis's strings, which shares no code with the checker's.
fn execute(call: &Call, value: &mut Option<String>) -> Option<Reply> {
    Some(match call {
        Call::Get => value.clone().map_or(Reply::Nil, Reply::Value),
        Call::Push(_) | Call::Pop => unreachable!("these histories are of strings"),
        Call::Delete => Reply::Integer(value.take().map_or(0, |_| 1)),
        Call::CompareAndSet { expected, .. } if value.as_ref() != Some(expected) => Reply::Nil,
        Call::Set(next) | Call::CompareAndSet { value: next, .. } => {
            *value = Some(next.clone());
            Reply::Ok
        }
        Call::Append(suffix) => {
            value.get_or_insert_default().push_str(suffix);
            Reply::Integer(value.as_ref()?.len() as i64)
        }
        Call::Increment(amount) => {
            let text = value.as_deref().unwrap_or("0");
            let sum = text.parse::<i64>().ok().filter(|it| it.to_string() == text)? + amount;
            *value = Some(sum.to_string());
            Reply::Integer(sum)
        }
    })
}

type Draw = fn(&mut Rng, u64, &Option<String>) -> Call;

/// A correct history, in which operation `n` takes effect at time `10 * n`, if at all.
fn generate(rng: &mut Rng, length: u64, unknown_percent: u8, draw: Draw) -> Vec<Operation> {
    let mut value = None;
    let operation = |number| {
        let call = draw(rng, number, &value);
        let outcome = if rng.u8(..100) < unknown_percent {
            if rng.bool() {
                execute(&call, &mut value);
            }
            Outcome::Unknown
        } else {
            let at = 10 * number + rng.u64(..30);
            let reply = execute(&call, &mut value);
            reply.map_or(Outcome::NotApplied, |reply| Outcome::Returned { at, reply })
        };
        let started = 10 * number - rng.u64(..30);
        Operation { client: number as u32 % 8, key: "k".into(), call, started, outcome }
    };
    (3..length + 3).map(operation).collect()
}

fn has_order(left: &[&Operation], value: &Option<String>) -> bool {
    let returned = |operation: &Operation| match operation.outcome {
        Outcome::Returned { at, .. } => Some(at),
        _ => None,
    };
    let Some(deadline) = left.iter().filter_map(|it| returned(it)).min() else { return true };
    left.iter().enumerate().filter(|(_, it)| it.started <= deadline).any(|(index, operation)| {
        let mut value = value.clone();
        let actual = execute(&operation.call, &mut value);
        let fits = match &operation.outcome {
            Outcome::Returned { reply, .. } => actual.as_ref() == Some(reply),
            Outcome::NotApplied => false,
            Outcome::Unknown => true,
        };
        fits && has_order(&[&left[..index], &left[index + 1..]].concat(), &value)
    })
}

#[test]
fn verdicts_match_brute_force() {
    let anything: Draw = |rng, _, _| {
        let mut text = || rng.choice(["", "a", "b", "ab", "0", "1", "2", "-1"]).unwrap().to_owned();
        let (expected, value) = (text(), text());
        match rng.u8(..8) {
            0 => Call::Set(value),
            1 => Call::Delete,
            2 => Call::Increment(rng.i64(-1..3)),
            3 | 4 => Call::Append(value),
            5 => Call::CompareAndSet { expected, value },
            _ => Call::Get,
        }
    };
    let mut bad = 0;
    for seed in 0..50_000 {
        let mut rng = Rng::with_seed(seed);
        let mut history = generate(&mut rng, 8, 45, anything);
        let changed = &mut history[rng.usize(..8)];
        match rng.u8(..3) {
            0 => changed.call = anything(&mut rng, 0, &None),
            1 => changed.outcome = Outcome::NotApplied,
            _ if changed.outcome == Outcome::Unknown => changed.started += rng.u64(..60),
            _ => {}
        }
        let is_good = has_order(&Vec::from_iter(&history), &None);
        match check(&history) {
            Ok(()) => assert!(is_good, "seed {seed} passed: {history:#?}"),
            Err(violation) => {
                let is_proven = matches!(violation.reason, Reason::NotLinearizable { .. });
                assert!(!is_good && is_proven, "seed {seed}: {violation}");
                bad += 1;
            }
        }
    }
    assert!((5_000..45_000).contains(&bad), "{bad} bad histories make a one-sided test");
}

const REGISTER: Draw = |rng, number, current| match (rng.u8(..8), current.clone()) {
    (0, _) => Call::Delete,
    (1 | 2, Some(expected)) => Call::CompareAndSet { expected, value: format!("<{number}>") },
    (..5, _) => Call::Set(format!("<{number}>")),
    _ => Call::Get,
};
const COUNTER: Draw = |rng, _, _| if rng.bool() { Call::Increment(1) } else { Call::Get };
const LIST: Draw =
    |rng, number, _| if rng.bool() { Call::Append(format!("<{number}>")) } else { Call::Get };

#[test]
fn hundreds_of_unknown_outcomes_pass_and_hide_no_bad_read() {
    for (seed, draw) in (0..9).zip([REGISTER, COUNTER, LIST].into_iter().cycle()) {
        let mut history = generate(&mut Rng::with_seed(seed), 1000, 25, draw);
        assert_eq!(check(&history).map_err(|it| it.reason), Ok(()), "seed {seed}");

        let outcome = Outcome::Returned { at: 20_001, reply: Reply::Value("0".into()) };
        history.push(Operation { call: Call::Get, started: 20_000, outcome, ..history[0].clone() });
        let reason = check(&history).unwrap_err().reason;
        let expected =
            [Reason::NotLinearizable { stuck_at: 1000 }, Reason::GaveUp { stuck_at: 1000 }];
        assert!(expected.contains(&reason), "seed {seed}: {reason:?}");
    }
}
