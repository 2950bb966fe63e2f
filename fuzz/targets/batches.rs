//! A batch of records, as a follower replays it.

#![no_main]

use quorate_fuzz::{SEED, assert_survives_a_snapshot};
use quorate_keyspace::Keyspace;

libfuzzer_sys::fuzz_target!(|batch: &[u8]| {
    let mut keyspace = Keyspace::new(SEED);
    if keyspace.replay(batch, None).is_ok() {
        assert_survives_a_snapshot(&mut keyspace);
    }
});
