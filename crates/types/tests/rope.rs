//! A rope must read like a plain vector, and share what it has not changed.

use std::sync::Arc;

use fastrand::Rng;
use quorate_types::{PIECE_BYTES, Rope};

/// A size that is mostly at or next to a boundary between pieces.
fn awkward_size(rng: &mut Rng, max_pieces: usize) -> usize {
    let boundary = rng.usize(..=max_pieces) * PIECE_BYTES;
    match rng.u8(..3) {
        0 => (boundary + rng.usize(..3)).saturating_sub(1),
        1 => rng.usize(..100),
        _ => rng.usize(..=boundary),
    }
}

fn random_bytes(rng: &mut Rng, max_pieces: usize) -> Vec<u8> {
    let mut bytes = vec![0; awkward_size(rng, max_pieces)];
    rng.fill(&mut bytes);
    bytes
}

#[test]
fn a_rope_and_its_clones_read_like_vectors() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let mut model = random_bytes(&mut rng, 1);
        let mut rope = Rope::from(model.as_slice());
        let mut clones = Vec::new();
        for _ in 0..12 {
            let offset = if rng.bool() { model.len() } else { awkward_size(&mut rng, 5) };
            let bytes = random_bytes(&mut rng, 2);
            rope.write(offset, &bytes);
            model.resize(model.len().max(offset + bytes.len()), 0);
            model[offset..][..bytes.len()].copy_from_slice(&bytes);

            assert!(*rope.view().contiguous() == *model, "seed {seed}");
            let start = awkward_size(&mut rng, 5);
            let end = start + awkward_size(&mut rng, 2);
            let read = rope.view().range(start..end).collect::<Vec<_>>().concat();
            assert!(read == model[start.min(model.len())..end.min(model.len())], "seed {seed}");
            if model.len() > PIECE_BYTES {
                assert_eq!(rope.pieces().len(), model.len().div_ceil(PIECE_BYTES));
            }
            if rng.bool() {
                clones.push((rope.clone(), model.clone()));
            }
        }
        for (rope, model) in clones {
            assert!(*rope.view().contiguous() == *model, "seed {seed}");
        }
    }
}

#[test]
fn a_gap_takes_no_memory() {
    let mut rope = Rope::from(&b""[..]);
    rope.write((512 << 20) - 1, b"x");
    assert_eq!(rope.view().len(), 512 << 20);
    assert_eq!(rope.pieces().iter().flatten().count(), 1);
}

#[test]
fn a_write_to_a_copy_unshares_only_the_pieces_that_it_touches() {
    let original = Rope::from(&vec![1; 3 * PIECE_BYTES][..]);
    let mut copy = original.clone();
    copy.write(PIECE_BYTES + 5, b"x");
    let pairs = original.pieces().iter().flatten().zip(copy.pieces().iter().flatten());
    let shared: Vec<_> = pairs.map(|(old, new)| Arc::ptr_eq(old, new)).collect();
    assert_eq!(shared, [true, false, true]);
}
