//! Writing at an array's cursor, as into a log or a ring, and reading back from there.

use quorate_resp::parse_integer;
use quorate_types::array::{Array, INDEXES};
use quorate_types::list::{End, Item};
use quorate_types::{Editor, Ref};

use super::write::{remove_all, set_all};
use super::{Span, array, parse_cursor};
use crate::Budget;
use crate::error::ArrayError;
use crate::families::list::{cost_of, reply_items};
use crate::families::prelude::*;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::Array.of([
    Command::write("arinsert", AtLeast(3), &[Update.at(1)], arinsert).flags(&[DenyOom, Fast])
        .doc("key value...", "Sets values at the cursor of an array, and moves it on."),
    Command::write("arring", AtLeast(4), &[Update.at(1)], arring).flags(&[DenyOom]).cost(Cost::Value)
        .doc("key size value...", "Sets values at the cursor, which wraps around at a size."),
    Command::write("arseek", Exactly(3), &[Update.at(1)], arseek).flags(&[Fast])
        .doc("key index", "Moves the cursor of an array."),
    Command::read("arnext", Exactly(2), &[Read.at(1)], arnext).flags(&[Fast])
        .doc("key", "Gives the cursor of an array."),
    Command::read("arlastitems", AtLeast(3), &[Read.at(1)], arlastitems).cost(Cost::Value)
        .doc("key count [REV]", "Gives the values just before the cursor, oldest first."),
]);

fn arinsert(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    args.budget().spend(args.len())?;
    view.edit::<Array, _>(key, "arinsert", |array| {
        let start = array.get().cursor();
        let end =
            start.checked_add(args.len() as u64).ok_or(ArrayError::IndexOverflow("insert"))?;
        set_all(array, (start..end).zip(args));
        array.seek(end);
        reply.unsigned(end - 1);
        Ok(())
    })?
}

fn arring(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let size = match parse_integer(args.bytes()?).ok_or(ArrayError::Invalid("size"))? {
        size @ 1.. => size as u64,
        _ => return Err(ArrayError::NotPositive("size").into()),
    };
    args.budget().spend(args.len())?;
    view.edit::<Array, _>(key, "arring", |array| {
        let (mut cursor, end) = (array.get().cursor(), array.get().end());
        let has_wrapped = (1..end).contains(&cursor);
        if size < end || (size > end && has_wrapped) {
            cursor = unroll(array, size.min(end), args.budget())?;
        }
        for value in args {
            cursor %= size;
            array.set(cursor, value);
            cursor += 1;
        }
        array.seek(cursor);
        reply.unsigned(cursor - 1);
        Ok(())
    })?
}

/// Keeps only the newest values, back to a gap, and moves them to the start. Returns their number.
fn unroll(editor: &mut Editor<Array>, most: u64, mut budget: Budget) -> Result<u64, CommandError> {
    let array = editor.get();
    let window = Window::new(array, newest(array) % array.end(), most);
    let mut kept = Vec::new();
    for item in window.slots(array, End::Back).map_while(|slot| slot) {
        budget.spend(1 + cost_of(item))?;
        kept.push(item.to_vec());
    }
    remove_all(editor, vec![INDEXES], budget)?;
    Ok(set_all(editor, INDEXES.zip(kept.iter().rev().map(Vec::as_slice))) as u64)
}

/// The index that was written last, or else the last one, of an array that is not empty.
fn newest(array: Ref<Array>) -> u64 {
    array.cursor().checked_sub(1).unwrap_or(array.end() - 1)
}

/// Some indexes up to a newest one. Before index 0 comes the array's last.
struct Window([std::ops::Range<u64>; 2]);

impl Window {
    /// `len` is at most the array's end.
    fn new(array: Ref<Array>, newest: u64, len: u64) -> Self {
        let wrapped = len.saturating_sub(newest + 1);
        Self([array.end() - wrapped..array.end(), newest + 1 - (len - wrapped)..newest + 1])
    }

    fn slots<'a>(
        mut self,
        array: Ref<'a, Array>,
        from: End,
    ) -> impl Iterator<Item = Option<Item<'a>>> {
        if from == End::Back {
            self.0.reverse();
        }
        self.0.into_iter().flat_map(move |range| Span { range, from }.slots(array))
    }
}

fn arseek(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, cursor) = (args.bytes()?, parse_cursor(args.bytes()?)?);
    let exists = view.edit::<Array, _>(key, "arseek", |array| {
        array.seek(cursor);
        array.get().count() > 0
    })?;
    reply.integer(exists.into());
    Ok(())
}

fn arnext(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    match array(view, args.bytes()?)?.cursor() {
        u64::MAX => reply.null(),
        cursor => reply.unsigned(cursor),
    }
    Ok(())
}

fn arlastitems(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let count @ 1.. = parse_integer(args.bytes()?).ok_or(ArrayError::Invalid("COUNT"))? else {
        reply.array(0);
        return Ok(());
    };
    let from = match (args.len(), args.keyword()) {
        (0, _) => End::Front,
        (1, Some(option)) if option.upper() == b"REV" => End::Back,
        (1, _) => return Err(CommandError::Syntax),
        _ => return Err(args.wrong_arity()),
    };
    let Some(array) = view.read::<Array>(key)? else {
        reply.array(0);
        return Ok(());
    };
    let count = array.count().min(count as usize);
    let window = Window::new(array, newest(array), count as u64);
    reply_items(count, window.slots(array, from), args.budget(), reply)
}
