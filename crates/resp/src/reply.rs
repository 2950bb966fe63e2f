//! A connection's output: replies encoded for the protocol version that it chose.
//!
//! Callers write RESP3's shapes, and a RESP2 connection gets their usual stand-ins.

use std::fmt::{self, Display, Write};

/// The most that one command may answer with.
pub const MAX_REPLY_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

impl Protocol {
    /// The number that `HELLO` knows it by.
    pub fn version(self) -> u8 {
        match self {
            Self::Resp2 => 2,
            Self::Resp3 => 3,
        }
    }
}

/// A command's reply would have passed its bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyTooLarge;

/// An array whose elements are being written before their number is known.
#[must_use = "the array has no header until `Reply::end_array`"]
pub struct DeferredArray {
    start: usize,
}

/// The output buffer.
pub struct Reply {
    bytes: Vec<u8>,
    protocol: Protocol,
    /// Bulk strings that would grow `bytes` past this are left out, and set `overflowed`.
    max_len: usize,
    overflowed: bool,
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            bytes: Vec::new(),
            protocol: Protocol::Resp2,
            max_len: usize::MAX,
            overflowed: false,
        }
    }
}

impl Reply {
    #[inline]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Keeps all that `write` adds, or none of it if it fails or passes `max_bytes`.
    #[inline]
    pub fn all_or_nothing<E: From<ReplyTooLarge>>(
        &mut self,
        max_bytes: usize,
        write: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.len();
        let outer = (self.max_len, self.overflowed);
        self.max_len = self.max_len.min(start.saturating_add(max_bytes));
        let mut result = write(self);
        if self.overflowed {
            result = Err(ReplyTooLarge.into());
        }
        (self.max_len, self.overflowed) = outer;
        if result.is_err() {
            self.bytes.truncate(start);
        }
        result
    }

    /// Lets a long loop stop once its reply is bound to be withdrawn.
    pub fn check_bound(&self) -> Result<(), ReplyTooLarge> {
        if self.overflowed { Err(ReplyTooLarge) } else { Ok(()) }
    }

    #[inline]
    pub fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    /// A status line. CR and LF become spaces.
    pub fn simple(&mut self, text: impl Display) {
        self.line(b'+', text);
    }

    /// An error, whose text starts with its code. CR and LF become spaces.
    pub fn error(&mut self, text: impl Display) {
        self.line(b'-', text);
    }

    /// [`Self::simple`] for any bytes.
    pub fn simple_bytes(&mut self, text: &[u8]) {
        self.byte_line(b'+', text);
    }

