//! Replacing whole strings, and deleting them on a condition.

use quorate_keyspace::Expiry;
use quorate_resp::Request;

use super::condition::Comparison;
use super::expiry::ExpiryOption;
use super::reply_string;
use crate::args::Keyword;
use crate::deadline::TimeForm;
use crate::families::key::delete;
use crate::families::prelude::*;
use crate::table::Access;

#[rustfmt::skip]
pub(crate) const COMMANDS: &[Command] = &Group::String.of([
    Command::write("set", AtLeast(3), &[ReadAndUpdate.at(1).or_less(set_access)], set)
        .flags(&[DenyOom])
        .doc("key value [NX|XX|IFEQ value|IFNE value|IFDEQ digest|IFDNE digest] [GET] \
              [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|KEEPTTL]",
             "Stores a string."),
    Command::write("setnx", Exactly(3), &[Create.at(1)], msetnx).flags(&[DenyOom, Fast])
        .doc("key value", "Stores a string if the key is missing."),
    Command::write("setex", Exactly(4), &[Replace.at(1)], setex).flags(&[DenyOom])
        .doc("key seconds value", "Stores a string for some seconds."),
    Command::write("psetex", Exactly(4), &[Replace.at(1)], psetex).flags(&[DenyOom])
        .doc("key milliseconds value", "Stores a string for some milliseconds."),
    Command::write("getset", Exactly(3), &[ReadAndUpdate.at(1)], getset).flags(&[DenyOom, Fast])
        .cost(Cost::Value)
        .doc("key value", "Stores a string and gives the old one."),
    Command::write("mset", AtLeast(3), &[Replace.every(2)], mset).flags(&[DenyOom])
        .tips(&[SplitBySlot, AllSucceed])
        .doc("<key value>...", "Stores several strings at once."),
    Command::write("msetnx", AtLeast(3), &[Create.every(2)], msetnx).flags(&[DenyOom])
        .doc("<key value>...", "Stores several strings if all their keys are missing."),
    Command::write("msetex", AtLeast(4), &[Replace.counted(2)], msetex).flags(&[DenyOom])
        .tips(&[SplitBySlot, AllSucceed])
        .doc("numkeys <key value>... [NX|XX] \
              [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|KEEPTTL]",
             "Stores several strings with one deadline."),
    Command::write("delex", AtLeast(2), &[CheckAndDelete.at(1).or_less(delex_access)], delex)
        .flags(&[Fast])
        .doc("key [IFEQ value|IFNE value|IFDEQ digest|IFDNE digest]",
             "Deletes a key if its value passes a test."),
]);

/// The options that `SET` and `MSETEX` share.
struct Options<'a> {
    /// True for `XX`, false for `NX`.
    must_exist: Option<bool>,
    expiry: ExpiryOption<'a>,
}

impl<'a> Options<'a> {
    const NONE: Self = Self { must_exist: None, expiry: ExpiryOption::Unstated };

    fn read(&mut self, upper: &[u8], args: &mut Args<'a>) -> Outcome {
        match upper {
            b"NX" if self.must_exist != Some(true) => self.must_exist = Some(false),
            b"XX" if self.must_exist != Some(false) => self.must_exist = Some(true),
            b"KEEPTTL" => self.expiry.state(ExpiryOption::KeepTtl)?,
            _ => self.expiry.state_time(upper, args)?,
        }
        Ok(())
    }

    fn allows(&self, view: &mut View, key: &[u8]) -> bool {
        self.must_exist.is_none_or(|must_exist| view.get(key).is_some() == must_exist)
    }
}

fn set(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, value) = (args.bytes()?, args.bytes()?);
    let (mut options, mut condition, mut get) = (Options::NONE, None, false);
    while let Some(option) = args.keyword() {
        if let Some(comparison) = Comparison::of_option(option.upper()) {
            let is_mixed = condition.is_some_and(|(earlier, _)| earlier != comparison);
            if is_mixed || options.must_exist.is_some() {
                return Err(CommandError::Syntax);
            }
            condition = Some((comparison, args.bytes()?));
        } else if option.upper() == b"GET" {
            get = true;
        } else {
            options.read(option.upper(), &mut args)?;
        }
    }
    let expiry = options.expiry.resolve(Expiry::Clear, view.now(), &args)?;

    if get {
        view.count_lookups(true);
        reply_string(view.string(key)?, reply);
    }
    let mut allowed = options.allows(view, key);
    if let (true, Some((comparison, operand))) = (allowed, condition) {
        allowed = comparison.holds(view.string(key)?, operand)?;
    }
    match (get, allowed) {
        (true, _) => {}
        (false, true) => reply.ok(),
        (false, false) => reply.null(),
    }
    if allowed {
        store(view, key, value, expiry, Order::ValueFirst);
    }
    Ok(())
}

