//! Runs a range of seeds, and prints the failures and a tally of what happened.

use std::process::ExitCode;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use clap::Parser;
use quorate_simulator::{Tally, run_seed};

/// Runs whole clusters under simulated faults. RUST_LOG turns on the nodes' logs.
#[derive(Parser)]
struct Flags {
    #[arg(default_value_t = 0)]
    first: u64,
    #[arg(default_value_t = 1000)]
    count: u64,
    /// How many seeds run at a time
    #[arg(long, short, default_value_t = 1)]
    jobs: usize,
    /// Do not stop at the first failure
    #[arg(long)]
    keep_going: bool,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let (started_at, next, tally) = (Instant::now(), AtomicU64::new(0), Tally::default());
    let work = || {
        while flags.keep_going || tally.get("seeds failed") == 0 {
            let index = next.fetch_add(1, Relaxed);
            if index >= flags.count {
                return;
            }
            match run_seed(flags.first.wrapping_add(index)) {
                Ok(report) => {
                    tally.absorb(&report.tally);
                    tally.add("seeds passed", 1);
                }
                Err(failure) => {
                    println!("{failure}");
                    tally.add("seeds failed", 1);
                }
            }
        }
    };
    std::thread::scope(|scope| (0..flags.jobs).for_each(|_| _ = scope.spawn(work)));

    let (passed, failed) = (tally.get("seeds passed"), tally.get("seeds failed"));
    println!("{tally}{passed} seeds passed and {failed} failed in {:.1?}", started_at.elapsed());
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
