//! Work on hashes and sets that is too much for the event loop is put off before it changes anything.

use quorate_commands::{Budget, Deferral, Handler, resolve};
use quorate_keyspace::{Journal, Keyspace, Slot, SlotSet, UnixMillis};
use quorate_resp::Reply;

use crate::{with_request, words};

#[test]
fn many_or_big_elements_are_too_much() {
    let (mut keyspace, mut journal) = (Keyspace::new(7), Journal::default());
    keyspace.own(&SlotSet::all(), &mut journal);
    let mut is_put_off = |line: &str, budget| {
        let (logged_bytes, mut reply) = (journal.batch.len(), Reply::default());
        let result = with_request(&words(line), |request| {
            let Handler::Slot(handler) = resolve(request).unwrap().handler else {
                panic!("{line}")
            };
            let mut view = keyspace.view(Slot::of(b"k"), UnixMillis(0), &mut journal);
            handler.attempt(&mut view, request, budget, &mut reply)
        });
        assert!(result.is_ok() || (reply.is_empty() && journal.batch.len() == logged_bytes));
        result == Err(Deferral::TooSlow)
    };
    for (len, padding, is_too_much) in [(40, 0, false), (3000, 0, true), (40, 30_000, true)] {
        let padding = "x".repeat(padding);
        is_put_off("DEL h s", Budget::UNLIMITED);
        for number in 0..len {
            is_put_off(&format!("HSET h {number} v{padding}"), Budget::UNLIMITED);
            is_put_off(&format!("SADD s {number}{padding}"), Budget::UNLIMITED);
        }
        let names: String = (0..len).map(|number| format!(" {number}")).collect();
        let named = [format!("HMGET h{names}"), format!("HGETDEL h FIELDS {len}{names}")];
        let lines = ["HGETALL h", "HSCAN h 0 COUNT 9999", "HRANDFIELD h 9999 WITHVALUES"]
            .into_iter()
            .chain(named.iter().map(String::as_str))
            .chain(["SMEMBERS s", "SUNION s s", "SINTERSTORE t s s", "SDIFF s u", "SPOP s 9999"]);
        assert!(!is_put_off("HGET h 1", Budget::QUICK) && !is_put_off("SPOP s", Budget::QUICK));
        for line in lines {
            assert_eq!(is_put_off(line, Budget::QUICK), is_too_much, "{line:.40} of {len}");
        }
    }
}
