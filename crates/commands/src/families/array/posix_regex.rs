//! POSIX extended regular expressions over bytes, with the additions and errors that Redis has.
//!
//! A pattern is rewritten for the `regex` crate, which matches in time linear in the text.

use std::fmt::Write;

use regex::bytes::{Regex, RegexBuilder};

use crate::error::ArrayError::{self, InvalidRegex};

const MAX_REPETITIONS: u32 = 255;
const CLASSES: [&str; 12] = [
    "alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space",
    "upper", "xdigit",
];

const UNCLOSED_GROUP: ArrayError = InvalidRegex("Missing ')'");
const UNCLOSED_CLASS: ArrayError = InvalidRegex("Missing ']'");
const UNCLOSED_BRACE: ArrayError = InvalidRegex("Missing '}'");
const BAD_BOUNDS: ArrayError = InvalidRegex("Invalid contents of {}");
const BAD_RANGE: ArrayError = InvalidRegex("Invalid character range");
const BAD_PATTERN: ArrayError = InvalidRegex("Invalid regexp");

pub(super) fn compile(
    pattern: &[u8],
    ignores_case: bool,
    max_bytes: usize,
) -> Result<Regex, ArrayError> {
    if pattern.is_empty() {
        return Err(ArrayError::EmptyRegex);
    }
    RegexBuilder::new(&Rewriter { rest: pattern, ..Rewriter::default() }.run()?)
        .unicode(false)
        .dot_matches_new_line(true)
        .case_insensitive(ignores_case)
        .size_limit(max_bytes)
        .dfa_size_limit(max_bytes)
        .build()
        .or(Err(InvalidRegex("Out of memory")))
}

#[derive(Default)]
struct Rewriter<'a> {
    rest: &'a [u8],
    out: String,
    depth: usize,
    groups: u32,
    /// Whether a repetition would have something to repeat.
    has_atom: bool,
    highest_reference: Option<u32>,
}

impl<'a> Rewriter<'a> {
    fn run(mut self) -> Result<String, ArrayError> {
        while let Some(byte) = self.next() {
            let had_atom = std::mem::replace(&mut self.has_atom, true);
            match byte {
                b'*' | b'+' | b'?' | b'{' => self.repetition(byte, had_atom)?,
                b'(' => self.group()?,
                b')' if self.depth > 0 => {
                    self.depth -= 1;
                    self.out.push(')');
                }
                b'|' => {
                    self.has_atom = false;
                    self.out.push('|');
                }
                b'.' | b'^' | b'$' => self.out.push(byte.into()),
                b'[' => self.class()?,
                b'\\' => self.escape()?,
                _ => self.literal(byte),
            }
        }
        match self.highest_reference {
            _ if self.depth > 0 => Err(UNCLOSED_GROUP),
            Some(group) if group > self.groups => Err(InvalidRegex("Invalid back reference")),
            Some(_) => Err(ArrayError::Backreference),
            None => Ok(self.out),
        }
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.next().is_some()
    }

