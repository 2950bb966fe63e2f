//! Makes a value of a payload, apart from any key.

use std::borrow::Cow;

use quorate_keyspace::{Assembled, Expiry, Kind, MAX_STRING_BYTES, UnixMillis, View};
use quorate_rdb::{ArrayElement, Encoding, Reader};
use quorate_types::array::{Array, INDEXES};
use quorate_types::hash::{Hash, MAX_FIELD_DEADLINE};
use quorate_types::list::{End, List};
use quorate_types::set::Set;
use quorate_types::sorted_set::SortedSet;

use crate::error::PayloadError;
use crate::families::weight;
use crate::{Budget, CommandError, double};

/// A payload counts as this many times its size, since it may be compressed.
const EXPANSION: usize = 64;

pub(super) enum Decoded<'a> {
    String(Cow<'a, [u8]>),
    Collection(Assembled),
}

impl Decoded<'_> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::String(_) => Kind::String,
            Self::Collection(assembled) => assembled.value().kind(),
        }
    }
}

/// An empty collection is refused, as is a member or field that comes twice.
pub(super) fn value<'a>(
    view: &View,
    payload: &'a [u8],
    mut budget: Budget,
) -> Result<Decoded<'a>, CommandError> {
    budget.spend(weight::of_element(payload.len() * EXPANSION))?;
    let reader = &mut Reader::open(payload)?;
    let mut admit = |text: &[u8]| match text.len() {
        ..=MAX_STRING_BYTES => budget.spend(1),
        _ => Err(CommandError::StringTooLong),
    };
    let assembled = match Encoding::read(reader)? {
        Encoding::String => {
            let string = reader.string()?;
            return admit(&string).map(|()| Decoded::String(string));
        }
        Encoding::List(encoding) => view.assemble::<List, _>(|list| {
            encoding.read(reader, |text| admit(text).map(|()| list.push(End::Back, text)))
        }),
        Encoding::Set(encoding) => view.assemble::<Set, _>(|set| {
            encoding.read(reader, |member| admit(member).and_then(|()| ensure(set.insert(member))))
        }),
        Encoding::SortedSet(encoding) => view.assemble::<SortedSet, _>(|set| {
            encoding.read(reader, |member, score| {
                admit(member)?;
                let mut is_new = false;
                set.update(member, |old| {
                    is_new = old.is_none();
                    Some(score)
                });
                ensure(is_new)
            })
        }),
        Encoding::Hash(encoding) => view.assemble::<Hash, _>(|hash| {
            encoding.read(reader, |field| {
                admit(field.name).and(admit(field.value))?;
                let deadline = field.deadline_ms.map(|ms| UnixMillis(ms.cast_signed()));
                ensure(deadline <= Some(MAX_FIELD_DEADLINE))?;
                ensure(hash.put(
                    field.name,
                    field.value,
                    deadline.map_or(Expiry::Clear, Expiry::At),
                ))
            })
        }),
        Encoding::Stream(encoding) => {
            view.assemble(|stream| super::stream::restore(stream, encoding, reader, budget))
        }
        Encoding::Array(encoding) => view.assemble::<Array, _>(|array| {
            let last_insert = encoding.read(reader, |index, element| {
                let text = array_text(element);
                admit(&text).and(ensure(INDEXES.contains(&index))).map(|()| array.set(index, &text))
            })?;
            let cursor = last_insert.map_or(Some(0), |index| index.checked_add(1));
            array.seek(cursor.ok_or(PayloadError::Format)?);
            Ok(())
        }),
    }?;
    ensure(!assembled.value().is_empty_collection())?;
    Ok(Decoded::Collection(assembled))
}

fn array_text(element: ArrayElement<'_>) -> Cow<'_, [u8]> {
    match element {
        ArrayElement::Text(text) => text.into(),
        ArrayElement::Double(number) => {
            let mut text = double::format(number).as_str().as_bytes().to_vec();
            // Without its point, it would have been kept as an integer.
            if text.iter().all(|&byte| byte.is_ascii_digit() || byte == b'-') {
                text.extend(b".0");
            }
            text.into()
        }
    }
}

pub(super) fn ensure(condition: bool) -> Result<(), CommandError> {
    if condition { Ok(()) } else { Err(PayloadError::Format.into()) }
}
