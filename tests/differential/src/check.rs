//! The ways in which two replies to one request can count as the same.

use crate::{Frame, Words, words};

/// How far apart the two servers may read the clock for one request.
const CLOCK_SLACK_MS: u64 = 60_000;
/// The relative error that `near` allows.
const TOLERANCE: f64 = 1e-9;

/// The README beside the shapes describes each.
#[derive(Clone, PartialEq)]
pub enum Check {
    Exact,
    Unordered,
    Pairs,
    Clock,
    Seconds,
    Near,
    Outline,
    Succeeds,
    Scan,
    Among(Words),
    Pops,
    Stream,
}

impl Check {
    pub fn parse(words: &[Vec<u8>]) -> Self {
        match words[0].as_slice() {
            b"unordered" => Self::Unordered,
            b"pairs" => Self::Pairs,
            b"clock" => Self::Clock,
            b"seconds" => Self::Seconds,
            b"near" => Self::Near,
            b"outline" => Self::Outline,
            b"succeeds" => Self::Succeeds,
            b"scan" => Self::Scan,
            b"among" => Self::Among(words[1..].to_vec()),
            b"pops" => Self::Pops,
            b"stream" => Self::Stream,
            other => panic!("no check is called {}", other.escape_ascii()),
        }
    }

    /// What Redis is asked, once our reply is known.
    pub fn questions(&self, request: &Words, ours: &Frame) -> Vec<Words> {
        match self {
            Self::Among(source) if !ours.strings().is_empty() => {
                let key = request.get(1).into_iter();
                let source = source[..1].iter().chain(key).chain(&source[1..]).cloned().collect();
                vec![request.clone(), source]
            }
            // Redis pops from a copy, and removes from the set itself what we popped.
            Self::Pops if !ours.strings().is_empty() => {
                let key = &request[1];
                let copy = match &key[..] {
                    // This tag has slot 0, as the empty key does.
                    [] => b"{06S}:copy".to_vec(),
                    [b'{', ..] => [key, &b":copy"[..]].concat(),
                    _ => [b"{", &key[..], b"}:copy"].concat(),
                };
                let mut pop = request.clone();
                pop[1].clone_from(&copy);
                let members = ours.strings().into_iter().map(Vec::from).collect();
                vec![
                    [words("COPY"), vec![key.clone(), copy.clone()]].concat(),
                    pop,
                    [words("DEL"), vec![copy]].concat(),
                    [words("SREM"), vec![key.clone()], members].concat(),
                ]
            }
            _ => vec![request.clone()],
        }
    }

    /// `answers` are Redis's to [`Check::questions`].
    pub fn holds(&self, request: &Words, ours: &Frame, answers: &[Frame]) -> bool {
        let theirs = &answers[0];
        if ours.is_error() || theirs.is_error() {
            return ours == theirs;
        }
        match (self, answers) {
            (Self::Pops, [_, popped, _, removed]) => {
                alike(ours, popped, &same_type) && removed.integer() == ours.strings().len() as i64
            }
            (Self::Exact | Self::Pops, _) => ours == theirs,
            (Self::Unordered, _) => ours.clone().sorted() == theirs.clone().sorted(),
            (Self::Pairs, _) => in_groups(ours, 2) == in_groups(theirs, 2),
            (Self::Clock, _) => alike(ours, theirs, &|a, b| within(a, b, CLOCK_SLACK_MS)),
            (Self::Seconds, _) => alike(ours, theirs, &|a, b| within(a, b, CLOCK_SLACK_MS / 1000)),
            (Self::Near, _) => alike(ours, theirs, &is_near),
            (Self::Outline, _) => alike(ours, theirs, &same_type),
            (Self::Stream, _) => streams_agree(ours, theirs),
            (Self::Succeeds, _) => true,
            (Self::Scan, _) => scans_agree(request, ours, theirs),
            (Self::Among(_), _) => {
                let mut source = answers[answers.len() - 1].strings();
                source.sort_unstable();
                alike(ours, theirs, &same_type)
                    && ours.strings().iter().all(|pick| source.binary_search(pick).is_ok())
            }
        }
    }
}

