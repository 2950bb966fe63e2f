//! The log's segments. The input chooses every field, and the harness adds valid checksums.

#![no_main]

mod memory_disk;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use quorate_storage::{
    Disk, FORMAT_VERSION, GroupId, Wal, WalOptions, Workers, add_checksum, is_damage,
};

use self::memory_disk::MemoryDisk;

const GROUPS: Range<u32> = 0..3;
const SALT: u32 = 0x5a17_5a17;
const SEAL: u8 = 4;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let disk = Arc::new(MemoryDisk::default());
    if write_segments(&*disk, &mut Unstructured::new(input)).is_err() {
        return;
    }
    let wal = match open(&disk) {
        Ok(wal) => wal,
        Err(error) => return assert!(is_damage(&error), "{error}"),
    };

    // A log that was accepted must be readable, and must take more entries.
    for group in GROUPS.map(GroupId) {
        match wal.range(group).end {
            end if end < u64::MAX - 1 => wal.append(group, end, &[b"more"]),
            _ => return,
        }
    }
    wal.maintain();
    assert_eq!(contents(&wal), contents(&open(&disk).expect("it opened before")));
});

struct Inline;

impl Workers for Inline {
    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        job();
    }
}

fn open(disk: &Arc<MemoryDisk>) -> io::Result<Wal> {
    Wal::open(disk.clone(), Arc::new(Inline), WalOptions { segment_bytes: 1024, max_spares: 2 })
}

fn contents(wal: &Wal) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let read = |group| {
        let range = wal.range(group);
        let entries = wal.read(group, range.clone(), usize::MAX).expect("entries are readable");
        assert_eq!(entries.len() as u64, range.end - range.start);
        (range, wal.state(group), entries)
    };
    GROUPS.map(GroupId).map(read).collect()
}

fn write_segments(disk: &dyn Disk, input: &mut Unstructured) -> Result<()> {
    let (mut generation, mut end) = (u64::from(input.arbitrary::<u8>()?), 0);
    while !input.is_empty() {
        let mut bytes = [b"QUORLOG\0".as_slice(), &FORMAT_VERSION.to_le_bytes()].concat();
        bytes.extend(mostly(generation, input)?.to_le_bytes());
        bytes.extend(SALT.to_le_bytes());
        bytes.extend((mostly(end, input)? as u32).to_le_bytes());
        bytes.extend((mostly(0, input)? as u32).to_le_bytes());
        add_checksum(&[], &mut bytes);
        for _ in 0..input.int_in_range(0..=15)? {
            let start = bytes.len();
            let kind = push_frame(&mut bytes, generation, input)?;
            end = if kind == SEAL { start } else { bytes.len() } as u64;
        }
        if input.arbitrary()? {
            let at = input.choose_index(bytes.len())?;
            match input.arbitrary::<u8>()? {
                0 => bytes.truncate(at),
                bits => bytes[at] ^= bits,
            }
        }
        let file = disk.create(&format!("wal/{generation:012}.log")).unwrap();
        file.write_at(&bytes, 0).unwrap();
        generation += 1 + u64::from(is_rare(input)?);
    }
    Ok(())
}

/// Gives the frame's kind.
fn push_frame(segment: &mut Vec<u8>, generation: u64, input: &mut Unstructured) -> Result<u8> {
    let kind = input.int_in_range(0..=SEAL + 1)?;
    let (group, index) = (input.int_in_range(0..=GROUPS.end - 1)?, small_number(input)?);
    let mut payload = small_number(input)?.to_le_bytes().to_vec();
    payload.resize(input.int_in_range(0..=63)?, input.arbitrary()?);

    let offset = segment.len() as u64;
    let mut frame = SALT.to_le_bytes().to_vec();
    frame.extend((mostly(payload.len() as u64, input)? as u32).to_le_bytes());
    frame.extend((mostly(offset, input)? as u32).to_le_bytes());
    frame.push(kind);
    frame.extend(group.to_le_bytes());
    frame.extend(index.to_le_bytes());
    frame.extend(payload);
    add_checksum(&(u128::from(generation) << 32 | u128::from(offset)).to_le_bytes(), &mut frame);
    segment.extend(frame);
    Ok(kind)
}

fn small_number(input: &mut Unstructured) -> Result<u64> {
    mostly(input.int_in_range(0..=7)?, input)
}

fn mostly(usual: u64, input: &mut Unstructured) -> Result<u64> {
    if is_rare(input)? { input.arbitrary() } else { Ok(usual) }
}

fn is_rare(input: &mut Unstructured) -> Result<bool> {
    Ok(input.arbitrary::<u8>()? >= 240)
}
