//! The parser gives the same answer however its input is split, and holds only what has arrived.

use quorate_resp::{Limits, ProtocolError, RequestBuffer, encode_request};

type Requests = Vec<Vec<Vec<u8>>>;

const TIGHT: Limits =
    Limits { bulk_bytes: 12, inline_bytes: 24, arguments: 4, request_bytes: 40, ..Limits::DEFAULT };

fn parse_pieces<'a>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
    limits: &Limits,
    max_requests: usize,
) -> (Requests, Option<ProtocolError>) {
    let mut buffer = RequestBuffer::default();
    let mut requests = Requests::new();
    for piece in pieces {
        buffer.bytes_mut().extend_from_slice(piece);
        loop {
            let result = buffer.parse(limits, max_requests);
            let parsed = buffer.len();
            assert!(parsed <= max_requests);
            requests.extend((0..parsed).map(|i| buffer.get(i).iter().map(Vec::from).collect()));
            buffer.consume();
            if let Err(error) = result {
                assert_eq!(buffer.parse(limits, max_requests), Err(error));
                return (requests, Some(error));
            }
            if parsed < max_requests {
                break;
            }
        }
    }
    (requests, None)
}

fn parse(input: &[u8], limits: &Limits) -> (Requests, Option<ProtocolError>) {
    parse_pieces([input], limits, usize::MAX)
}

fn parse_randomly_split(
    mut input: &[u8],
    limits: &Limits,
    rng: &mut fastrand::Rng,
) -> (Requests, Option<ProtocolError>) {
    let max_requests = rng.usize(1..5);
    let longest = rng.usize(1..100);
    let pieces = std::iter::from_fn(|| {
        let length = rng.usize(1..=longest).min(input.len());
        input.split_off(..length).filter(|piece| !piece.is_empty())
    });
    parse_pieces(pieces, limits, max_requests)
}

#[test]
fn any_split_gives_the_requests_that_were_sent() {
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut sent = Requests::new();
        let mut input = Vec::new();
        for _ in 0..rng.usize(1..20) {
            let request: Vec<Vec<u8>> = (0..rng.usize(1..13))
                .map(|_| (0..rng.usize(..130)).map(|_| rng.u8(..)).collect())
                .collect();
            if rng.bool() {
                input.extend(encode_request(&request));
            } else {
                for word in &request {
                    let escaped: String = word.iter().map(|b| format!("\\x{b:02x}")).collect();
                    input.extend(format!("\"{escaped}\" ").bytes());
                }
                input.push(b'\n');
            }
            input.extend(rng.choice(["", "", "\r\n", "*0\r\n", "*-1\r\n"]).unwrap().bytes());
            sent.push(request);
        }
        let parsed = parse_randomly_split(&input, &Limits::DEFAULT, &mut rng);
        assert_eq!(parsed, (sent, None), "seed {seed}");
    }
}

#[test]
fn garbage_parses_the_same_however_it_is_split() {
    let fragments: Vec<&str> = "*|$|\r|\n|\r\n|\r\n|*1\r\n|*2\r\n|$1\r\na\r\n|$9\r\n123456789\r\n|\
         0|1|7|-|a| |\"|'|\\|\\x|\0"
        .split('|')
        .collect();
    for seed in 0..30_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let input: Vec<u8> =
            (0..rng.usize(..40)).flat_map(|_| rng.choice(&fragments).unwrap().bytes()).collect();
        let limits = rng.choice([Limits::DEFAULT, Limits::UNAUTHENTICATED, TIGHT]).unwrap();
        let split = parse_randomly_split(&input, &limits, &mut rng);
        assert_eq!(split, parse(&input, &limits), "{}", input.escape_ascii());
    }
}