/// Whether the lists nest in the same way, and `leaves` holds for all that is in them.
fn alike(ours: &Frame, theirs: &Frame, leaves: &dyn Fn(&Frame, &Frame) -> bool) -> bool {
    match (ours, theirs) {
        (Frame::List(our_marker, ours), Frame::List(marker, theirs)) => {
            (our_marker, ours.len()) == (marker, theirs.len())
                && ours.iter().zip(theirs).all(|(ours, theirs)| alike(ours, theirs, leaves))
        }
        _ => ours == theirs || leaves(ours, theirs),
    }
}

fn same_type(ours: &Frame, theirs: &Frame) -> bool {
    match (ours, theirs) {
        (Frame::Line(ours, _), Frame::Line(theirs, _)) => ours == theirs && *ours != '-',
        (Frame::Blob(ours, _), Frame::Blob(theirs, _)) => ours == theirs,
        _ => matches!((ours, theirs), (Frame::Integer(_), Frame::Integer(_))),
    }
}

/// Small and negative numbers are codes, not times.
fn within(ours: &Frame, theirs: &Frame, slack: u64) -> bool {
    matches!((ours, theirs), (Frame::Integer(a @ 3..), Frame::Integer(b @ 3..)) if a.abs_diff(*b) <= slack)
}

fn is_near(ours: &Frame, theirs: &Frame) -> bool {
    let number = |frame: &Frame| str::from_utf8(frame.strings().first()?).ok()?.parse::<f64>().ok();
    let numbers = number(ours).zip(number(theirs));
    same_type(ours, theirs) && numbers.is_some_and(|(a, b)| (a - b).abs() <= TOLERANCE * b.abs())
}

/// A flat list as sorted runs of `size`.
fn in_groups(frame: &Frame, size: usize) -> Frame {
    let Frame::List(marker, items) = frame else { return frame.clone() };
    let groups = items.chunks(size).map(|group| Frame::List('*', group.to_vec()));
    Frame::List(*marker, groups.collect()).sorted()
}

/// Only a whole scan in one call has the same result on both.
fn scans_agree(request: &Words, ours: &Frame, theirs: &Frame) -> bool {
    let (Frame::List(_, ours), Frame::List(_, theirs)) = (ours, theirs) else { return false };
    let has = |wanted: &str| request.iter().any(|it| it.eq_ignore_ascii_case(wanted.as_bytes()));
    let is_from_start = request[if has("SCAN") { 1 } else { 2 }] == b"0";
    let is_whole = is_from_start && [ours, theirs].iter().all(|page| page[0] == Frame::bulk("0"));
    let size = if has("ZSCAN") || has("HSCAN") && !has("NOVALUES") { 2 } else { 1 };
    !is_whole || in_groups(&ours[1], size) == in_groups(&theirs[1], size)
}

/// Equal but for the figures of Redis's layout, and for times, which are near.
fn streams_agree(ours: &Frame, theirs: &Frame) -> bool {
    let (Frame::List(our_marker, ours), Frame::List(marker, theirs)) = (ours, theirs) else {
        return ours == theirs;
    };
    let follows = |at: usize, names: &[&str]| {
        at > 0 && names.iter().any(|name| ours[at - 1] == Frame::bulk(name))
    };
    // A pending entry ends with a time and a count of deliveries.
    let is_pending =
        matches!(ours[..], [Frame::Blob(..), .., Frame::Integer(_), Frame::Integer(_)]);
    let agree = |(at, pair): (usize, (&Frame, &Frame))| match pair {
        _ if follows(at, &["radix-tree-keys", "radix-tree-nodes"]) => true,
        (Frame::Integer(a @ 0..), Frame::Integer(b @ 0..))
            if follows(at, &["idle", "inactive", "seen-time", "active-time"])
                || (is_pending && at + 2 == ours.len()) =>
        {
            a.abs_diff(*b) <= CLOCK_SLACK_MS
        }
        (ours, theirs) => streams_agree(ours, theirs),
    };
    (our_marker, ours.len()) == (marker, theirs.len())
        && ours.iter().zip(theirs).enumerate().all(agree)
}
