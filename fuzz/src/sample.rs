//! A valid snapshot and a valid batch, which hold every type in its small and its large form.
//!
//! A key's hash must match its place, and an edit needs a key of its type, which no fuzzer can
//! guess. So targets read their input as changes to these.

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use quorate_commands::{Handler, resolve};
use quorate_keyspace::{Journal, Keyspace, Slot, UnixMillis};
use quorate_resp::{Reply, Requests};

use crate::{SEED, Saved};

/// `@` ends a key that comes in two sizes. `#` counts the runs of the command.
const FILLS: &[&str] = &[
    "SET key@# value",
    "HSET hash@ field# value#",
    "HSETEX timed@ PX 5000# FIELDS 1 field# #",
    "SADD set@ member#",
    "SADD numbers@ #000",
    "RPUSH list@ a-long-element-of-a-list-#",
    "ZADD ranking@ #.5 member#",
    "ARSET array@ #00 value#",
];
const SIZES: [(&str, usize); 2] = [("small", 4), ("large", 600)];
const STRINGS: &[&str] = &[
    "SET a-key-whose-name-is-longer-than-most-others value PX 5",
    "SETRANGE spilled 1030 x",
    "SETRANGE large 131072 x",
    "COPY large twin",
    "COPY hashlarge hashtwin",
];
const EDITS: &[&str] = &[
    "APPEND large more",
    "HSET hash@ field1 other new 7",
    "HDEL hash@ field2",
    "HPEXPIRE timed@ 9000 FIELDS 1 field1",
    "HPERSIST timed@ FIELDS 1 field2",
    "SADD numbers@ 5 word",
    "SREM set@ member1",
    "LPUSH list@ first",
    "LSET list@ 1 second",
    "LINSERT list@ AFTER second third",
    "LREM list@ 0 second",
    "LTRIM list@ 1 -2",
    "ZINCRBY ranking@ 7 member1",
    "ZREM ranking@ member2",
    "ZREMRANGEBYRANK ranking@ 0 0",
    "ARINSERT array@ next",
    "ARDELRANGE array@ 50 250",
    "RENAME set@ renamed@",
];

pub struct Sample {
    pub saved: Saved,
    /// Follows the snapshot.
    pub batch: Vec<u8>,
}

pub static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let (mut keyspace, mut journal) = (Keyspace::new(SEED), Journal::default());
    keyspace.own(&[slot()].into_iter().collect(), &mut journal);
    for (size, count) in SIZES {
        for (fill, number) in FILLS.iter().flat_map(|fill| (0..count).map(move |it| (fill, it))) {
            let line = fill.replace('@', size).replace('#', &number.to_string());
            run(&mut keyspace, &mut journal, &line);
        }
    }
    STRINGS.iter().for_each(|line| run(&mut keyspace, &mut journal, line));
    let (saved, mut journal) = (Saved::of(&mut keyspace, 1), Journal::default());
    for (size, _) in SIZES {
        EDITS.iter().for_each(|line| run(&mut keyspace, &mut journal, &line.replace('@', size)));
    }
    let mut follower = saved.restore().expect("the sample loads");
    follower.replay(&journal.batch, None).expect("the sample replays");
    Sample { saved, batch: journal.batch }
});

fn slot() -> Slot {
    Slot::of(b"any")
}

fn run(keyspace: &mut Keyspace, journal: &mut Journal, line: &str) {
    let (mut requests, mut reply) = (Requests::default(), Reply::default());
    requests.push(line.split(' '));
    let Ok(Handler::Slot(handler)) = resolve(requests.get(0)).map(|it| it.handler) else {
        panic!("`{line}` is no command on a slot")
    };
    let logged_bytes = journal.batch.len();
    handler.run(&mut keyspace.view(slot(), UnixMillis(0), journal), requests.get(0), &mut reply);
    assert!(journal.batch.len() > logged_bytes, "`{line}` changed nothing");
}

/// Replaces some of `bytes`, as `input` says.
pub fn splice(bytes: &mut Vec<u8>, input: &mut Unstructured) -> Result<()> {
    let start = input.int_in_range(0..=bytes.len())?;
    let added = input.int_in_range(0..=16)?;
    let removed = if input.arbitrary()? { input.int_in_range(0..=bytes.len())? } else { added };
    let end = bytes.len().min(start + removed);
    bytes.splice(start..end, input.bytes(added)?.iter().copied());
    Ok(())
}
