//! A manifest, and changes to a valid snapshot.

#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use quorate_fuzz::sample::{SAMPLE, splice};
use quorate_fuzz::{Saved, assert_survives_a_snapshot};
use quorate_storage::{Manifest, is_damage};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match Manifest::decode(input) {
        Ok(manifest) => assert_eq!(Manifest::decode(&manifest.encode()).unwrap(), manifest),
        Err(error) => assert!(is_damage(&error), "{error}"),
    }

    let (mut saved, mut edits) = (SAMPLE.saved.clone(), Unstructured::new(input));
    while !edits.is_empty() && edit(&mut saved, &mut edits).is_ok() {}
    match saved.restore() {
        Ok(mut keyspace) => assert_survives_a_snapshot(&mut keyspace),
        Err(error) => assert!(is_damage(&error), "{error}"),
    }
});

fn edit(saved: &mut Saved, input: &mut Unstructured) -> Result<()> {
    let chosen = input.int_in_range(0..=saved.chunks.len())?;
    splice(saved.chunks.values_mut().nth(chosen).unwrap_or(&mut saved.root), input)
}
