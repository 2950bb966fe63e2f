//! Looking inside a sketch, and checking the code that makes one.

use super::edit;
use super::estimate::{Observation, REGISTERS};
use super::sketch::Sketch;
use super::sparse::Run;
use crate::args::Keyword;
use crate::error::{BitmapError, quote};
use crate::families::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::HyperLogLog.of([
    Command::write("pfdebug", Exactly(3), &[ReadAndRefresh.at(2)], pfdebug).flags(&[DenyOom, Admin])
        .doc("<GETREG|DECODE|ENCODING|TODENSE|SIMD> key", "Shows or changes a key's encoding."),
    Command::connection("pfselftest", Exactly(1), pfselftest).flags(&[Admin])
        .doc("", "Checks that both encodings agree, and that counts are within their error."),
]);

/// Enough for a sparse sketch to become dense, in a few milliseconds.
const SELF_TEST_SIZES: [u64; 5] = [1, 10, 100, 1000, 10_000];

fn pfdebug(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (action, key) = (Keyword::new(args.bytes()?), args.bytes()?);
    if action.upper() == b"SIMD" {
        // There is only one implementation, so there is nothing to turn on.
        match Keyword::new(key).upper() {
            b"ON" | b"OFF" => reply.simple("disabled"),
            _ => return Err(BitmapError::NotOnOrOff.into()),
        }
        return Ok(());
    }
    view.get(key).ok_or(BitmapError::MissingSketch)?;
    edit(view, key, |sketch| {
        let was_sparse = !sketch.is_dense();
        match action.upper() {
            b"GETREG" => {
                sketch.make_dense()?;
                reply.array(REGISTERS);
                sketch.registers()?.into_iter().for_each(|rank| reply.integer(rank.into()));
            }
            b"DECODE" if was_sparse => {
                reply.bulk(sketch.runs().map(describe).collect::<Vec<_>>().join(" "));
            }
            b"DECODE" => return Err(BitmapError::NotSparse.into()),
            b"ENCODING" => reply.simple(if was_sparse { "sparse" } else { "dense" }),
            b"TODENSE" => {
                sketch.make_dense()?;
                reply.integer(was_sparse.into());
            }
            _ => return Err(BitmapError::UnknownDebugAction(quote(action.as_sent)).into()),
        }
        Ok(())
    })
    .map(drop)
}

fn describe(Run { rank, len, size }: Run) -> String {
    match (rank, size) {
        (0, 1) => format!("z:{len}"),
        (0, _) => format!("Z:{len}"),
        _ => format!("v:{rank},{len}"),
    }
}

fn pfselftest(_: &mut Session, _: &dyn Host, _: Args, reply: &mut Reply) -> Outcome {
    let (mut sparse, mut dense, mut added) = (Sketch::empty(), Sketch::empty(), 0u64);
    dense.make_dense()?;
    for size in SELF_TEST_SIZES {
        for element in added..size {
            let seen = Observation::of(&element.to_le_bytes());
            sparse.raise(seen)?;
            dense.raise(seen)?;
        }
        added = size;
        if sparse.registers()? != dense.registers()? {
            return Err(BitmapError::SelfTestFailed("the encodings disagree").into());
        }
        // Five times the standard error.
        if dense.count()?.abs_diff(size) > size / 25 {
            return Err(BitmapError::SelfTestFailed("a count is too far off").into());
        }
    }
    reply.ok();
    Ok(())
}
