//! A cursor over a request's arguments.

use std::iter::Take;
use std::ops::RangeInclusive;

use quorate_resp::{Request, parse_integer};

use crate::{Budget, CommandError};

/// The arguments that a handler has not read yet.
#[derive(Clone)]
pub(crate) struct Args<'a> {
    command: &'static str,
    request: Request<'a>,
    position: usize,
    budget: Budget,
}

impl<'a> Args<'a> {
    #[inline]
    pub(crate) fn new(command: &'static str, request: Request<'a>, position: usize) -> Self {
        Self { command, request, position, budget: Budget::UNLIMITED }
    }

    #[inline]
    pub(crate) fn with_budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// How much work the command may do before its first change.
    #[inline]
    pub(crate) fn budget(&self) -> Budget {
        self.budget
    }

    /// The command's name, as errors give it.
    pub(crate) fn command(&self) -> &'static str {
        self.command
    }

    /// The whole request, read or not.
    pub(crate) fn request(&self) -> Request<'a> {
        self.request
    }

    pub(crate) fn wrong_arity(&self) -> CommandError {
        CommandError::WrongArity(self.command)
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8], CommandError> {
        match self.next() {
            Some(argument) => Ok(argument),
            None => Err(CommandError::Syntax),
        }
    }

    #[inline]
    pub(crate) fn integer(&mut self) -> Result<i64, CommandError> {
        integer(self.bytes()?, "value")
    }

    pub(crate) fn integer_in(&mut self, range: RangeInclusive<i64>) -> Result<i64, CommandError> {
        let value = self.integer()?;
        let (least, most) = (*range.start(), *range.end());
        if range.contains(&value) { Ok(value) } else { Err(CommandError::OutOfRange(least, most)) }
    }

    /// The number of a logical database. A cluster has only number 0.
    pub(crate) fn database(&mut self) -> Result<i64, CommandError> {
        self.integer_in(i32::MIN.into()..=i32::MAX.into())
    }

    #[inline]
    pub(crate) fn keyword(&mut self) -> Option<Keyword<'a>> {
        self.next().map(Keyword::new)
    }

    /// Skips `count` arguments and gives them, if there are that many.
    pub(crate) fn split_off(&mut self, count: usize) -> Option<Take<Self>> {
        (count <= self.len()).then(|| {
            let skipped = self.clone().take(count);
            self.position += count;
            skipped
        })
    }

    /// The unread arguments, as a request of their own.
    pub(crate) fn into_request(self) -> Result<Request<'a>, CommandError> {
        self.request.tail(self.position).ok_or(CommandError::Syntax)
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (self.position < self.request.len()).then(|| {
            self.position += 1;
            self.request.get(self.position - 1)
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.request.len() - self.position;
        (left, Some(left))
    }
}

impl ExactSizeIterator for Args<'_> {}

/// An argument that names an option, in any case.
pub(crate) struct Keyword<'a> {
    pub(crate) as_sent: &'a [u8],
    upper: [u8; Keyword::MAX_BYTES],
}

impl<'a> Keyword<'a> {
    const MAX_BYTES: usize = 16;

    pub(crate) fn new(as_sent: &'a [u8]) -> Self {
        let mut upper = [0; Self::MAX_BYTES];
        for (upper, byte) in upper.iter_mut().zip(as_sent) {
            *upper = byte.to_ascii_uppercase();
        }
        Self { as_sent, upper }
    }

    /// The word in upper case, or nothing if it is too long to be any option.
    pub(crate) fn upper(&self) -> &[u8] {
        self.upper.get(..self.as_sent.len()).unwrap_or_default()
    }
}

/// Parses an integer, which the error calls `subject`.
#[inline]
pub(crate) fn integer(text: &[u8], subject: &'static str) -> Result<i64, CommandError> {
    match parse_integer(text) {
        Some(value) => Ok(value),
        None => Err(CommandError::NotAnInteger(subject)),
    }
}
