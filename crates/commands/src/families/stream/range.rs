//! Reading a stream by ranges of ids.

use quorate_types::list::End;

use super::{Reader, ids, stream};
use crate::families::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Stream.of([
    Command::read("xlen", Exactly(2), &[Inspect.at(1)], xlen).flags(&[Fast])
        .doc("key", "Counts the entries of a stream."),
    Command::read("xrange", AtLeast(4), &[Read.at(1)], xrange)
        .doc("key start end [COUNT count]", "Gives the entries between two ids."),
    Command::read("xrevrange", AtLeast(4), &[Read.at(1)], xrevrange)
        .doc("key end start [COUNT count]", "Gives the entries between two ids, newest first."),
]);

fn xlen(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    reply.unsigned(stream(view, args.bytes()?)?.open().entries.len());
    Ok(())
}

fn xrange(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    range(view, args, End::Front, reply)
}

fn xrevrange(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    range(view, args, End::Back, reply)
}

fn range(view: &mut View, mut args: Args, from: End, reply: &mut Reply) -> Outcome {
    let (key, near, far) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let range =
        if from == End::Front { ids::interval(near, far) } else { ids::interval(far, near) };
    let (range, mut count) = (range?, usize::MAX);
    while let Some(option) = args.keyword() {
        match option.upper() {
            b"COUNT" => count = args.integer()?.max(0) as usize,
            _ => return Err(CommandError::Syntax),
        }
    }
    let stream = stream(view, key)?;
    if count == 0 && stream.exists() {
        reply.null_array();
        return Ok(());
    }
    let mut reader = Reader::new(args.budget());
    reader.reply_range(&stream.open().entries, (range, from), count, reply).map(drop)
}
