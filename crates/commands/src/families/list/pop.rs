//! Taking elements from the ends of lists, at once or when there are some.

use quorate_keyspace::Kind;
use quorate_resp::parse_integer;
use quorate_types::Editor;
use quorate_types::list::{End, Item, List};

use super::push::push_event;
use super::{end_named, list, parse_end, reply_item, reply_items};
use crate::families::multi_pop::MultiPop;
use crate::families::prelude::*;
use crate::table::KeySpec;
use crate::{Budget, Wait};

const MOVED: &[KeySpec] = &[ReadAndDelete.at(1), Extend.at(2)];

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::List.of([
    Command::write("lpop", AtLeast(2), &[ReadAndDelete.at(1)], lpop).flags(&[Fast]).cost(Cost::Value)
        .doc("key [count]", "Takes elements from the front of a list."),
    Command::write("rpop", AtLeast(2), &[ReadAndDelete.at(1)], rpop).flags(&[Fast]).cost(Cost::Value)
        .doc("key [count]", "Takes elements from the back of a list."),
    Command::write("blpop", AtLeast(3), &[ReadAndDelete.all_but_last()], blpop)
        .flags(&[Blocking]).cost(Cost::Value)
        .doc("key... timeout", "Takes the front element of the first list that has one, or waits."),
    Command::write("brpop", AtLeast(3), &[ReadAndDelete.all_but_last()], brpop)
        .flags(&[Blocking]).cost(Cost::Value)
        .doc("key... timeout", "Takes the back element of the first list that has one, or waits."),
    Command::write("lmpop", AtLeast(4), &[ReadAndDelete.counted(1)], lmpop).cost(Cost::Value)
        .doc("numkeys key... <LEFT|RIGHT> [COUNT count]",
             "Takes elements from the first list that has some."),
    Command::write("blmpop", AtLeast(5), &[ReadAndDelete.counted(1).from(2)], blmpop)
        .flags(&[Blocking]).cost(Cost::Value)
        .doc("timeout numkeys key... <LEFT|RIGHT> [COUNT count]",
             "Takes elements from the first list that has some, or waits."),
    Command::write("lmove", Exactly(5), MOVED, lmove).flags(&[DenyOom]).cost(Cost::Value)
        .doc("source destination <LEFT|RIGHT> <LEFT|RIGHT>",
             "Moves an element from an end of one list to an end of another."),
    Command::write("blmove", Exactly(6), MOVED, blmove).flags(&[DenyOom, Blocking]).cost(Cost::Value)
        .doc("source destination <LEFT|RIGHT> <LEFT|RIGHT> timeout",
             "Moves an element from an end of one list to an end of another, or waits."),
    Command::write("rpoplpush", Exactly(3), MOVED, rpoplpush).flags(&[DenyOom]).cost(Cost::Value)
        .doc("source destination", "An old form of LMOVE with RIGHT and LEFT."),
    Command::write("brpoplpush", Exactly(4), MOVED, brpoplpush)
        .flags(&[DenyOom, Blocking]).cost(Cost::Value)
        .doc("source destination timeout", "An old form of BLMOVE with RIGHT and LEFT."),
]);

fn pop_event(end: End) -> &'static str {
    if end == End::Front { "lpop" } else { "rpop" }
}

/// What to take from a list.
#[derive(Clone, Copy)]
struct Pop {
    end: End,
    /// Without one, the reply is an element and not an array.
    count: Option<usize>,
    /// Whether the reply is a pair that starts with the key.
    names_key: bool,
    budget: Budget,
}

