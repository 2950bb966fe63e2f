//! Requests as people type them: one line of words, with Redis's quoting.
//!
//! HTTP looks like inline commands, so a web page could make a browser run the lines of a request
//! body against a local server. Such a request is refused at its first line.

use crate::request::Span;
use crate::{Limits, ProtocolError};

#[derive(Default)]
pub(crate) struct Parser {
    /// How much of an unfinished line is known to hold no LF.
    searched_bytes: usize,
    /// The line's words without their quoting, end to end.
    words: Vec<u8>,
}

impl Parser {
    /// Once the line is whole, overwrites it with its unquoted words and gives its size.
    pub(crate) fn parse(
        &mut self,
        input: &mut [u8],
        limits: &Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Option<usize>, ProtocolError> {
        let max_bytes = limits.inline_bytes as usize;
        let window = &input[..input.len().min(max_bytes + 1)];
        let from = self.searched_bytes.min(window.len());
        let Some(found) = memchr::memchr(b'\n', &window[from..]) else {
            self.searched_bytes = window.len();
            let too_long = window.len() > max_bytes;
            return if too_long { Err(ProtocolError::InlineTooLong) } else { Ok(None) };
        };
        self.searched_bytes = 0;

        let line = &input[..from + found];
        let line_bytes = line.len() + 1;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if is_http(line) {
            return Err(ProtocolError::Http);
        }
        let first_span = spans.len();
        self.split(line, spans).inspect_err(|_| spans.truncate(first_span))?;
        input[..self.words.len()].copy_from_slice(&self.words);
        Ok(Some(line_bytes))
    }

    pub(crate) fn capacity_bytes(&self) -> usize {
        self.words.capacity()
    }

    fn split(&mut self, mut line: &[u8], spans: &mut Vec<Span>) -> Result<(), ProtocolError> {
        self.words.clear();
        while let Some(blanks) = line.iter().position(|&byte| !is_space(byte)) {
            let start = self.words.len();
            line = word(&line[blanks..], &mut self.words)?;
            spans.push(Span::new(start, self.words.len()));
        }
        Ok(())
    }
}

/// Copies one word to `out`, and returns what follows it.
fn word<'a>(mut line: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8], ProtocolError> {
    loop {
        match line {
            [] | [b' ' | b'\t' | b'\r', ..] => return Ok(line),
            [quote @ (b'"' | b'\''), rest @ ..] => return quoted(*quote, rest, out),
            [byte, rest @ ..] => {
                out.push(*byte);
                line = rest;
            }
        }
    }
}

/// Copies up to the closing `quote`, which must end the word.
fn quoted<'a>(quote: u8, mut line: &'a [u8], out: &mut Vec<u8>) -> Result<&'a [u8], ProtocolError> {
    loop {
        let (byte, length) = match (quote, line) {
            (_, []) => return Err(ProtocolError::UnbalancedQuotes),
            (b'"', [b'\\', escaped, rest @ ..]) => unescape(*escaped, rest),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [byte, rest @ ..]) if *byte == quote => {
                let ends_word = rest.first().is_none_or(|&next| is_space(next));
                return if ends_word { Ok(rest) } else { Err(ProtocolError::UnbalancedQuotes) };
            }
            (_, [byte, ..]) => (*byte, 1),
        };
        out.push(byte);
        line = &line[length..];
    }
}

/// The byte that a backslash sequence stands for, and the sequence's length.
fn unescape(escaped: u8, rest: &[u8]) -> (u8, usize) {
    let hex = |index: usize| rest.get(index).and_then(|&digit| char::from(digit).to_digit(16));
    match (escaped, hex(0), hex(1)) {
        (b'x', Some(high), Some(low)) => ((high * 16 + low) as u8, 4),
        (b'n', ..) => (b'\n', 2),
        (b'r', ..) => (b'\r', 2),
        (b't', ..) => (b'\t', 2),
        (b'b', ..) => (0x08, 2),
        (b'a', ..) => (0x07, 2),
        (other, ..) => (other, 2),
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Recognises a request line or a `Host:` header, but not `SET version HTTP/1.1`.
fn is_http(line: &[u8]) -> bool {
    let mut words = line.split(|&byte| is_space(byte)).filter(|word| !word.is_empty());
    let Some(method) = words.next() else { return false };
    let is_host = method.get(..5).is_some_and(|name| name.eq_ignore_ascii_case(b"host:"));
    if is_host || method.eq_ignore_ascii_case(b"post") {
        return true;
    }
    let (Some(target), Some(version), None) = (words.next(), words.next(), words.next()) else {
        return false;
    };
    let is_target = method == b"CONNECT"
        || target == b"*"
        || target.starts_with(b"/")
        || memchr::memmem::find(target, b"://").is_some();
    is_target && version.starts_with(b"HTTP/")
}
