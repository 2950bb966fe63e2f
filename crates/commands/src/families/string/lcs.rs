//! `LCS`: the longest common subsequence of two strings.

use std::ops::Range;

use crate::families::prelude::*;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::String.of([
    Command::read("lcs", AtLeast(3), &[Read.first(2)], lcs).cost(Cost::Unbounded)
        .doc("key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
             "Finds the longest subsequence that two strings share."),
]);

/// The largest table that Redis accepts, at four bytes a cell. A cell here takes one bit.
const MAX_CELLS: usize = (512 << 20) / 4;

/// Neighbouring bytes that are in the subsequence, and where each string has them.
struct Run {
    first: Range<usize>,
    second: Range<usize>,
}

fn lcs(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let keys = [args.bytes()?, args.bytes()?];
    let mut cells = 1;
    for value in view.get_all(keys.into_iter()) {
        let value = value.map(|value| value.string()).transpose();
        cells *= value.or(Err(CommandError::LcsNeedsStrings))?.map_or(0, |value| value.len()) + 1;
    }
    view.count_lookups(false);
    let (mut length_only, mut indexes, mut with_lengths, mut min_run) = (false, false, false, 0);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"LEN" => length_only = true,
            b"IDX" => indexes = true,
            b"WITHMATCHLEN" => with_lengths = true,
            b"MINMATCHLEN" => min_run = args.integer()?.max(0) as usize,
            _ => return Err(CommandError::Syntax),
        }
    }
    if length_only && indexes {
        return Err(CommandError::LcsLengthAndIndexes);
    }
    if cells > MAX_CELLS {
        return Err(CommandError::LcsTooLarge);
    }

    let (first, second) = (copy(view, keys[0])?, copy(view, keys[1])?);
    let mut runs = common_runs(&first, &second);
    let length = runs.iter().map(|run| run.first.len()).sum();
    if indexes {
        runs.retain(|run| run.first.len() >= min_run);
        reply.map(2);
        reply.bulk("matches");
        reply_runs(&runs, with_lengths, reply);
        reply.bulk("len");
        reply.count(length);
    } else if length_only {
        reply.count(length);
    } else {
        reply.bulk_pieces(length, runs.into_iter().rev().map(|run| &first[run.first]));
    }
    Ok(())
}

fn copy(view: &mut View, key: &[u8]) -> Result<Vec<u8>, CommandError> {
    Ok(view.string(key)?.map(|value| value.contiguous().into_owned()).unwrap_or_default())
}

fn reply_runs(runs: &[Run], with_lengths: bool, reply: &mut Reply) {
    reply.array(runs.len());
    for run in runs {
        reply.array(2 + usize::from(with_lengths));
        for range in [&run.first, &run.second] {
            reply.array(2);
            reply.count(range.start);
            reply.count(range.end - 1);
        }
        if with_lengths {
            reply.count(run.first.len());
        }
    }
}

/// The runs of the subsequence, last first. Among equally long ones it picks the one Redis does.
fn common_runs(first: &[u8], second: &[u8]) -> Vec<Run> {
    let shorten_first = choices(first, second);
    let mut runs: Vec<Run> = Vec::new();
    let (mut i, mut j) = (first.len(), second.len());
    while i > 0 && j > 0 {
        let cell = (i - 1) * second.len() + j - 1;
        if first[i - 1] == second[j - 1] {
            match runs.last_mut() {
                Some(run) if (run.first.start, run.second.start) == (i, j) => {
                    (run.first.start, run.second.start) = (i - 1, j - 1);
                }
                _ => runs.push(Run { first: i - 1..i, second: j - 1..j }),
            }
            (i, j) = (i - 1, j - 1);
        } else if shorten_first[cell / 64] >> (cell % 64) & 1 == 1 {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    runs
}

/// A bit for each pair of prefixes: whether dropping the last byte of the first keeps a longer
/// subsequence than dropping the last byte of the second.
fn choices(first: &[u8], second: &[u8]) -> Vec<u64> {
    let mut bits = vec![0u64; (first.len() * second.len()).div_ceil(64)];
    // No length exceeds the shorter string's, which is at most the square root of `MAX_CELLS`.
    let mut lengths = vec![0u16; second.len()];
    let mut cell = 0;
    for a in first {
        let (mut diagonal, mut left) = (0, 0);
        for (b, length) in second.iter().zip(&mut lengths) {
            let above = *length;
            bits[cell / 64] |= u64::from(above > left) << (cell % 64);
            *length = if a == b { diagonal + 1 } else { above.max(left) };
            (diagonal, left) = (above, *length);
            cell += 1;
        }
    }
    bits
}
