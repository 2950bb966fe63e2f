//! A rehearsal of a search for a Lua pattern.
//!
//! Lua's matcher can backtrack for years, recurses without a limit, and cannot be interrupted. So a
//! search that could take long is first walked here, step for step, where it can be stopped. If it
//! ends, Lua's own then gives the result.

use mlua::{Error, Result, Value};

use crate::MAX_DEPTH;
use crate::arguments::{Arguments, truncate};
use crate::failure::until_nul;
use crate::state::Walk;

const MAX_CAPTURES: usize = 32;
/// How many bytes one step may compare or skip.
const BYTES_PER_STEP: usize = 1024;

/// `rehearse(function_name, text, pattern, start, max_matches)`
pub(crate) fn rehearse(args: Arguments) -> Result<()> {
    let (name, text, pattern) = (args.string(1)?, args.string(2)?, args.string(3)?);
    let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
    // Lua refuses what is not a number, before it searches.
    let number = |position, default| match args.get(position) {
        Value::Nil => Ok(Some(default)),
        value => args.lua.coerce_number(value).map(|it| it.map(truncate)),
    };
    let (Some(start), Some(max_matches)) = (number(4, 1)?, number(5, i32::MAX.into())?) else {
        return Ok(());
    };
    let start = if start < 0 { start + text.len() as i64 } else { start - 1 };
    let start = start.clamp(0, text.len() as i64) as usize;

    let mut matcher = Matcher { walk: Walk::new(args.lua), text: &text, captures: Vec::new() };
    let has_no_operator = || !until_nul(&pattern).iter().any(|it| b"^$*+?.([%-".contains(it));
    let outcome = if name == "plain" || name == "find" && has_no_operator() {
        matcher.search_plain(&pattern, start)
    } else {
        // Only `gmatch` has no anchor.
        matcher.search(until_nul(&pattern), start, max_matches as i32, name != "gmatch").map(drop)
    };
    match outcome {
        Ok(()) | Err(Halt::Malformed) => Ok(()),
        Err(Halt::Failed(error)) => Err(error),
    }
}

enum Halt {
    /// Lua will get as far, and then say what is wrong.
    Malformed,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Where a match ends, if there is one.
type Found = std::result::Result<Option<usize>, Halt>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Capture {
    Open(usize),
    Closed(usize, usize),
    Position,
}

struct Matcher<'a> {
    walk: Walk<'a>,
    text: &'a [u8],
    captures: Vec<Capture>,
}