    /// [`Self::error`] for any bytes.
    pub fn error_bytes(&mut self, text: &[u8]) {
        self.byte_line(b'-', text);
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.integer(value.into()),
            Protocol::Resp3 => self.byte_line(b'#', if value { b"t" } else { b"f" }),
        }
    }

    /// An integer of any size, from its digits. CR and LF become spaces.
    pub fn big_number(&mut self, digits: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(on_one_line(digits).collect::<Vec<u8>>()),
            Protocol::Resp3 => self.byte_line(b'(', digits),
        }
    }

    #[inline]
    pub fn integer(&mut self, value: i64) {
        self.header(b':', value);
    }

    /// A length or a count, as an integer.
    #[inline]
    pub fn count(&mut self, value: usize) {
        self.header(b':', value);
    }

    /// An integer, or a big number if it passes `i64::MAX`.
    #[inline]
    pub fn unsigned(&mut self, value: u64) {
        match (i64::try_from(value), self.protocol) {
            (Ok(value), _) => self.integer(value),
            (_, Protocol::Resp2) => self.bulk(itoa::Buffer::new().format(value)),
            (_, Protocol::Resp3) => self.header(b'(', value),
        }
    }

    #[inline]
    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.bulk_pieces(value.len(), [value]);
    }

    /// One bulk string from pieces whose lengths add up to `len`.
    #[inline]
    pub fn bulk_pieces<'a>(&mut self, len: usize, pieces: impl IntoIterator<Item = &'a [u8]>) {
        self.blob(b'$', len, pieces);
    }

    /// A float, from its decimal text.
    pub fn double(&mut self, text: &str) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.line(b',', text),
        }
    }

    /// Plain text that a client should show as it is.
    pub fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        self.verbatim_as(*b"txt", text.as_ref());
    }

    /// The same in another format, such as `mkd`.
    pub fn verbatim_as(&mut self, format: [u8; 3], text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.blob(b'=', text.len() + 4, [&format[..], b":", text]),
        }
    }

    /// A missing string.
    #[inline]
    pub fn null(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.bytes.extend_from_slice(b"$-1\r\n"),
            Protocol::Resp3 => self.bytes.extend_from_slice(b"_\r\n"),
        }
    }

    /// A missing list.
    pub fn null_array(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.bytes.extend_from_slice(b"*-1\r\n"),
            Protocol::Resp3 => self.null(),
        }
    }

    /// Starts a message of `len` elements that answers no request.
    pub fn push(&mut self, len: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(len),
            Protocol::Resp3 => self.header(b'>', len),
        }
    }

    /// Starts an array of `len` elements.
    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    /// Starts a map of `len` keys, each followed by its value.
    pub fn map(&mut self, len: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(len * 2),
            Protocol::Resp3 => self.header(b'%', len),
        }
    }

    /// Starts a set of `len` elements.
    pub fn set(&mut self, len: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(len),
            Protocol::Resp3 => self.header(b'~', len),
        }
    }

    pub fn begin_array(&mut self) -> DeferredArray {
        DeferredArray { start: self.len() }
    }

    /// Puts the header before the `len` elements written since [`Self::begin_array`].
    pub fn end_array(&mut self, array: DeferredArray, len: usize) {
        self.insert_before(array.start, |reply| reply.array(len));
    }

    /// Makes one array of the last two replies, which start at `first` and `second`. If the second
    /// is not an array, it replaces the first, and the result is false.
    pub fn join_arrays(&mut self, first: usize, second: usize) -> bool {
        let Some(((first_len, first_end), (second_len, second_end))) =
            self.array_header(first).zip(self.array_header(second))
        else {
            self.bytes.drain(first..second);
            return false;
        };
        self.bytes.drain(second..second_end);
        self.bytes.drain(first..first_end);
        self.insert_before(first, |reply| reply.array(first_len + second_len));
        true
    }

    /// The length of the array at `position`, and where its header ends.
    fn array_header(&self, position: usize) -> Option<(usize, usize)> {
        let line = self.bytes[position..].strip_prefix(b"*")?;
        let digits = &line[..memchr::memchr(b'\r', line)?];
        Some((crate::parse_integer(digits)? as usize, position + digits.len() + 3))
    }

    /// Puts what `write` adds before everything from `position` on, a past value of [`Self::len`].
    pub fn insert_before(&mut self, position: usize, write: impl FnOnce(&mut Self)) {
        let end = self.len();
        write(self);
        let added = self.len() - end;
        self.bytes[position..].rotate_right(added);
    }

    #[inline]
    fn header(&mut self, marker: u8, number: impl itoa::Integer) {
        self.bytes.push(marker);
        self.bytes.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    fn blob<'a>(&mut self, marker: u8, len: usize, pieces: impl IntoIterator<Item = &'a [u8]>) {
        const FRAMING_BYTES: usize = 32;
        if self.overflowed || self.len() + len > self.max_len {
            self.overflowed = true;
            return;
        }
        self.bytes.reserve(len + FRAMING_BYTES);
        self.header(marker, len);
        let end = self.len() + len;
        for piece in pieces {
            self.bytes.extend_from_slice(piece);
        }
        assert_eq!(self.len(), end, "the pieces do not add up to the declared length");
        self.bytes.extend_from_slice(b"\r\n");
    }

    fn byte_line(&mut self, marker: u8, text: &[u8]) {
        self.bytes.push(marker);
        self.bytes.extend(on_one_line(text));
        self.bytes.extend_from_slice(b"\r\n");
    }

    fn line(&mut self, marker: u8, text: impl Display) {
        self.bytes.push(marker);
        write!(OneLine(&mut self.bytes), "{text}").expect("writing to memory cannot fail");
        self.bytes.extend_from_slice(b"\r\n");
    }
}

struct OneLine<'a>(&'a mut Vec<u8>);

impl Write for OneLine<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend(on_one_line(text.as_bytes()));
        Ok(())
    }
}

fn on_one_line(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte })
}
