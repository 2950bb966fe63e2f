//! Commands on strings.

use quorate_checker::Call;

use super::{DAY_MS, Source, write_or_read};
use crate::request::Request;

pub(super) fn register(source: &mut Source) -> Vec<Request> {
    let (key, value) = (source.key("register"), source.value());
    match fastrand::u8(..6) {
        0 => vec![Request::new(&key, Call::Delete)],
        1 => {
            let swap = Call::CompareAndSet { expected: value.clone(), value: source.value() };
            vec![write_or_read(&key, Call::Set(value)), Request::new(&key, swap)]
        }
        _ => vec![write_or_read(&key, Call::Set(value))],
    }
}

pub(super) fn counter(source: &mut Source) -> Vec<Request> {
    vec![write_or_read(&source.key("counter"), Call::Increment(1))]
}

pub(super) fn append(source: &mut Source) -> Vec<Request> {
    vec![write_or_read(&source.key("log"), Call::Append(source.value()))]
}

/// Mixes keys, and so groups, and often uses one key twice.
pub(super) fn pipeline(source: &mut Source) -> Vec<Request> {
    let kinds = [register, counter, append, append];
    (0..fastrand::u8(2..8)).flat_map(|_| kinds[fastrand::usize(..kinds.len())](source)).collect()
}

/// Spans entries. The largest span so many that followers replay them on a worker.
pub(super) fn large_value(source: &mut Source) -> Vec<Request> {
    let (key, value) = (source.key("large"), source.value());
    let fragments = if fastrand::u8(..6) == 0 { 6 } else { 2 };
    let bytes = fastrand::usize(source.fragment_bytes..fragments * source.fragment_bytes);
    vec![write_or_read(&key, Call::Set(value.repeat(bytes / value.len())))]
}

/// Sets a key once. It may vanish at any time, since clocks jump, but must never come back.
pub(super) fn deadline(source: &mut Source) -> Vec<Request> {
    let key = |number: u64| format!("expiring{number}");
    if fastrand::u8(..3) > 0 {
        let recent = source.expiring_keys.saturating_sub(fastrand::u64(..3));
        return vec![Request::new(&key(recent), Call::Get)];
    }
    source.expiring_keys += 1;
    let mut request = Request::new(&key(source.expiring_keys), Call::Set(source.value()));
    request.expires = fastrand::u8(..4) > 0;
    let lifetime_ms = if request.expires { fastrand::u64(10..400) } else { DAY_MS };
    request.commands[0].extend(["PX".to_owned(), lifetime_ms.to_string()]);
    vec![request]
}
