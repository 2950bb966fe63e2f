//! A parsed request: a borrowed view of its arguments.

use std::fmt;

use crate::Reply;

/// Where an argument lies, counted from the start of its request so that requests can be moved.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// Both ends fit, because `Limits` bounds a request by a `u32`.
    #[inline]
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

/// A command's name and arguments. There is always a name, at index 0.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) spans: &'a [Span],
}

impl<'a> Request<'a> {
    /// The number of arguments, counting the command's name.
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "a request is never empty")]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// The argument at `index`. Panics if there is none.
    #[inline]
    pub fn get(&self, index: usize) -> &'a [u8] {
        self.spans[index].of(self.bytes)
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone + use<'a> {
        let bytes = self.bytes;
        self.spans.iter().map(move |span| span.of(bytes))
    }

    /// The size of the request as it was sent.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// The request that starts at argument `index`, for commands that wrap another command.
    pub fn tail(&self, index: usize) -> Option<Self> {
        (index < self.len()).then(|| Self { bytes: self.bytes, spans: &self.spans[index..] })
    }
}

/// Requests that outlive the input they came from, or that a script has put together.
#[derive(Clone, Default)]
pub struct Requests {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    /// Where each request ends, in `bytes` and in `spans`.
    ends: Vec<(usize, usize)>,
}

impl Requests {
    /// Adds a request, which has a name and is under 4 GiB.
    pub fn push<A: AsRef<[u8]>>(&mut self, arguments: impl IntoIterator<Item = A>) {
        self.push_with(arguments, |argument, bytes| bytes.extend_from_slice(argument.as_ref()));
    }

    /// The same, with each argument's bytes appended by `append`.
    pub fn push_with<A>(
        &mut self,
        arguments: impl IntoIterator<Item = A>,
        append: impl Fn(A, &mut Vec<u8>),
    ) {
        let (first_byte, first_span) = (self.bytes.len(), self.spans.len());
        for argument in arguments {
            let start = self.bytes.len() - first_byte;
            append(argument, &mut self.bytes);
            self.spans.push(Span::new(start, self.bytes.len() - first_byte));
        }
        assert!(
            self.spans.len() > first_span && self.bytes.len() - first_byte <= u32::MAX as usize
        );
        self.ends.push((self.bytes.len(), self.spans.len()));
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The request at `index`. Panics if there is none.
    pub fn get(&self, index: usize) -> Request<'_> {
        let start = index.checked_sub(1).map_or((0, 0), |previous| self.ends[previous]);
        let end = self.ends[index];
        Request { bytes: &self.bytes[start.0..end.0], spans: &self.spans[start.1..end.1] }
    }

    pub fn iter(&self) -> impl Iterator<Item = Request<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
        self.ends.clear();
    }

    /// The memory held.
    pub fn capacity_bytes(&self) -> usize {
        self.bytes.capacity()
            + self.spans.capacity() * size_of::<Span>()
            + self.ends.capacity() * size_of::<(usize, usize)>()
    }
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(String::from_utf8_lossy)).finish()
    }
}

/// Encodes a request as a client sends it.
pub fn encode_request(arguments: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut frame = Reply::default();
    frame.array(arguments.len());
    for argument in arguments {
        frame.bulk(argument.as_ref());
    }
    std::mem::take(frame.bytes_mut())
}
