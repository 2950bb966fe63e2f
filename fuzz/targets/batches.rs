//! A batch of records, as a follower replays it: the input itself, and changes to a valid batch.

#![no_main]

use libfuzzer_sys::arbitrary::Unstructured;
use quorate_fuzz::sample::{SAMPLE, splice};
use quorate_fuzz::{SEED, assert_survives_a_snapshot};
use quorate_keyspace::Keyspace;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    replay(Keyspace::new(SEED), input);

    let (mut batch, mut edits) = (SAMPLE.batch.clone(), Unstructured::new(input));
    while !edits.is_empty() && splice(&mut batch, &mut edits).is_ok() {}
    replay(SAMPLE.saved.restore().expect("the sample loads"), &batch);
});

fn replay(mut keyspace: Keyspace, batch: &[u8]) {
    if keyspace.replay(batch, None).is_ok() {
        assert_survives_a_snapshot(&mut keyspace);
    }
}
