//! Random requests: mostly well formed, with awkward values, and sometimes mangled.

use fastrand::Rng;

use crate::Words;

/// They share a slot, but for the last.
pub const KEYS: [&str; 4] = ["{t}a", "{t}b", "{t}c", "elsewhere"];

/// In the year 2100, on both sides of the half second at which rounding changes.
pub const DEADLINES_MS: [i64; 4] =
    [4_102_444_800_000, 4_102_444_800_499, 4_102_444_800_500, 4_102_444_801_000];

const EXPIRY: &str = "EX time,PX time,EXAT time,PXAT time,KEEPTTL,PERSIST";
const CONDITIONS: &str = "IFEQ value,IFNE value,IFDEQ digest,IFDNE digest";

/// Names, fixed arguments, and lists of options. A lower-case word stands for a random value.
#[rustfmt::skip]
pub const DATA_SHAPES: &[(&str, &str, &[&str])] = &[
    ("SET SETNX GETSET APPEND", "key value", &[]),
    ("SET", "key number", &[]),
    ("SET", "key value", &["NX,XX,GET", EXPIRY, CONDITIONS]),
    ("SETEX PSETEX", "key time value", &[]),
    ("MSET MSETNX", "key value", &["key value"]),
    ("MSETEX", "1 key value", &["NX,XX,GET", EXPIRY]),
    ("MSETEX", "small key value key value", &["NX,XX", EXPIRY]),
    ("DELEX", "key", &[CONDITIONS]),
    ("GET GETDEL STRLEN DIGEST INCR DECR TYPE", "key", &[]),
    ("TTL PTTL EXPIRETIME PEXPIRETIME PERSIST", "key", &[]),
    ("GETEX", "key", &[EXPIRY]),
    ("MGET DEL UNLINK EXISTS TOUCH", "key", &["key"]),
    ("SETRANGE", "key offset value", &[]),
    ("GETRANGE SUBSTR", "key integer integer", &[]),
    ("INCRBY DECRBY MOVE", "key integer", &[]),
    ("INCRBYFLOAT", "key float", &[]),
    ("INCREX", "key", &["BYINT integer,LBOUND integer,UBOUND integer", "SATURATE,ENX", EXPIRY]),
    ("INCREX", "key BYINT integer SATURATE", &["LBOUND integer,UBOUND integer"]),
    ("INCREX", "key BYFLOAT float", &["LBOUND float,UBOUND float", "SATURATE,ENX", EXPIRY]),
    ("INCREX", "key BYFLOAT float SATURATE", &["LBOUND float,UBOUND float"]),
    ("LCS", "key key", &["LEN,IDX,IDX,WITHMATCHLEN,MINMATCHLEN integer"]),
    ("RENAME RENAMENX", "key key", &[]),
    ("COPY", "key key", &["REPLACE,REPLACE,DB 0,DB integer"]),
    ("EXPIRE PEXPIRE EXPIREAT PEXPIREAT", "key time", &["NX,XX,GT,LT"]),
    ("SCAN", "0 COUNT 1000", &["MATCH pattern,TYPE STRING,TYPE hash,COUNT 0,COUNT x,NOVALUES"]),
    ("KEYS", "pattern", &[]),
    ("DBSIZE RANDOMKEY FLUSHALL FLUSHDB", "", &["ASYNC,SYNC"]),
];

#[rustfmt::skip]
const EXTREME_INTEGERS: &[&str] = &[
    "9223372036854775807", "9223372036854775806", "-9223372036854775808", "-9223372036854775807",
    "9223372036854775808", "9223372036854775", "9223372036854776", "-9223372036854776",
    "2147483648", "536870913", "", "x", "+1", "01", "-0", " 1", "1.0",
];

#[rustfmt::skip]
const EXTREME_FLOATS: &[&str] = &[
    "inf", "-inf", "+Infinity", "nan", "1e4932", "-1e4932", "1.2e4932", "1e-4940", "1e-4951",
    "1e99999999999999999999", "0e99999999999999999999", "1e-99999999999999999999", "0x1p-16446",
    "0x1.8p-16446", "0x1p16384", "0x1p99999999999", "0x0p99999999999", "0X.8", "0x1P-18", "0x",
    "-0.0", ".", "5.", "-.5", "1e", "e1", "1e+2", "1.2.3", "--1", "1 ", "1_0", "0.1", "1e-17",
];

