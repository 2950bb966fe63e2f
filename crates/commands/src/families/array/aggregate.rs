//! `AROP`: one result from the values in a range.

use quorate_resp::parse_integer;
use quorate_types::list::Item;
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, FloatConvert};

use super::{Span, array};
use crate::error::ArrayError;
use crate::families::list::cost_of;
use crate::families::prelude::*;
use crate::long_double::{self, LongDouble, MAX_FLOAT_BYTES};
use crate::{Budget, double};

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::Array.of([
    Command::read("arop", AtLeast(5), &[Read.at(1)], arop).cost(Cost::Value)
        .doc("key start end <SUM|MIN|MAX|AND|OR|XOR|MATCH value|USED>",
             "Combines or counts the values in a range of an array."),
]);

enum Operation<'a> {
    Floats(fn(LongDouble, LongDouble) -> LongDouble),
    Bits(fn(i64, i64) -> i64),
    Match(&'a [u8]),
    Used,
}

impl<'a> Operation<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let operation = match args.keyword().ok_or(CommandError::Syntax)?.upper() {
            b"SUM" => Self::Floats(|sum, next| (sum + next).value),
            b"MIN" => Self::Floats(|least, next| if next < least { next } else { least }),
            b"MAX" => Self::Floats(|most, next| if next > most { next } else { most }),
            b"AND" => Self::Bits(|bits, next| bits & next),
            b"OR" => Self::Bits(|bits, next| bits | next),
            b"XOR" => Self::Bits(|bits, next| bits ^ next),
            b"MATCH" if args.len() == 1 => Self::Match(args.bytes()?),
            b"MATCH" => return Err(ArrayError::MatchWithoutValue.into()),
            b"USED" => Self::Used,
            _ => return Err(ArrayError::UnknownOperation.into()),
        };
        if args.len() == 0 { Ok(operation) } else { Err(args.wrong_arity()) }
    }
}

fn arop(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, span) = (args.bytes()?, Span::parse(&mut args)?);
    let (operation, mut budget) = (Operation::parse(&mut args)?, args.budget());
    let array = array(view, key)?;
    let items = span.clone().entries(array).map(|(_, item)| item);
    match operation {
        Operation::Floats(combine) => match reduce(items, float, combine, budget)? {
            Some(result) => reply.bulk(long_double::format_17_digits(result)),
            None => reply.null(),
        },
        Operation::Bits(combine) => match reduce(items, whole_part, combine, budget)? {
            Some(result) => reply.integer(result),
            None => reply.null(),
        },
        Operation::Match(value) => {
            let mut matches = 0;
            for item in items {
                budget.spend(1 + cost_of(item))?;
                matches += usize::from(item.is(value));
            }
            reply.count(matches);
        }
        Operation::Used => {
            let counts = array.counts(span.range).map(|count| budget.spend(1).map(|()| count));
            reply.count(counts.sum::<Result<_, _>>()?);
        }
    }
    Ok(())
}

/// Combines the values that are numbers.
fn reduce<'a, T>(
    items: impl Iterator<Item = Item<'a>>,
    parse: fn(&[u8]) -> Option<T>,
    combine: fn(T, T) -> T,
    mut budget: Budget,
) -> Result<Option<T>, CommandError> {
    let (mut result, mut text) = (None, Vec::new());
    for item in items {
        budget.spend(1 + item.byte_len() / 8)?;
        if item.byte_len() <= MAX_FLOAT_BYTES
            && let Some(next) = parse(item.text(&mut text))
        {
            result = Some(match result {
                Some(so_far) => combine(so_far, next),
                None => next,
            });
        }
    }
    Ok(result)
}

fn float(text: &[u8]) -> Option<LongDouble> {
    let integer = parse_integer(text).map(|value| LongDouble::from_i128(value.into()).value);
    integer.or_else(|| rounded_to_double(text)).or_else(|| long_double::parse(text))
}

/// Redis keeps a decimal as a double if that has two spare low bits and gives the same text back.
/// It then computes with the double, which shows in a result's last digits.
fn rounded_to_double(text: &[u8]) -> Option<LongDouble> {
    let is_decimal = text.contains(&b'.') && !text.contains(&b'e');
    let value = double::parse(text).filter(|value| is_decimal && value.to_bits() & 3 == 0)?;
    let shortest = double::format(value);
    let rest = text.strip_prefix(shortest.as_str().as_bytes());
    matches!(rest, Some(b"" | b".0"))
        .then(|| Double::from_bits(value.to_bits().into()).convert(&mut false).value)
}

fn whole_part(text: &[u8]) -> Option<i64> {
    let [least, most] = [i64::MIN, i64::MAX].map(|it| LongDouble::from_i128(it.into()).value);
    parse_integer(text).or_else(|| {
        let value = float(text).filter(|value| (least..=most).contains(value))?;
        Some(value.to_i128(64).value as i64)
    })
}
