//! Writes a value as a payload.

use quorate_keyspace::{Kind, UnixMillis, ValueRef};
use quorate_rdb::{Dump, Field};
use quorate_types::array::{Array, INDEXES};
use quorate_types::hash::Hash;
use quorate_types::list::{End, List};
use quorate_types::set::Set;
use quorate_types::sorted_set::SortedSet;

use crate::families::weight;
use crate::{Budget, CommandError};

pub(super) fn payload(value: ValueRef, mut budget: Budget) -> Result<Vec<u8>, CommandError> {
    budget.spend(weight::of_element(value.memory_bytes()))?;
    let mut spend = |len| budget.spend(len).map(|()| len);
    let mut text = Vec::new();
    let mut dump;
    match value.kind() {
        Kind::String => {
            let string = value.string()?;
            dump = Dump::string(string.len(), string.pieces());
        }
        Kind::List => {
            let list = value.collection::<List>()?;
            dump = Dump::list(spend(list.len())?);
            for item in list.iter() {
                dump.element(item.text(&mut text))?;
            }
        }
        Kind::Set => {
            let set = value.collection::<Set>()?;
            dump = Dump::set(spend(set.len())?);
            set.iter().try_for_each(|member| dump.element(&member))?;
        }
        Kind::SortedSet => {
            let set = value.collection::<SortedSet>()?;
            dump = Dump::sorted_set(spend(set.len())?);
            // Redis builds its skip list fastest from the top down.
            for entry in set.range(0..set.len(), true) {
                dump.scored(&entry.member.text(), entry.score)?;
            }
        }
        Kind::Hash => {
            let hash = value.collection::<Hash>()?;
            let len = spend(hash.len())?;
            let millis = |deadline: UnixMillis| deadline.0.cast_unsigned();
            let earliest = value.due().and_then(|_| hash.iter().filter_map(|it| it.deadline).min());
            dump = Dump::hash(len, earliest.map(millis));
            for field in hash.iter() {
                let (value, deadline_ms) = (field.value().contiguous(), field.deadline.map(millis));
                dump.field(Field { name: &field.name, value: &value, deadline_ms })?;
            }
        }
        Kind::Stream => return super::stream::payload(&value.collection()?.open(), budget),
        Kind::Array => {
            let array = value.collection::<Array>()?;
            dump = Dump::array(spend(array.count())? as u64, array.cursor().checked_sub(1));
            for (index, item) in array.scan(INDEXES, End::Front) {
                dump.indexed(index, item.text(&mut text))?;
            }
        }
    }
    Ok(dump.finish())
}