#[test]
fn inline_commands_follow_redis_quoting() {
    let cases: &[(&str, &[&str])] = &[
        ("  SET\ta   b ", &["SET", "a", "b"]),
        (r#"a "b c" '' """#, &["a", "b c", "", ""]),
        (r#""\x41\n\t\"\\\q\xZ""#, &["A\n\t\"\\qxZ"]),
        (r"'it\'s \n'", &[r"it's \n"]),
        (r#"ab"c d""#, &["abc d"]),
        ("SET version HTTP/1.1", &["SET", "version", "HTTP/1.1"]),
    ];
    for (line, words) in cases {
        let expected = vec![words.iter().map(|word| word.as_bytes().to_vec()).collect()];
        assert_eq!(parse(format!("{line}\r\n").as_bytes(), &Limits::DEFAULT), (expected, None));
    }
}

#[test]
fn faults_are_named_and_earlier_requests_survive() {
    use ProtocolError::*;
    let long = "1".repeat(70_000);
    let (open, closed) = (Limits::DEFAULT, Limits::UNAUTHENTICATED);
    let cases = [
        ("*x\r\n", open, InvalidArgumentCount),
        ("*2147483648\r\n", closed, InvalidArgumentCount),
        ("*11\r\n", closed, UnauthenticatedArgumentCount),
        ("*1\r\n$-1\r\n", open, InvalidBulkLength),
        ("*1\r\n$536870913\r\n", open, InvalidBulkLength),
        ("*1\r\n$16385\r\n", closed, UnauthenticatedBulkLength),
        ("*1\r\n:1\r\n", open, ExpectedBulk(b':')),
        ("*1\r\n$1\r\nabc", open, UnterminatedBulk),
        ("*3\r\n$12\r\n123456789012\r\n$12\r\n", TIGHT, RequestTooLarge),
        (&format!("*{long}"), open, ArgumentCountLineTooLong),
        (&format!("*1\r\n${long}"), open, BulkLengthLineTooLong),
        (&long, open, InlineTooLong),
        ("GET \"a\n", open, UnbalancedQuotes),
        ("GET 'a'b\n", open, UnbalancedQuotes),
        ("GET /x HTTP/1.1\r\nFLUSHALL\r\n", open, Http),
        ("PROPFIND http://a/ HTTP/1.0\r\n", open, Http),
        ("PRI * HTTP/2.0\r\n", open, Http),
        ("CONNECT a:1 HTTP/1.1\r\n", open, Http),
        ("post\r\n", open, Http),
        ("Host: a\r\n", open, Http),
    ];
    for (input, limits, error) in cases {
        let parsed = parse(format!("PING\r\n{input}").as_bytes(), &limits);
        assert_eq!(parsed, (vec![vec![b"PING".to_vec()]], Some(error)));
    }
}

#[test]
fn memory_follows_the_bytes_that_arrived() {
    let mut buffer = RequestBuffer::default();
    for _ in 0..1000 {
        buffer.bytes_mut().extend_from_slice(b"\r\n*0\r\n");
        buffer.parse(&Limits::DEFAULT, 1).unwrap();
    }
    buffer.bytes_mut().extend_from_slice(b"*16000000\r\n$536870912\r\n");
    buffer.parse(&Limits::DEFAULT, 1).unwrap();
    assert!(buffer.capacity_bytes() < 1024);

    let mut buffer = RequestBuffer::default();
    buffer.bytes_mut().extend(encode_request(&vec!["argument"; 500_000]));
    buffer.parse(&Limits::DEFAULT, 1).unwrap();
    assert_eq!(buffer.get(0).len(), 500_000);
    buffer.consume();
    assert!(buffer.capacity_bytes() < 512 << 10);
}

/// Either half would take hours if its cost were quadratic.
#[test]
fn small_reads_and_long_pipelines_take_linear_time() {
    let huge = encode_request(&vec!["a"; 500_000]);
    let (requests, _) = parse_pieces(huge.chunks(3), &Limits::DEFAULT, 1);
    assert_eq!(requests[0].len(), 500_000);

    let pipeline = encode_request(&["PING"]).repeat(500_000);
    let (requests, _) = parse_pieces([&pipeline[..]], &Limits::DEFAULT, 1);
    assert_eq!(requests.len(), 500_000);
}
