//! A connection's input, and the requests found in it.
//!
//! The bytes are, in order: consumed requests not yet moved out of the way, parsed requests, and
//! input that is not yet a whole request. Parsing resumes where it stopped.

use std::ops::Range;

use crate::request::Span;
use crate::{Limits, ProtocolError, Request, inline, multibulk};

/// Each allocation of an idle buffer is cut back to this size.
const RETAINED_BYTES: usize = 128 << 10;

/// Owns one connection's input and the positions of the requests parsed from it.
#[derive(Default)]
pub struct RequestBuffer {
    bytes: Vec<u8>,
    /// Where the first incomplete request starts.
    parsed_bytes: usize,
    frames: Vec<Frame>,
    /// The arguments of every frame, then those seen so far of the incomplete request.
    spans: Vec<Span>,
    multibulk: multibulk::Parser,
    inline: inline::Parser,
}

struct Frame {
    bytes: Range<usize>,
    spans: Range<usize>,
}

impl RequestBuffer {
    /// The input. The caller may reserve room and append, and must change nothing else.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Parses complete requests until there are `max_requests` or the input runs out.
    ///
    /// Requests that came before an error stay available. The faulty input stays too, so the error
    /// comes again unless the limits have been raised.
    pub fn parse(&mut self, limits: &Limits, max_requests: usize) -> Result<(), ProtocolError> {
        while self.frames.len() < max_requests {
            let input = &mut self.bytes[self.parsed_bytes..];
            let length = match input.first() {
                None => None,
                Some(b'*') => self.multibulk.parse(input, limits, &mut self.spans)?,
                Some(_) => self.inline.parse(input, limits, &mut self.spans)?,
            };
            let Some(length) = length else { break };

            let bytes = self.parsed_bytes..self.parsed_bytes + length;
            let spans = self.parsed_spans()..self.spans.len();
            self.parsed_bytes = bytes.end;
            if !spans.is_empty() {
                self.frames.push(Frame { bytes, spans });
            }
        }
        // Blank lines make no request that the caller would consume, and must not pile up.
        if self.frames.is_empty() {
            self.discard_parsed_bytes();
        }
        Ok(())
    }

    /// The number of parsed requests.
    #[inline]
    pub fn len(&self) -> usize {
        self.frames.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// The parsed request at `index`. Panics if there is none.
    #[inline]
    pub fn get(&self, index: usize) -> Request<'_> {
        let frame = &self.frames[index];
        Request { bytes: &self.bytes[frame.bytes.clone()], spans: &self.spans[frame.spans.clone()] }
    }

    /// Drops the parsed requests, keeps the input after them, and gives back large allocations.
    pub fn consume(&mut self) {
        if self.frames.is_empty() {
            return;
        }
        self.spans.drain(..self.parsed_spans());
        self.frames.clear();
        self.discard_parsed_bytes();
        trim(&mut self.bytes);
        trim(&mut self.spans);
        trim(&mut self.frames);
    }

    /// Bytes of input that follow the parsed requests.
    pub fn unparsed_bytes(&self) -> usize {
        self.bytes.len() - self.parsed_bytes
    }

    /// The memory held.
    pub fn capacity_bytes(&self) -> usize {
        self.bytes.capacity()
            + self.spans.capacity() * size_of::<Span>()
            + self.frames.capacity() * size_of::<Frame>()
            + self.inline.capacity_bytes()
    }

    fn parsed_spans(&self) -> usize {
        self.frames.last().map_or(0, |frame| frame.spans.end)
    }

    /// Moves no more bytes than it discards, which keeps a long pipeline linear.
    fn discard_parsed_bytes(&mut self) {
        if self.parsed_bytes >= self.unparsed_bytes() {
            self.bytes.drain(..self.parsed_bytes);
            self.parsed_bytes = 0;
        }
    }
}

fn trim<T>(items: &mut Vec<T>) {
    let retained = RETAINED_BYTES / size_of::<T>();
    if items.capacity() > retained && items.len() <= items.capacity() / 4 {
        items.shrink_to(retained);
    }
}
