//! A manifest and its chunks.
//!
//! A key's hash must match its place, which no fuzzer can guess. So the input is also read as edits
//! to a valid snapshot.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use quorate_fuzz::{SEED, Saved, assert_survives_a_snapshot};
use quorate_keyspace::{Expiry, Journal, Keyspace, Slot, UnixMillis};
use quorate_storage::{Manifest, is_damage};

static VALID: LazyLock<Saved> = LazyLock::new(|| {
    let (mut keyspace, mut journal) = (Keyspace::new(SEED), Journal::default());
    let [crowded, varied] = [0, 1].map(|number| Slot::new(number).unwrap());
    keyspace.own(&[crowded, varied].into_iter().collect(), &mut journal);
    let mut view = keyspace.view(crowded, UnixMillis(0), &mut journal);
    for key in 0..140 {
        view.set_string(&[key], b"value", Expiry::Clear);
    }
    let mut view = keyspace.view(varied, UnixMillis(0), &mut journal);
    view.set_string(&[b'k'; 40], b"long name", Expiry::At(UnixMillis(5)));
    view.write_range(b"spilled", 1030, b"x");
    view.write_range(b"large", 2 << 16, b"x");
    view.copy(b"large", b"twin");
    Saved::of(&mut keyspace, 1)
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match Manifest::decode(input) {
        Ok(manifest) => assert_eq!(Manifest::decode(&manifest.encode()).unwrap(), manifest),
        Err(error) => assert!(is_damage(&error), "{error}"),
    }

    let (mut saved, mut edits) = (VALID.clone(), Unstructured::new(input));
    while !edits.is_empty() && edit(&mut saved, &mut edits).is_ok() {}
    match saved.restore() {
        Ok(mut keyspace) => assert_survives_a_snapshot(&mut keyspace),
        Err(error) => assert!(is_damage(&error), "{error}"),
    }
});

fn edit(saved: &mut Saved, input: &mut Unstructured) -> Result<()> {
    let chosen = input.int_in_range(0..=saved.chunks.len())?;
    let bytes = saved.chunks.values_mut().nth(chosen).unwrap_or(&mut saved.root);
    let start = input.int_in_range(0..=bytes.len())?;
    let added = input.int_in_range(0..=16)?;
    let removed = if input.arbitrary()? { input.int_in_range(0..=bytes.len())? } else { added };
    let end = bytes.len().min(start + removed);
    bytes.splice(start..end, input.bytes(added)?.iter().copied());
    Ok(())
}
