//! Prints what a 32-byte string under a 16-byte key costs in memory and time, on Linux.
//!
//! `cargo run --release -p quorate-keyspace --example measure`

use std::hint::black_box;
use std::time::Instant;

use quorate_keyspace::{Expiry, Journal, Keyspace, Slot, UnixMillis};

const NOW: UnixMillis = UnixMillis(0);
const PIPELINE: usize = 32;
const OPERATIONS: usize = 1 << 20;

type Key = (Slot, [u8; 16]);

fn main() {
    let empty_bytes = resident_bytes();
    let mut keyspace = Keyspace::new(1);
    let mut journal = Journal::default();
    println!("      keys  bytes/key  get_ns  prefetched  set_ns  prefetched");
    for keys in [100_000, 1_000_000, 2_000_000, 5_000_000, 10_000_000] {
        for number in keyspace.stats().keys..keys {
            set(&mut keyspace, &key(number), &mut journal);
        }
        print!("{keys:10} {:10.1}", (resident_bytes() - empty_bytes) as f64 / keys as f64);
        for operation in [get, set] {
            for (prefetch, width) in [(false, 8), (true, 12)] {
                print!("{:width$}", time_ns(&mut keyspace, operation, prefetch));
            }
        }
        println!();
    }
}

/// The mean time of `operation` on random keys that exist.
fn time_ns(
    keyspace: &mut Keyspace,
    operation: fn(&mut Keyspace, &Key, &mut Journal),
    prefetch: bool,
) -> u128 {
    let mut journal = Journal::default();
    let keys = keyspace.stats().keys;
    let start = Instant::now();
    for _ in 0..OPERATIONS / PIPELINE {
        let pipeline: [Key; PIPELINE] = std::array::from_fn(|_| key(fastrand::u64(..keys)));
        if prefetch {
            keyspace.prefetch(pipeline.iter().map(|(slot, name)| (*slot, &name[..])));
        }
        pipeline.iter().for_each(|key| operation(keyspace, key, &mut journal));
    }
    start.elapsed().as_nanos() / OPERATIONS as u128
}

fn get(keyspace: &mut Keyspace, (slot, name): &Key, journal: &mut Journal) {
    black_box(keyspace.view(*slot, NOW, journal).get(name));
}

fn set(keyspace: &mut Keyspace, (slot, name): &Key, journal: &mut Journal) {
    keyspace.view(*slot, NOW, journal).set_string(name, &[b'x'; 32], Expiry::Clear);
    journal.batch.clear();
    journal.touched.clear();
}

fn key(mut number: u64) -> Key {
    let mut name = *b"key:000000000000";
    for digit in name[4..].iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    (Slot::of(&name), name)
}

fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this needs Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
    let kib = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    kib.expect("the status has a resident size") << 10
}
