//! Commands on lists, hashes, sets and sorted sets.

use quorate_checker::Call;

use super::{DAY_MS, Source, or_read};
use crate::request::Request;

/// The elements that a collection is drawn from. A few hundred make it large.
const ELEMENTS: u32 = 600;

/// Each kind's name, a read of all of it, and edits. In an edit, `K` is the key, `E` an element, `N`
/// a small number, `T` a lifetime, and what is in brackets comes a few times or many.
const KINDS: &[(&str, &str, &[&str])] = &[
    (
        "hash",
        "HGETALL",
        &[
            "HSET K [E N]",
            "HSET K [E E]",
            "HDEL K [E]",
            "HPEXPIRE K T FIELDS 3 E E E",
            "HSETEX K PX T FIELDS 2 E N E N",
            "HPERSIST K FIELDS 2 E E",
        ],
    ),
    ("set", "SCARD", &["SADD K [E]", "SADD K [N]", "SREM K [E]", "SPOP K N", "SUNIONSTORE K2 K"]),
    (
        "list",
        "LLEN",
        &[
            "RPUSH K [E]",
            "LPUSH K [E]",
            "RPOP K N",
            "LTRIM K N -2",
            "LINSERT K AFTER E E",
            "LREM K 0 E",
        ],
    ),
    (
        "ranking",
        "ZCARD",
        &["ZADD K [N E]", "ZINCRBY K 0.1 E", "ZREM K [E]", "ZPOPMIN K N", "ZREMRANGEBYRANK K N N"],
    ),
];
const EDITS_OF_ANY_KIND: &[&str] = &["COPY K K2 REPLACE", "DEL K"];

/// Two lists are one queue: elements join the first, may move to the second, and leave from either.
pub(super) fn queue(source: &mut Source) -> Vec<Request> {
    let (key, element) = (source.key("queue"), source.value());
    let pop = |timeout| format!("BLPOP {key}-taken {key} {timeout}");
    let request = |command: String| Request::unchecked(&key, &command, &pop("0.001"));
    let push = request(format!("RPUSH {key} {element}")).doing(Call::Push(element));
    vec![match fastrand::u8(..8) {
        0..3 => push,
        3 => push.in_transaction(),
        4..7 => request(pop("0.4")).doing(Call::Pop),
        _ => Request::unchecked(&key, &format!("BLMOVE {key} {key}-taken LEFT RIGHT 0.4"), "PING"),
    }]
}

/// One field or member of a collection that grows around it.
pub(super) fn counter(source: &mut Source) -> Vec<Request> {
    let (kind, write, read, grow) = match fastrand::bool() {
        true => ("fields", "HINCRBY K count 1", "HGET K count", "HSET K [E N]"),
        false => ("scores", "ZINCRBY K 1 count", "ZSCORE K count", "ZADD K [N E]"),
    };
    let key = source.key(kind);
    let request = |template| Request::unchecked(&key, &fill(template, &key), &fill(read, &key));
    let count = or_read(request(write).doing(Call::Increment(1)));
    if fastrand::u8(..4) == 0 { vec![count, request(grow)] } else { vec![count] }
}

pub(super) fn edits(_: &mut Source) -> Vec<Request> {
    let (kind, read, edits) = KINDS[fastrand::usize(..KINDS.len())];
    let key = format!("{{{}}}{kind}", fastrand::u8(1..=2));
    let edit = |_| {
        let edits = if fastrand::u8(..16) == 0 { EDITS_OF_ANY_KIND } else { edits };
        let template = edits[fastrand::usize(..edits.len())];
        Request::unchecked(&key, &fill(template, &key), &format!("{read} {key}"))
    };
    (0..fastrand::u8(1..=4)).map(edit).collect()
}

fn fill(template: &str, key: &str) -> String {
    let (start, repeated) = template.split_once(" [").unwrap_or((template, ""));
    let times = if fastrand::u8(..5) == 0 { 100..=240 } else { 1..=4 };
    let repeated = repeated.trim_end_matches(']').split_whitespace();
    let repeated = std::iter::repeat_n(repeated, fastrand::usize(times)).flatten();
    let word = |word: &str| match word {
        "K" => key.to_owned(),
        "K2" => format!("{key}-copy"),
        "E" => format!("element-{:024}", fastrand::u32(..ELEMENTS)),
        "N" => fastrand::u8(..20).to_string(),
        "T" if fastrand::u8(..4) == 0 => DAY_MS.to_string(),
        "T" => fastrand::u64(10..400).to_string(),
        _ => word.to_owned(),
    };
    start.split(' ').chain(repeated).map(word).collect::<Vec<_>>().join(" ")
}
