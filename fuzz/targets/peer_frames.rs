//! Frames from a peer: the input as it is, and then as a message with a valid length and checksum.

#![no_main]

use quorate_replication::decode_frames;
use quorate_storage::add_checksum;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    decode_frames(input);

    let mut body = input.to_vec();
    add_checksum(&[], &mut body);
    let frame = [(body.len() as u32).to_le_bytes().as_slice(), &body].concat();
    assert_eq!(decode_frames(&frame.repeat(2)), 2 * decode_frames(&frame));
});