fn set_access(request: Request) -> Access {
    if request.iter().skip(3).any(|word| word.eq_ignore_ascii_case(b"GET")) {
        ReadAndUpdate
    } else if request.iter().skip(3).any(is_comparison) {
        Update
    } else {
        Replace
    }
}

fn is_comparison(word: &[u8]) -> bool {
    Comparison::of_option(Keyword::new(word).upper()).is_some()
}

fn setex(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_for(TimeForm::Seconds, view, args, reply)
}

fn psetex(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    set_for(TimeForm::Millis, view, args, reply)
}

fn set_for(form: TimeForm, view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, time, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let expiry = ExpiryOption::Time(form, time).resolve(Expiry::Clear, view.now(), &args)?;
    store(view, key, value, expiry, Order::ValueFirst);
    reply.ok();
    Ok(())
}

fn getset(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let (key, value) = (args.bytes()?, args.bytes()?);
    reply_string(view.string(key)?, reply);
    store(view, key, value, Expiry::Clear, Order::ValueFirst);
    Ok(())
}

fn mset(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    store_pairs(view, args, Expiry::Clear);
    reply.ok();
    Ok(())
}

fn msetnx(view: &mut View, args: Args, reply: &mut Reply) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(args.wrong_arity());
    }
    let allowed = args.clone().step_by(2).all(|key| view.get(key).is_none());
    if allowed {
        store_pairs(view, args, Expiry::Clear);
    }
    reply.integer(allowed.into());
    Ok(())
}

fn msetex(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let count = args.integer_in(1..=i32::MAX.into()).or(Err(CommandError::InvalidKeyCount))?;
    let pairs = args.split_off(2 * count as usize).ok_or(CommandError::WrongPairCount)?;
    let mut options = Options::NONE;
    while let Some(option) = args.keyword() {
        options.read(option.upper(), &mut args)?;
    }
    let expiry = options.expiry.resolve(Expiry::Clear, view.now(), &args)?;

    let allowed = pairs.clone().step_by(2).all(|key| options.allows(view, key));
    if allowed {
        store_pairs(view, pairs, expiry);
    }
    reply.integer(allowed.into());
    Ok(())
}

/// Which of its two events a value with a deadline sends first.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    ValueFirst,
    DeadlineFirst,
}

/// Sets a string, unless its deadline has already come: then the key is deleted.
#[inline]
fn store(view: &mut View, key: &[u8], value: &[u8], expiry: Expiry, order: Order) {
    let expire_event = match expiry {
        Expiry::At(deadline) if deadline <= view.now() => {
            delete(view, key);
            return;
        }
        Expiry::At(_) => Some(order),
        Expiry::Keep | Expiry::Clear => None,
    };
    view.set_string(key, value, expiry);
    if expire_event == Some(Order::DeadlineFirst) {
        view.notify(EventClass::Generic, "expire", key);
    }
    view.notify(EventClass::String, "set", key);
    if expire_event == Some(Order::ValueFirst) {
        view.notify(EventClass::Generic, "expire", key);
    }
}

fn store_pairs<'a>(view: &mut View, mut pairs: impl Iterator<Item = &'a [u8]>, expiry: Expiry) {
    while let (Some(key), Some(value)) = (pairs.next(), pairs.next()) {
        store(view, key, value, expiry, Order::DeadlineFirst);
    }
}

fn delex(view: &mut View, mut args: Args, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    if !matches!(args.len(), 0 | 2) {
        return Err(args.wrong_arity());
    }
    let mut allowed = true;
    view.count_lookups(args.len() > 0);
    // Redis looks at the condition only when there is a value to test.
    if let Some(option) = args.keyword()
        && let Some(value) = view.string(key).or(Err(CommandError::ConditionNeedsString))?
    {
        let comparison = Comparison::of_option(option.upper());
        allowed =
            comparison.ok_or(CommandError::InvalidCondition)?.holds(Some(value), args.bytes()?)?;
    }
    reply.integer((allowed && delete(view, key)).into());
    Ok(())
}

fn delex_access(request: Request) -> Access {
    if request.iter().skip(2).any(is_comparison) { CheckAndDelete } else { Delete }
}