pub fn request(rng: &mut Rng) -> Words {
    let (names, fixed, option_lists) = rng.choice(DATA_SHAPES).unwrap();
    let name = pick(rng, names, ' ');
    let mut template = format!("{name} {fixed}");
    for _ in 0..rng.usize(..4) {
        if let Some(options) = rng.choice(*option_lists) {
            template = format!("{template} {}", pick(rng, options, ','));
        }
    }
    let mut words: Words = template.split_whitespace().map(|word| fill(rng, word).into()).collect();
    let position = rng.usize(1..=words.len());
    match rng.u8(..40) {
        0 => words.truncate(position),
        1 if position < words.len() => _ = words.remove(position),
        2 => words.insert(position, fill(rng, "value").into()),
        3 if position < words.len() => words[position] = fill(rng, "value").into(),
        _ => {}
    }
    words
}

fn pick<'a>(rng: &mut Rng, list: &'a str, separator: char) -> &'a str {
    rng.choice(list.split(separator).collect::<Vec<_>>()).unwrap()
}

pub fn text(rng: &mut Rng, alphabet: &str, max_len: usize) -> String {
    (0..rng.usize(..=max_len))
        .map(|_| char::from(*rng.choice(alphabet.as_bytes()).unwrap()))
        .collect()
}

fn fill(rng: &mut Rng, word: &str) -> String {
    match (word, rng.u8(..16)) {
        ("key", 0) => KEYS[3].into(),
        ("key", _) => KEYS[rng.usize(..3)].into(),
        ("value", 0..6) => fill(rng, "number"),
        ("value", 6..11) => pick(rng, "a,b", ',').into(),
        ("value", _) => text(rng, "abc", 30),
        ("number", 0..8) => fill(rng, "integer"),
        ("number" | "float", _) => float(rng),
        ("integer" | "offset" | "time", 0..4) => rng.choice(EXTREME_INTEGERS).unwrap().to_string(),
        ("offset", 4) => rng.u32(65_500..65_550).to_string(),
        ("integer" | "offset", _) => rng.i32(-12..20).to_string(),
        ("small", _) => rng.i32(0..4).to_string(),
        ("time", 4..6) => rng.i32(-1..2).to_string(),
        ("time", 6..9) => rng.u32(10_000_000..100_000_000).to_string(),
        ("time", 9..12) => (rng.choice(DEADLINES_MS).unwrap() / 1000).to_string(),
        ("time", _) => rng.choice(DEADLINES_MS).unwrap().to_string(),
        // The digests of "a" and "b", and one of the wrong length.
        ("digest", _) => pick(rng, "e6c632b61e964e1f,575A0B1C44D8843F,e6c632b61e964e1", ',').into(),
        ("pattern", _) => pick(rng, "*,{t}*,*[ab],?????????,", ',').into(),
        (_, 0..4) => word.to_lowercase(),
        _ => word.into(),
    }
}

pub fn float(rng: &mut Rng) -> String {
    let sign = pick(rng, ",,-,+", ',');
    let digits = |rng: &mut Rng, max_len| text(rng, "0123456789", max_len);
    match rng.u8(..16) {
        0..3 => rng.choice(EXTREME_FLOATS).unwrap().to_string(),
        3 => format!("{sign}0x{}p{}", text(rng, "0123456789abcdef.", 20), rng.i32(-130..70)),
        4 => format!("{sign}{}e{}", digits(rng, 25), rng.i32(-5000..5000)),
        5..8 => format!("{sign}{}e{}", digits(rng, 25), rng.i32(-40..20)),
        8..11 => format!("{sign}{}", digits(rng, 2)),
        _ => format!("{sign}{}.{}", digits(rng, 4), digits(rng, 22)),
    }
}
