//! `FIELDS numfields field...`, and the options that stand around it.

use std::iter::Take;

use quorate_keyspace::{Expiry, UnixMillis};
use quorate_resp::parse_integer;
use quorate_types::hash::MAX_FIELD_DEADLINE;

use crate::args::Keyword;
use crate::deadline::TimeForm;
use crate::error::{HashError, quote};
use crate::families::prelude::*;

type Fields<'a> = Take<Args<'a>>;

/// Parses the `FIELDS` of a command that has no options, and gives the names.
pub(super) fn only_fields(mut args: Args) -> Result<Args, HashError> {
    if !args.next().is_some_and(|word| word.eq_ignore_ascii_case(b"FIELDS")) {
        return Err(HashError::MisplacedFields);
    }
    match args.next().and_then(parse_integer) {
        None | Some(..1) => Err(HashError::CountNotPositive),
        Some(count) if count as usize != args.len() => Err(HashError::CountMismatch),
        Some(_) => Ok(args),
    }
}

/// Which fields `HEXPIRE` gives a deadline.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    WithoutDeadline,
    WithDeadline,
    ToLater,
    ToSooner,
}

impl Condition {
    /// Having no deadline counts as later than any.
    pub fn allows(self, old: Option<UnixMillis>, new: UnixMillis) -> bool {
        match self {
            Self::WithoutDeadline => old.is_none(),
            Self::WithDeadline => old.is_some(),
            Self::ToLater => old.is_some_and(|old| new > old),
            Self::ToSooner => old.is_none_or(|old| new < old),
        }
    }
}

/// What follows the key in `HEXPIRE` and its kin.
pub(super) struct ExpireOptions<'a> {
    pub names: Fields<'a>,
    pub deadline: UnixMillis,
    pub condition: Option<Condition>,
}

impl<'a> ExpireOptions<'a> {
    pub fn parse(
        mut args: Args<'a>,
        form: TimeForm,
        now: UnixMillis,
    ) -> Result<Self, CommandError> {
        let deadline = deadline(form, &mut args, now)?;
        let (mut condition, mut is_mixed) = (None, false);
        let count = |args: &mut Args| match args.len() {
            ..2 => Err(HashError::EmptyFields.into()),
            _ => Ok(field_count(args.bytes()?).ok_or(HashError::CountNotAboveZero)?),
        };
        let names = fields_among_options(args, count, |word, _| {
            let stated = match word.upper() {
                b"NX" => Condition::WithoutDeadline,
                b"XX" => Condition::WithDeadline,
                b"GT" => Condition::ToLater,
                b"LT" => Condition::ToSooner,
                _ => return Err(unknown(word)),
            };
            is_mixed |= condition.replace(stated).is_some_and(|earlier| earlier != stated);
            Ok(())
        })?;
        if is_mixed {
            return Err(HashError::SeveralConditions.into());
        }
        Ok(Self { names, deadline, condition })
    }
}

/// What follows the key in `HGETEX`.
pub(super) struct GetOptions<'a> {
    pub names: Fields<'a>,
    pub expiry: Expiry,
}

impl<'a> GetOptions<'a> {
    pub fn parse(args: Args<'a>, now: UnixMillis) -> Result<Self, CommandError> {
        let mut expiry = ExpiryOption { timeless: ("PERSIST", Expiry::Clear), stated: None, now };
        let names = fields_among_options(args, counted(1), |word, args| expiry.state(word, args))?;
        Ok(Self { names, expiry: expiry.stated.unwrap_or(Expiry::Keep) })
    }
}

/// What follows the key in `HSETEX`.
pub(super) struct SetOptions<'a> {
    /// Names and values by turns.
    pub fields: Fields<'a>,
    /// Whether all of the fields must exist, or none may.
    pub must_exist: Option<bool>,
    pub expiry: Expiry,
}

impl<'a> SetOptions<'a> {
    pub fn parse(args: Args<'a>, now: UnixMillis) -> Result<Self, CommandError> {
        let mut expiry = ExpiryOption { timeless: ("KEEPTTL", Expiry::Keep), stated: None, now };
        let mut must_exist = None;
        let fields = fields_among_options(args, counted(2), |word, args| match word.upper() {
            upper @ (b"FXX" | b"FNX") => match must_exist.replace(upper == b"FXX") {
                Some(_) => Err(HashError::SeveralPresences.into()),
                None => Ok(()),
            },
            _ => expiry.state(word, args),
        })?;
        Ok(Self { fields, must_exist, expiry: expiry.stated.unwrap_or(Expiry::Clear) })
    }
}

/// One of `EX`, `PX`, `EXAT` and `PXAT`, or the command's own word that takes no time.
struct ExpiryOption {
    timeless: (&'static str, Expiry),
    stated: Option<Expiry>,
    now: UnixMillis,
}

impl ExpiryOption {
    fn state(&mut self, word: &Keyword, args: &mut Args) -> Outcome {
        let (timeless_word, timeless) = self.timeless;
        self.stated = Some(match TimeForm::of_option(word.upper()) {
            None if word.upper() != timeless_word.as_bytes() => return Err(unknown(word)),
            _ if self.stated.is_some() => {
                return Err(HashError::SeveralExpiries(timeless_word).into());
            }
            None => timeless,
            Some(_) if args.len() == 0 => return Err(HashError::MissingTime.into()),
            Some(form) => Expiry::At(deadline(form, args, self.now)?),
        });
        Ok(())
    }
}

/// Gives the arguments of `FIELDS`, which `count` reads the number of, and lets `option` read the
/// rest. A field that looks like an option is still a field.
fn fields_among_options<'a>(
    mut args: Args<'a>,
    count: impl Fn(&mut Args) -> Result<usize, CommandError>,
    mut option: impl FnMut(&Keyword, &mut Args) -> Outcome,
) -> Result<Fields<'a>, CommandError> {
    let mut fields = None;
    while let Some(word) = args.keyword() {
        match word.upper() {
            b"FIELDS" if fields.is_some() => return Err(HashError::RepeatedFields.into()),
            b"FIELDS" => {
                let count = count(&mut args)?;
                fields = Some(args.split_off(count).ok_or(HashError::TooFewFields)?);
            }
            _ => option(&word, &mut args)?,
        }
    }
    Ok(fields.ok_or(HashError::MissingFields)?)
}

/// Reads a number of fields, each of which is `width` arguments.
fn counted(width: usize) -> impl Fn(&mut Args) -> Result<usize, CommandError> {
    move |args| {
        let text = args.next().ok_or_else(|| args.wrong_arity())?;
        Ok(width * field_count(text).ok_or(HashError::InvalidCount)?)
    }
}

fn field_count(text: &[u8]) -> Option<usize> {
    parse_integer(text).filter(|count| (1..=i32::MAX.into()).contains(count)).map(|it| it as usize)
}

fn deadline(form: TimeForm, args: &mut Args, now: UnixMillis) -> Result<UnixMillis, CommandError> {
    let time @ 0.. = args.integer()? else { return Err(HashError::NegativeTime.into()) };
    let deadline = form.deadline(time, now).filter(|&deadline| deadline <= MAX_FIELD_DEADLINE);
    deadline.ok_or(CommandError::InvalidExpireTime(args.command()))
}

fn unknown(word: &Keyword) -> CommandError {
    HashError::UnknownArgument(quote(word.as_sent)).into()
}
