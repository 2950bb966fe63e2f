//! Cuts a failing run down to the few requests that matter.

use std::time::{Duration, Instant};

use crate::Case;

const PATIENCE: Duration = Duration::from_secs(10);

/// The requests that still make `run` fail, one on each line, and then its last complaint.
pub fn shrink(
    mut cases: Vec<Case>,
    mut complaint: String,
    mut run: impl FnMut(&[Case]) -> Result<(), String>,
) -> String {
    let (start, mut size) = (Instant::now(), cases.len());
    while size > 1 {
        size = size.min(cases.len()).div_ceil(2);
        let mut end = cases.len();
        while end > 0 && start.elapsed() < PATIENCE {
            let first = end.saturating_sub(size);
            let fewer = [&cases[..first], &cases[end..]].concat();
            if let Err(error) = run(&fewer) {
                (cases, complaint) = (fewer, error);
            }
            end = first;
        }
    }
    let lines: Vec<_> = cases.iter().flatten().map(ToString::to_string).collect();
    format!("{}\n--- differs at\n{complaint}", lines.join("\n"))
}
