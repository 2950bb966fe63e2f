//! Every member or field is as likely to be picked as any other, in every form of a collection.

use std::collections::HashMap;

use crate::local::Local;
use crate::{Frame, Server};

const PICKS_PER_ELEMENT: usize = 12;

/// Checks that Pearson's chi-square is within four standard deviations of its mean.
fn assert_uniform(len: usize, what: &str, mut draw: impl FnMut() -> Vec<String>) {
    let (mut counts, mut total) = (HashMap::<String, f64>::new(), 0);
    let mut drawn_at_once = 1;
    while total < PICKS_PER_ELEMENT * len {
        let picks = draw();
        (total, drawn_at_once) = (total + picks.len(), picks.len());
        picks.into_iter().for_each(|pick| *counts.entry(pick).or_default() += 1.0);
    }
    assert!(counts.len() <= len, "{what} picked a stranger");
    let (expected, freedom) = (total as f64 / len as f64, len as f64 - 1.0);
    let mut chi_square = counts.values().map(|it| it * it / expected).sum::<f64>() - total as f64;
    // Distinct picks vary less than independent ones.
    if !what.contains('-') {
        chi_square *= freedom / (len - drawn_at_once) as f64;
    }
    let deviations = (chi_square - freedom) / (2.0 * freedom).sqrt();
    assert!(deviations.abs() < 4.0, "{what} of {len} is {deviations:.1} deviations off");
}

fn texts(mut reply: Frame) -> Vec<String> {
    match reply {
        Frame::List(..) => reply.items().iter().map(Frame::text).collect(),
        _ => vec![reply.text()],
    }
}

/// The two larger sizes are where only some chunks have split, so that they hold unlike numbers.
#[test]
fn picks_are_uniform() {
    fastrand::seed(1);
    for (prefix, len) in [("", 100), ("m", 100), ("m", 520), ("m", 1030)] {
        let mut local = Local::new();
        for number in 0..len {
            local.run(&format!("SADD s {prefix}{number}"));
            local.run(&format!("HSET h {prefix}{number} v"));
            local.run(&format!("ZADD z {} {prefix}{number}", number % 7));
        }
        for count in ["", " 20", " -20", &format!(" {}", len / 2), &format!(" -{len}")] {
            for command in ["SRANDMEMBER s", "HRANDFIELD h", "ZRANDMEMBER z"] {
                let line = format!("{command}{count}");
                assert_uniform(len, &line, || texts(local.run(&line)));
            }
            if !count.contains('-') {
                let line = format!("SPOP s{count}");
                assert_uniform(len, &line, || {
                    let popped = texts(local.run(&line));
                    let added = local.run(&format!("SADD s {}", popped.join(" ")));
                    assert_eq!(added.integer(), popped.len() as i64);
                    popped
                });
            }
        }
    }
}