impl Pop {
    /// Takes from the first of `keys` that exists, and replies. Returns whether one did.
    #[inline]
    fn run<'a>(
        self,
        view: &mut View,
        keys: impl IntoIterator<Item = &'a [u8]>,
        reply: &mut Reply,
    ) -> Result<bool, CommandError> {
        for key in keys {
            if view.edit(key, pop_event(self.end), |list| self.take(key, list, reply))?? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The reply comes first, so that no element is lost to one that is too large.
    #[inline]
    fn take(
        self,
        key: &[u8],
        editor: &mut Editor<List>,
        reply: &mut Reply,
    ) -> Result<bool, CommandError> {
        let list = editor.get();
        if list.is_empty() {
            return Ok(false);
        }
        if self.names_key {
            reply.array(2);
            reply.bulk(key);
        }
        let count = self.count.map_or(1, |count| count.min(list.len()));
        let items = || list.range(self.end.range(count, list.len())).map(Some);
        match (self.count, self.end) {
            (None, end) => reply_item(list.outermost(end), reply),
            (_, End::Front) => reply_items(count, items(), self.budget, reply)?,
            (_, End::Back) => reply_items(count, items().rev(), self.budget, reply)?,
        }
        reply.check_bound()?;
        editor.trim(self.end, count);
        Ok(true)
    }
}

fn lpop(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    pop(view, args, End::Front, reply)
}

fn rpop(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    pop(view, args, End::Back, reply)
}

#[inline]
fn pop(view: &mut View, mut args: Args, end: End, reply: &mut Reply) -> Outcome {
    if args.len() > 2 {
        return Err(args.wrong_arity());
    }
    let key = args.bytes()?;
    let parse = |text| parse_integer(text).and_then(|count| usize::try_from(count).ok());
    let count = args.next().map(|text| parse(text).ok_or(CommandError::NotPositive)).transpose()?;
    let pop = Pop { end, count, names_key: false, budget: args.budget() };
    match pop.run(view, [key], reply)? {
        true => {}
        false if count.is_some() => reply.null_array(),
        false => reply.null(),
    }
    Ok(())
}

fn blpop(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    pop_or_wait(view, args, End::Front, reply)
}

fn brpop(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    pop_or_wait(view, args, End::Back, reply)
}

fn pop_or_wait(view: &mut View, mut args: Args, end: End, reply: &mut Reply) -> Outcome {
    let keys = args.split_off(args.len() - 1).ok_or(CommandError::Syntax)?;
    let timeout = Wait::timeout(args.bytes()?, view.now())?;
    let pop = Pop { end, count: None, names_key: true, budget: args.budget() };
    let popped = pop.run(view, keys.clone(), reply)?;
    if popped { Ok(()) } else { Err(Wait::new(Kind::List, keys, timeout).into()) }
}

fn lmpop(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    let budget = args.budget();
    let MultiPop { keys, end, count } = MultiPop::parse(args, end_named)?;
    let pop = Pop { end, count: Some(count), names_key: true, budget };
    if !pop.run(view, keys, reply)? {
        reply.null_array();
    }
    Ok(())
}

fn blmpop(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    let budget = args.budget();
    let (MultiPop { keys, end, count }, timeout) =
        MultiPop::parse_blocking(args, end_named, view.now())?;
    let pop = Pop { end, count: Some(count), names_key: true, budget };
    let popped = pop.run(view, keys.clone(), reply)?;
    if popped { Ok(()) } else { Err(Wait::new(Kind::List, keys, timeout).into()) }
}

struct Move<'a> {
    source: &'a [u8],
    destination: &'a [u8],
    from: End,
    to: End,
}

impl<'a> Move<'a> {
    /// `source destination`
    fn back_to_front(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let (source, destination) = (args.bytes()?, args.bytes()?);
        Ok(Self { source, destination, from: End::Back, to: End::Front })
    }

    /// `source destination LEFT|RIGHT LEFT|RIGHT`
    fn with_ends(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let keys = Self::back_to_front(args)?;
        Ok(Self { from: parse_end(args.bytes()?)?, to: parse_end(args.bytes()?)?, ..keys })
    }

    /// Replies with the element, if there is one to move.
    fn attempt(&self, view: &mut View, reply: &mut Reply) -> Result<bool, CommandError> {
        let Some(element) = list(view, self.source)?.outermost(self.from).map(Item::to_vec) else {
            return Ok(false);
        };
        reply.bulk(&element);
        reply.check_bound()?;
        // Pushing first lets a list of one element rotate and keep its deadline.
        let (pushed, popped) = (push_event(self.to), pop_event(self.from));
        view.edit::<List, _>(self.destination, pushed, |list| list.push(self.to, &element))?;
        view.edit::<List, _>(self.source, popped, |list| list.trim(self.from, 1))?;
        Ok(true)
    }

    fn run(self, view: &mut View, reply: &mut Reply) -> Outcome {
        if !self.attempt(view, reply)? {
            reply.null();
        }
        Ok(())
    }

    fn run_or_wait(self, view: &mut View, timeout: &[u8], reply: &mut Reply) -> Outcome {
        let timeout = Wait::timeout(timeout, view.now())?;
        if self.attempt(view, reply)? {
            return Ok(());
        }
        Err(Wait::new(Kind::List, [self.source], timeout).for_string().into())
    }
}

fn lmove(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    Move::with_ends(&mut args)?.run(view, reply)
}

fn blmove(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    Move::with_ends(&mut args)?.run_or_wait(view, args.bytes()?, reply)
}

fn rpoplpush(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    Move::back_to_front(&mut args)?.run(view, reply)
}

fn brpoplpush(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    Move::back_to_front(&mut args)?.run_or_wait(view, args.bytes()?, reply)
}
