//! Replies have the right bytes in each protocol, and are never left half written.

use quorate_resp::{Protocol, Reply, ReplyTooLarge};

fn written(protocol: Protocol, write: impl Fn(&mut Reply)) -> String {
    let mut reply = Reply::default();
    reply.set_protocol(protocol);
    write(&mut reply);
    String::from_utf8_lossy(reply.bytes()).replace("\r\n", "|")
}

#[test]
fn resp2_gets_stand_ins_for_resp3_shapes() {
    let write = |reply: &mut Reply| {
        reply.map(1);
        reply.verbatim("hi");
        reply.set(1);
        reply.null();
    };
    assert_eq!(written(Protocol::Resp2, write), "*2|$2|hi|*1|$-1|");
    assert_eq!(written(Protocol::Resp3, write), "%1|=6|txt:hi|~1|_|");
}

#[test]
fn line_breaks_cannot_end_a_line_early() {
    let write = |reply: &mut Reply| {
        reply.error("ERR a\r\n+OK");
        reply.simple("b\nc");
    };
    assert_eq!(written(Protocol::Resp2, write), "-ERR a  +OK|+b c|");
}

#[test]
fn a_deferred_header_lands_before_its_elements() {
    let write = |reply: &mut Reply| {
        reply.ok();
        let array = reply.begin_array();
        reply.integer(-7);
        reply.bulk_pieces(3, [&b"a"[..], b"bc"]);
        reply.end_array(array, 2);
    };
    assert_eq!(written(Protocol::Resp2, write), "+OK|*2|:-7|$3|abc|");
}

#[test]
fn a_reply_past_its_bound_stops_growing_and_is_withdrawn() {
    let mut reply = Reply::default();
    reply.ok();
    let result = reply.all_or_nothing(100, |reply| {
        (0..1000).for_each(|_| reply.bulk([0; 40]));
        assert!(reply.len() < 150);
        Ok(())
    });
    assert_eq!(result, Err(ReplyTooLarge));
    reply.bulk("next");
    assert_eq!(reply.bytes(), b"+OK\r\n$4\r\nnext\r\n");
}

#[test]
fn two_arrays_join_and_an_error_takes_their_place() {
    let join = |second: fn(&mut Reply)| {
        written(Protocol::Resp2, |reply| {
            reply.ok();
            let first = reply.len();
            reply.array(1);
            reply.bulk("a");
            let start = reply.len();
            second(reply);
            let joined = reply.join_arrays(first, start);
            reply.integer(joined.into());
        })
    };
    assert_eq!(join(|reply| reply.array(0)), "+OK|*1|$1|a|:1|");
    assert_eq!(join(|reply| reply.error("ERR no")), "+OK|-ERR no|:0|");
    let one_more = |reply: &mut Reply| {
        reply.array(1);
        reply.bulk("b");
    };
    assert_eq!(join(one_more), "+OK|*2|$1|a|$1|b|:1|");
}
