//! `BITOP`: bitwise operations on whole strings. A short or missing one is padded with zeros.

use std::ops::Range;

use quorate_keyspace::{Expiry, StringRef};

use super::BYTES_PER_ELEMENT;
use crate::args::Keyword;
use crate::error::{BitmapError, quote};
use crate::families::key::delete;
use crate::families::prelude::*;

#[rustfmt::skip]
pub(super) const COMMANDS: &[Command] = &Group::Bitmap.of([
    Command::write("bitop", AtLeast(4), &[Replace.at(2), Read.every(1).from(3)], bitop)
        .flags(&[DenyOom])
        .doc("<AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE> destkey key...",
             "Combines strings bit by bit, and stores the result."),
]);

/// The result is made in blocks that stay in the processor's cache.
const BLOCK_BYTES: usize = 4096;

#[derive(Clone, Copy)]
enum Operator {
    And,
    Or,
    Xor,
    Not,
    /// In the first source and in no other.
    FirstOnly,
    /// In another source, but not in the first.
    OthersOnly,
    /// In the first source and in another.
    FirstAndOthers,
    /// In exactly one source.
    One,
}

fn bitop(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (name, destination) = (Keyword::new(args.bytes()?), args.bytes()?);
    let operator = Operator::parse(name.upper(), args.len())?;
    let mut budget = args.budget();

    let mut len = 0;
    for key in args.clone() {
        let source_len = view.string(key)?.map_or(0, |source| source.len());
        // Logging the result costs far more than reading a source.
        budget.spend((source_len + 4 * source_len.saturating_sub(len)) / BYTES_PER_ELEMENT)?;
        len = len.max(source_len);
    }

    let values = view.get_all(args).into_iter();
    let sources = values.map(|value| value.map_or(Ok([].as_slice().into()), |it| it.string()));
    let result = operator.combine(sources.collect::<Result<_, _>>()?, len);
    if result.is_empty() {
        delete(view, destination);
    } else {
        view.set_string(destination, &result, Expiry::Clear);
        view.notify(EventClass::String, "set", destination);
    }
    reply.count(len);
    Ok(())
}

impl Operator {
    fn parse(upper: &[u8], sources: usize) -> Result<Self, CommandError> {
        Ok(match upper {
            b"NOT" if sources > 1 => return Err(BitmapError::NeedsOneSource.into()),
            b"DIFF" | b"DIFF1" | b"ANDOR" if sources < 2 => {
                return Err(BitmapError::NeedsTwoSources(quote(upper)).into());
            }
            b"AND" => Self::And,
            b"OR" => Self::Or,
            b"XOR" => Self::Xor,
            b"NOT" => Self::Not,
            b"DIFF" => Self::FirstOnly,
            b"DIFF1" => Self::OthersOnly,
            b"ANDOR" => Self::FirstAndOthers,
            b"ONE" => Self::One,
            _ => return Err(CommandError::Syntax),
        })
    }

    fn combine(self, mut sources: Vec<StringRef>, len: usize) -> Vec<u8> {
        let (first, mut result) = (sources.remove(0), vec![0; len]);
        let shortest = sources.iter().map(StringRef::len).fold(first.len(), usize::min);
        let end = if matches!(self, Self::And) { shortest } else { len };
        for (block, start) in result[..end].chunks_mut(BLOCK_BYTES).zip((0..).step_by(BLOCK_BYTES))
        {
            sources.retain(|source| source.len() > start);
            self.fill(block, start..start + block.len(), first, &sources);
        }
        result
    }

    /// Fills a block of zeros with the result for the bytes in `span`.
    fn fill(self, block: &mut [u8], span: Range<usize>, first: StringRef, others: &[StringRef]) {
        // The bits that two sources have, for `One`; those that the others have, for the rest.
        let mut extra = [0; BLOCK_BYTES];
        mix(block, first.range(span.clone()), |_, new| new);
        for other in others {
            let bytes = other.range(span.clone());
            match self {
                Self::And => mix(block, bytes, |old, new| old & new),
                Self::Xor => mix(block, bytes, |old, new| old ^ new),
                Self::One => {
                    let pairs = block.iter_mut().zip(&mut extra);
                    for ((once, twice), new) in pairs.zip(bytes.flatten()) {
                        (*once, *twice) = (*once | new, *twice | *once & new);
                    }
                }
                _ => mix(&mut extra, bytes, |old, new| old | new),
            }
        }
        let extra = [&extra[..block.len()]];
        match self {
            Self::And | Self::Xor => {}
            Self::Or => mix(block, extra, |first, others| first | others),
            Self::Not => mix(block, extra, |first, _| !first),
            Self::FirstOnly | Self::One => mix(block, extra, |wanted, unwanted| wanted & !unwanted),
            Self::OthersOnly => mix(block, extra, |first, others| !first & others),
            Self::FirstAndOthers => mix(block, extra, |first, others| first & others),
        }
    }
}

/// Changes the start of `block` by as many bytes as `runs` hold.
fn mix<'a>(
    mut block: &mut [u8],
    runs: impl IntoIterator<Item = &'a [u8]>,
    operation: impl Fn(u8, u8) -> u8,
) {
    for run in runs {
        let (part, rest) = block.split_at_mut(run.len());
        part.iter_mut().zip(run).for_each(|(old, new)| *old = operation(*old, *new));
        block = rest;
    }
}
