//! Several changes that happen together or not at all, and what listeners hear of them.

use quorate_checker::Call;

use super::{Source, or_read};
use crate::request::{Request, words};

/// Each message on these names a key that has just been given [`NOTE_VALUE`].
pub(crate) const NOTE_CHANNELS: &str = "notes __keyevent@0__:setrange";
pub(crate) const NOTE_VALUE: &str = "x";
pub(crate) const NOTIFICATIONS: &str = "CONFIG SET notify-keyspace-events E$";

/// It deletes first and runs for a while, so that a full disk or a new leader has it undone.
const APPEND_TO_BOTH: &str = concat!(
    "local\tleft=redis.call('GETDEL',KEYS[1])or'';for\t_=1,3000\tdo\tend;",
    "return{redis.call('APPEND',KEYS[1],left..ARGV[1]),redis.call('APPEND',KEYS[2],ARGV[1])}",
);
const PUBLISH_AND_APPEND: &str =
    "redis.call('PUBLISH','notes',KEYS[1]);return(redis.call('APPEND',KEYS[1],ARGV[1]))";

/// A request on two keys, which are always read together.
fn on_pair(stem: &str, call: Call, command: impl Fn(&str, &str) -> Vec<String>) -> Request {
    let [left, right] = ["left", "right"].map(|side| format!("{stem}{side}"));
    let mut request = Request::new(&left, call.clone());
    request.commands = command(&left, &right).iter().map(|it| words(it)).collect();
    request.read = words(&format!("MGET {left} {right}"));
    request.calls.push((right, call));
    request
}

pub(super) fn set_pair(source: &mut Source) -> Vec<Request> {
    let value = source.value();
    let set = |left: &str, right: &str| vec![format!("MSET {left} {value} {right} {value}")];
    vec![or_read(on_pair(&source.key("pair"), Call::Set(value.clone()), set))]
}

/// A transaction or a script that ran twice, or by half, would leave its trace for good.
pub(super) fn append_to_pair(source: &mut Source) -> Vec<Request> {
    let stem = source.key("twins");
    let append = |_| {
        let value = source.value();
        let call = Call::Append(value.clone());
        or_read(if fastrand::bool() {
            let both = |left: &str, right: &str| {
                vec![format!("APPEND {left} {value}"), format!("APPEND {right} {value}")]
            };
            on_pair(&stem, call, both).in_transaction()
        } else {
            on_pair(&stem, call, |left, right| {
                vec![format!("EVAL {APPEND_TO_BOTH} 2 {left} {right} {value}")]
            })
        })
    };
    (0..fastrand::u8(1..=3)).map(append).collect()
}

/// Races with the plain increments of the same counters.
pub(super) fn watched_increment(source: &mut Source) -> Vec<Request> {
    let key = source.key("counter");
    let mut request = Request::new(&key, Call::Increment(1)).in_transaction();
    request.prelude = vec![words(&format!("WATCH {key}")), request.read.clone()];
    vec![request]
}

/// Writes a new key, and has listeners told.
pub(super) fn note(source: &mut Source) -> Vec<Request> {
    let key = format!("note-{}", source.value());
    let mut request = Request::new(&key, Call::Append(NOTE_VALUE.to_owned()));
    match fastrand::u8(..3) {
        0 => request.commands = vec![words(&format!("SETRANGE {key} 0 {NOTE_VALUE}"))],
        1 => {
            request.commands =
                vec![words(&format!("EVAL {PUBLISH_AND_APPEND} 1 {key} {NOTE_VALUE}"))]
        }
        _ => {
            request.commands.push(words(&format!("PUBLISH notes {key}")));
            request = request.in_transaction();
        }
    }
    vec![request]
}
