//! Holds a server's replies and data to Redis's. Each side is sent whole pipelines, ours first.

use quorate_commands::resolve;
use quorate_resp::Request;

use crate::Step;
use crate::check::Check;
use crate::{Frame, Server, Words, with_request, words};

/// Empties both servers, and has them speak the same version of the protocol.
pub fn start_afresh(
    ours: &mut impl Server,
    redis: &mut impl Server,
    protocol: u64,
) -> Result<(), String> {
    let lines =
        ["RESET", "FLUSHALL", "SCRIPT FLUSH", "FUNCTION FLUSH", &format!("HELLO {protocol}")];
    let steps = lines.map(|line| Step { request: words(line), check: Check::Succeeds });
    compare_replies(ours, redis, &steps).map(drop)
}

/// Gives our replies.
pub fn compare_replies(
    ours: &mut impl Server,
    redis: &mut impl Server,
    steps: &[Step],
) -> Result<Vec<Frame>, String> {
    let requests: Vec<Words> = steps.iter().map(|step| step.request.clone()).collect();
    let replies = ours.pipeline(&requests);

    let (mut questions, mut ranges) = (Vec::new(), Vec::new());
    for (step, reply) in steps.iter().zip(&replies) {
        let start = questions.len();
        if !has_no_answer(step, reply) {
            questions.extend(step.check.questions(&step.request, reply));
        }
        ranges.push(start..questions.len());
    }
    let answers = redis.pipeline(&questions);

    for ((step, reply), range) in steps.iter().zip(&replies).zip(ranges) {
        let answers = &answers[range];
        if !answers.is_empty()
            && !step.check.holds(&step.request, reply, answers)
            && !is_other_refusal(step, reply, &answers[0])
        {
            return Err(describe(step, reply, answers));
        }
    }
    Ok(replies)
}

/// With `GET`, Redis sends two replies to a digest of the wrong length.
fn has_no_answer(step: &Step, ours: &Frame) -> bool {
    let Frame::Line('-', error) = ours else { return false };
    error.contains("16 hexadecimal") && step.request.iter().any(|w| w.eq_ignore_ascii_case(b"GET"))
}

/// Redis routes by the digits that a malformed count of keys starts with, before it refuses it.
fn is_other_refusal(step: &Step, ours: &Frame, theirs: &Frame) -> bool {
    let has_no_keys = |request: Request| {
        resolve(request).is_ok_and(|command| command.slot_if_any(request) == Ok(None))
    };
    ours.is_error()
        && theirs.to_string().starts_with("(error) CROSSSLOT")
        && with_request(&step.request, has_no_keys)
}

fn describe(step: &Step, ours: &Frame, answers: &[Frame]) -> String {
    let show = |frame: &Frame| format!("{:.1500}", format!("{frame:?}"));
    let theirs: Vec<_> = answers.iter().map(show).collect();
    format!("{:.1500}\nours:  {}\nRedis: {}", step.to_string(), show(ours), theirs.join("\n"))
}

/// Compares every key: its type, deadline and contents.
pub fn compare_data(ours: &mut impl Server, redis: &mut impl Server) -> Result<(), String> {
    let mut compare = |steps: Vec<Step>| compare_replies(ours, redis, &steps);
    let step = |name: &str, key: &[u8], rest: &str, check| {
        let mut request = words(&format!("{name} key {rest}"));
        request[1] = key.into();
        Step { request, check }
    };

    let keys = compare(vec![step("KEYS", b"*", "", Check::Unordered)])?.remove(0);
    let keys = keys.strings();
    compare(keys.iter().map(|key| step("PEXPIRETIME", key, "", Check::Exact)).collect())?;
    let types = compare(keys.iter().map(|key| step("TYPE", key, "", Check::Exact)).collect())?;
    let contents = keys.iter().zip(&types).map(|(key, kind)| match kind.to_string().as_str() {
        "string" => step("DIGEST", key, "", Check::Exact),
        "list" => step("LRANGE", key, "0 -1", Check::Exact),
        "set" => step("SMEMBERS", key, "", Check::Unordered),
        "zset" => step("ZRANGE", key, "0 -1 WITHSCORES", Check::Exact),
        "hash" => step("HGETALL", key, "", Check::Pairs),
        "array" => step("ARSCAN", key, "0 18446744073709551614", Check::Exact),
        "stream" => {
            let request =
                [words("XINFO STREAM"), vec![key.to_vec()], words("FULL COUNT 0")].concat();
            Step { request, check: Check::Stream }
        }
        other => panic!("a key of type {other}"),
    });
    let contents = compare(contents.collect())?;

    let hidden = keys.iter().zip(&types).zip(&contents).filter_map(|((key, kind), contents)| {
        match kind.to_string().as_str() {
            "array" => Some(step("ARNEXT", key, "", Check::Exact)),
            "hash" => {
                let fields: Words =
                    contents.strings().into_iter().step_by(2).map(Vec::from).collect();
                let count = format!("FIELDS {}", fields.len());
                let mut deadlines = step("HPEXPIRETIME", key, &count, Check::Exact);
                deadlines.request.extend(fields);
                Some(deadlines)
            }
            _ => None,
        }
    });
    compare(hidden.collect()).map(drop)
}