impl Matcher<'_> {
    fn search_plain(&mut self, needle: &[u8], start: usize) -> std::result::Result<(), Halt> {
        for at in start..self.text.len() {
            if self.has_at(at, needle)? {
                break;
            }
        }
        Ok(())
    }

    /// Gives the end of the last match.
    fn search(
        &mut self,
        pattern: &[u8],
        mut at: usize,
        mut wanted: i32,
        may_anchor: bool,
    ) -> Found {
        let anchored = pattern.strip_prefix(b"^").filter(|_| may_anchor);
        let mut last = None;
        while wanted > 0 && at <= self.text.len() {
            self.captures.clear();
            let end = self.rest(at, anchored.unwrap_or(pattern), 0)?;
            wanted -= i32::from(end.is_some());
            last = end.or(last);
            at = end.unwrap_or(0).max(at + 1);
            if anchored.is_some() {
                break;
            }
        }
        Ok(last)
    }

    /// Matches all of `pattern` from `at` on.
    fn rest(&mut self, mut at: usize, mut pattern: &[u8], depth: usize) -> Found {
        if depth > MAX_DEPTH {
            return Err(Error::runtime("pattern too complex").into());
        }
        loop {
            self.walk.step()?;
            let (end, after) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', after @ ..] => return self.open(Capture::Position, at, after, depth),
                [b'(', after @ ..] => return self.open(Capture::Open(at), at, after, depth),
                [b')', after @ ..] => return self.close(at, after, depth),
                [b'%', b'b', open, close, after @ ..] => (self.balanced(at, *open, *close)?, after),
                [b'%', b'f', after @ ..] if after.starts_with(b"[") => {
                    let (class, after) = split_class(after)?;
                    let holds = |at: usize| contains(class, *self.text.get(at).unwrap_or(&0));
                    ((!holds(at.wrapping_sub(1)) && holds(at)).then_some(at), after)
                }
                [b'%', b'b' | b'f', ..] => return Err(Halt::Malformed),
                [b'%', digit @ b'0'..=b'9', after @ ..] => (self.repeated(at, *digit)?, after),
                _ => match split_class(pattern)? {
                    (class, [operator @ (b'?' | b'*' | b'+' | b'-'), after @ ..]) => {
                        return self.run(at, class, *operator, after, depth);
                    }
                    (class, after) => (self.is_at(at, class)?.then_some(at + 1), after),
                },
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, after);
        }
    }

    /// Tries what comes `after` each length of a run of `class`, in the operator's order.
    fn run(&mut self, at: usize, class: &[u8], operator: u8, after: &[u8], depth: usize) -> Found {
        let mut len = 0;
        if operator == b'-' {
            loop {
                let end = self.rest(at + len, after, depth + 1)?;
                if end.is_some() || !self.is_at(at + len, class)? {
                    return Ok(end);
                }
                len += 1;
            }
        }
        while (operator != b'?' || len == 0) && self.is_at(at + len, class)? {
            len += 1;
        }
        for len in (usize::from(operator == b'+')..=len).rev() {
            if let Some(end) = self.rest(at + len, after, depth + 1)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn open(&mut self, capture: Capture, at: usize, after: &[u8], depth: usize) -> Found {
        if self.captures.len() == MAX_CAPTURES {
            return Err(Halt::Malformed);
        }
        self.captures.push(capture);
        let end = self.rest(at, after, depth + 1);
        self.captures.pop();
        end
    }

    fn close(&mut self, at: usize, after: &[u8], depth: usize) -> Found {
        let mut captures = self.captures.iter().enumerate().rev();
        let innermost = captures.find_map(|(index, capture)| match *capture {
            Capture::Open(start) => Some((index, start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or(Halt::Malformed)?;
        self.captures[index] = Capture::Closed(start, at);
        let end = self.rest(at, after, depth + 1);
        self.captures[index] = Capture::Open(start);
        end
    }

    /// `%1` to `%9`
    fn repeated(&mut self, at: usize, digit: u8) -> Found {
        match self.captures.get(usize::from(digit.wrapping_sub(b'1'))) {
            Some(&Capture::Closed(start, end)) => {
                Ok(self.has_at(at, &self.text[start..end])?.then_some(at + end - start))
            }
            Some(Capture::Position) => Ok(None),
            _ => Err(Halt::Malformed),
        }
    }

    /// `%bxy`
    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Found {
        let mut unclosed = 1;
        let inside = self.text[at..].strip_prefix(&[open]).unwrap_or_default();
        for (index, &byte) in inside.iter().enumerate() {
            self.walk.step()?;
            unclosed += if byte == close { -1 } else { i64::from(byte == open) };
            if unclosed == 0 {
                return Ok(Some(at + index + 2));
            }
        }
        Ok(None)
    }

    fn has_at(&mut self, at: usize, needle: &[u8]) -> Result<bool> {
        let Some(candidate) = self.text[at..].get(..needle.len()) else { return Ok(false) };
        for (ours, theirs) in candidate.chunks(BYTES_PER_STEP).zip(needle.chunks(BYTES_PER_STEP)) {
            self.walk.step()?;
            if ours != theirs {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_at(&mut self, at: usize, class: &[u8]) -> Result<bool> {
        self.walk.step()?;
        Ok(self.text.get(at).is_some_and(|&byte| contains(class, byte)))
    }
}

/// Splits off what stands for one byte: itself, a dot, an escape or a set.
fn split_class(pattern: &[u8]) -> std::result::Result<(&[u8], &[u8]), Halt> {
    let item_len = |at: usize| if pattern.get(at) == Some(&b'%') { 2 } else { 1 };
    let mut len = item_len(0);
    if pattern[0] == b'[' {
        len += usize::from(pattern.get(1) == Some(&b'^'));
        // Its first member may be the bracket.
        len += item_len(len);
        while *pattern.get(len).ok_or(Halt::Malformed)? != b']' {
            len += item_len(len);
        }
        len += 1;
    }
    pattern.split_at_checked(len).ok_or(Halt::Malformed)
}

fn contains(class: &[u8], byte: u8) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => is_in_named_class(*letter, byte),
        [b'[', b'^', members @ .., _] => !is_in_set(members, byte),
        [b'[', members @ .., _] => is_in_set(members, byte),
        literal => literal == [byte],
    }
}

fn is_in_set(mut members: &[u8], byte: u8) -> bool {
    loop {
        let is_member;
        (is_member, members) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (is_in_named_class(*letter, byte), rest),
            // A range that ends in a percent sign can leave one to escape the closing bracket.
            [b'%'] => return byte == b']',
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if is_member {
            return true;
        }
    }
}

fn is_in_named_class(letter: u8, byte: u8) -> bool {
    let is_in = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    is_in == letter.is_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use mlua::{Function, Lua};

    use super::*;

    #[test]
    fn a_rehearsal_ends_where_the_real_search_does() {
        let parts = "a a b . * + - ? ( ) () [ ] [^ ^ $ % %a %D %b() %baa %f[a] %1 %2 a-c";
        let parts: Vec<&str> = parts.split(' ').collect();
        let (lua, mut rng) = (Lua::new(), fastrand::Rng::with_seed(1));
        let find: Function = lua.load("return string.find").eval().unwrap();
        let mut matches = 0;
        for _ in 0..20_000 {
            let pattern: String =
                (0..rng.u8(1..7)).flat_map(|_| rng.choice(&parts)).copied().collect();
            let text: String = (0..rng.u8(..7))
                .flat_map(|_| rng.choice(b"aaab1()]"))
                .map(|&it| it as char)
                .collect();
            // Lua reads a pattern with no other operator as plain text.
            if !pattern.contains(|it| "^$*+?.([%-".contains(it)) {
                continue;
            }
            let real = find.call::<(Option<usize>, Option<usize>)>((&*text, &*pattern));
            let (walk, captures) = (Walk::new(&lua), Vec::new());
            let mut matcher = Matcher { walk, text: text.as_bytes(), captures };
            match (matcher.search(pattern.as_bytes(), 0, 1, true), real) {
                (Ok(ours), Ok((_, end))) if ours == end => matches += usize::from(end.is_some()),
                (Err(Halt::Malformed), Err(_)) => {}
                (Ok(Some(_)), Err(error)) if error.to_string().contains("unfinished capture") => {}
                _ => panic!("{pattern:?} in {text:?}"),
            }
        }
        assert!(matches > 1000);
    }
}
