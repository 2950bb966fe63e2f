//! Requests as client libraries send them: an array of bulk strings.

use crate::request::Span;
use crate::{Limits, ProtocolError, parse_integer};

/// How far the request at the start of the input has been read.
#[derive(Default)]
pub(crate) struct Parser {
    /// Where the next length line starts. Zero until the argument count has been read.
    position: usize,
    arguments_left: usize,
    /// How much of an unfinished length line is known to hold no CR.
    searched_bytes: usize,
}

/// A marker byte, a number and CRLF.
struct LengthLine {
    number: Option<i64>,
    bytes: usize,
}

impl Parser {
    /// Appends the arguments that have arrived, and gives the request's size once it is whole.
    #[inline]
    pub(crate) fn parse(
        &mut self,
        input: &[u8],
        limits: &Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Option<usize>, ProtocolError> {
        if self.position == 0 {
            let too_long = ProtocolError::ArgumentCountLineTooLong;
            let Some(line) = self.length_line(input, limits, too_long)? else { return Ok(None) };
            let declared = line.number.ok_or(ProtocolError::InvalidArgumentCount)?;
            self.arguments_left = limits.check_argument_count(declared)?;
            self.position = line.bytes;
        }

        while self.arguments_left > 0 {
            let rest = &input[self.position..];
            let too_long = ProtocolError::BulkLengthLineTooLong;
            let Some(line) = self.length_line(rest, limits, too_long)? else { return Ok(None) };
            if rest[0] != b'$' {
                return Err(ProtocolError::ExpectedBulk(rest[0]));
            }
            let declared = line.number.ok_or(ProtocolError::InvalidBulkLength)?;
            let start = self.position + line.bytes;
            let end = start + limits.check_bulk_length(declared)?;
            if end + 2 > limits.request_bytes as usize {
                return Err(ProtocolError::RequestTooLarge);
            }
            match input.get(end..end + 2) {
                Some(b"\r\n") => spans.push(Span::new(start, end)),
                Some(_) => return Err(ProtocolError::UnterminatedBulk),
                None => return Ok(None),
            }
            self.position = end + 2;
            self.arguments_left -= 1;
        }
        Ok(Some(std::mem::take(&mut self.position)))
    }

    #[inline(always)]
    fn length_line(
        &mut self,
        input: &[u8],
        limits: &Limits,
        too_long: ProtocolError,
    ) -> Result<Option<LengthLine>, ProtocolError> {
        let digit = |byte: u8| i64::from(byte - b'0');
        let (number, bytes) = match *input {
            [b'$' | b'*', ones @ b'0'..=b'9', b'\r', b'\n', ..] => (digit(ones), 4),
            [b'$' | b'*', tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
                (digit(tens) * 10 + digit(ones), 5)
            }
            _ => return self.search_length_line(input, limits, too_long),
        };
        self.searched_bytes = 0;
        Ok(Some(LengthLine { number: Some(number), bytes }))
    }

    fn search_length_line(
        &mut self,
        input: &[u8],
        limits: &Limits,
        too_long: ProtocolError,
    ) -> Result<Option<LengthLine>, ProtocolError> {
        let max_bytes = limits.inline_bytes as usize;
        let window = &input[..input.len().min(max_bytes + 1)];
        let from = self.searched_bytes.min(window.len());
        let Some(found) = memchr::memchr(b'\r', &window[from..]) else {
            self.searched_bytes = window.len();
            return if window.len() > max_bytes { Err(too_long) } else { Ok(None) };
        };
        let end = from + found;
        let Some(&after) = input.get(end + 1) else {
            self.searched_bytes = end;
            return Ok(None);
        };
        self.searched_bytes = 0;
        let number = input.get(1..end).filter(|_| after == b'\n').and_then(parse_integer);
        Ok(Some(LengthLine { number, bytes: end + 2 }))
    }
}