    /// What comes before the next `end`, which is skipped too.
    fn until(&mut self, end: &[u8]) -> Option<&'a [u8]> {
        let (before, rest) = self.rest.split_at(memchr::memmem::find(self.rest, end)?);
        self.rest = &rest[end.len()..];
        Some(before)
    }

    fn number(&mut self, radix: u32, most_digits: usize) -> Option<u32> {
        let digits = self.rest.iter().map_while(|&byte| char::from(byte).to_digit(radix));
        let (len, value) = digits.take(most_digits).fold((0, 0u32), |(len, value), digit| {
            (len + 1, value.saturating_mul(radix).saturating_add(digit))
        });
        self.rest = &self.rest[len..];
        (len > 0).then_some(value)
    }

    fn literal(&mut self, byte: u8) {
        write!(self.out, r"\x{byte:02x}").expect("writing to memory cannot fail");
    }

    fn repetition(&mut self, operator: u8, has_atom: bool) -> Result<(), ArrayError> {
        let operator = if operator == b'{' { self.bounds()? } else { char::from(operator).into() };
        if !self.eat(b'?') && matches!(self.rest, [b'*' | b'+', ..]) {
            return Err(InvalidRegex("Invalid use of repetition operators"));
        }
        // Laziness changes no verdict, and keeps a later `?` from being read as part of this one.
        self.out.extend([if has_atom { "" } else { "(?:)" }, &operator, "?"]);
        Ok(())
    }

    fn bounds(&mut self) -> Result<String, ArrayError> {
        let least = self.number(10, usize::MAX);
        let is_range = self.eat(b',');
        let most = if is_range { self.number(10, usize::MAX) } else { least };
        if least.zip(most).is_some_and(|(least, most)| least > most) {
            return Err(BAD_BOUNDS);
        } else if least.max(most) > Some(MAX_REPETITIONS) {
            return Err(InvalidRegex("Maximum repetition in {} larger than 255"));
        } else if self.next().ok_or(UNCLOSED_BRACE)? != b'}' || (least.is_none() && !is_range) {
            return Err(BAD_BOUNDS);
        }
        let most = most.map_or(String::new(), |most| most.to_string());
        Ok(format!("{{{},{most}}}", least.unwrap_or(0)))
    }

    fn group(&mut self) -> Result<(), ArrayError> {
        self.has_atom = false;
        let (mut flags, mut is_on) = ((None, None), true);
        let mut opens = !self.eat(b'?');
        self.groups += u32::from(opens);
        while !opens {
            match self.next().ok_or(BAD_PATTERN)? {
                b'i' => flags.0 = Some(if is_on { "(?i)" } else { "(?-i)" }),
                b'n' => flags.1 = Some(if is_on { "(?-s)" } else { "(?s)" }),
                // These choose among matches, and change no verdict.
                b'r' | b'U' => {}
                b'-' => is_on = false,
                b':' => opens = true,
                b')' => break,
                b'#' => return self.until(b")").map(drop).ok_or(BAD_PATTERN),
                _ => return Err(BAD_PATTERN),
            }
        }
        self.depth += usize::from(opens);
        self.out.extend([opens.then_some("(?:"), flags.0, flags.1].into_iter().flatten());
        Ok(())
    }

    fn escape(&mut self) -> Result<(), ArrayError> {
        match self.next().ok_or(InvalidRegex("Trailing backslash"))? {
            known @ (b'a' | b'f' | b'n' | b'r' | b't' | b'd' | b'D' | b's' | b'S' | b'w' | b'W'
            | b'B' | b'<' | b'>') => self.out.extend(['\\', known.into()]),
            b'b' => self.out.push_str(r"(?:\b|^|$)"),
            b'e' => self.literal(0x1b),
            b'x' if self.eat(b'{') => {
                let code = self.number(16, usize::MAX).unwrap_or(0);
                if !self.eat(b'}') {
                    return Err(UNCLOSED_BRACE);
                }
                match u8::try_from(code) {
                    Ok(byte) => self.literal(byte),
                    Err(_) => self.out.push_str(r"[^\x00-\xff]"),
                }
            }
            b'x' => {
                let code = self.number(16, 2).unwrap_or(0);
                self.literal(code as u8);
            }
            b'Q' => {
                let quoted = self.until(br"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                self.has_atom = !quoted.is_empty();
                quoted.iter().for_each(|&byte| self.literal(byte));
            }
            digit @ b'0'..=b'9' => {
                self.highest_reference = self.highest_reference.max(Some((digit - b'0').into()));
            }
            byte => self.literal(byte),
        }
        Ok(())
    }

    fn class(&mut self) -> Result<(), ArrayError> {
        let opening = if self.eat(b'^') { "[^" } else { "[" };
        self.out.push_str(opening);
        let mut is_first = true;
        while is_first || !self.eat(b']') {
            match *self.rest {
                [] => return Err(UNCLOSED_CLASS),
                [from, b'-', to, ..] if to != b']' => {
                    if from > to {
                        return Err(BAD_RANGE);
                    }
                    self.literal(from);
                    self.out.push('-');
                    self.literal(to);
                    self.rest = &self.rest[3..];
                }
                [b'[', b'.' | b'=', ..] => return Err(InvalidRegex("Unknown collating element")),
                [b'[', b':', ..] => {
                    let name = self.until(b":]").and_then(|name| name.get(2..));
                    let name = CLASSES.into_iter().find(|class| Some(class.as_bytes()) == name);
                    let name = name.ok_or(InvalidRegex("Unknown character class name"))?;
                    self.out.extend(["[:", name, ":]"]);
                }
                [b'-', next, ..] if !is_first && next != b']' => return Err(BAD_RANGE),
                [byte, ..] => {
                    self.literal(byte);
                    self.next();
                }
            }
            is_first = false;
        }
        self.out.push(']');
        Ok(())
    }
}
