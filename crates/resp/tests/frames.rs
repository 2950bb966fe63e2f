//! Reading replies back.

use quorate_resp::{BadFrame, Frame, FrameScanner, Protocol, Reply};

fn sample(protocol: Protocol) -> Reply {
    let mut reply = Reply::default();
    reply.set_protocol(protocol);
    reply.map(3);
    reply.bulk("list");
    reply.array(5);
    reply.bulk("a\r\n*2\r\n");
    reply.null();
    reply.array(0);
    reply.double("1.5");
    reply.error("ERR no");
    reply.bulk("nothing");
    reply.null_array();
    reply.bulk("lag");
    reply.integer(-7);
    reply
}

#[test]
fn a_reply_ends_at_its_last_byte_however_it_arrives() {
    for protocol in [Protocol::Resp2, Protocol::Resp3] {
        let (reply, mut scanner) = (sample(protocol), FrameScanner::default());
        let twice = reply.bytes().repeat(2);
        for length in 0..reply.len() {
            assert_eq!(scanner.scan(&twice[..length]), Ok(None));
        }
        assert_eq!(scanner.scan(&twice), Ok(Some(reply.len())));
        assert_eq!(scanner.scan(b"+OK\r\n"), Ok(Some(5)));
    }
}

#[test]
fn elements_are_found_by_place_and_by_name() {
    for protocol in [Protocol::Resp2, Protocol::Resp3] {
        let reply = sample(protocol);
        let frame = Frame(reply.bytes());
        let list: Vec<_> = frame.field("list").unwrap().items().collect();
        assert_eq!(list[0].bulk(), Some(&b"a\r\n*2\r\n"[..]));
        assert_eq!(list[1].bulk(), None);
        assert_eq!(list[4].error(), Some(&b"ERR no"[..]));
        assert_eq!(frame.field("nothing").unwrap().items().len(), 0);
        assert_eq!(frame.field("lag").unwrap().integer(), Some(-7));
        assert!(frame.field("other").is_none());
    }
}

#[test]
fn what_is_no_reply_is_refused() {
    for bytes in ["\n", "\r\n", "?\r\n", "$x\r\n", "*-2\r\n", "*1\r\n+OK\n", "$99999999999\r\n"] {
        assert_eq!(FrameScanner::default().scan(bytes.as_bytes()), Err(BadFrame), "{bytes:?}");
    }
}
