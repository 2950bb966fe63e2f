//! Replies that another node wrote, read where they lie.

use crate::parse_integer;

/// The bytes are not a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadFrame;

/// Finds the end of a reply that arrives in pieces, and looks at each piece once.
#[derive(Default)]
pub struct FrameScanner {
    position: usize,
    /// How many elements are missing, beyond the one at `position`.
    missing: usize,
}

impl FrameScanner {
    /// The length of the reply that `bytes` begin with, once it is whole. The next call then
    /// begins another.
    pub fn scan(&mut self, bytes: &[u8]) -> Result<Option<usize>, BadFrame> {
        loop {
            let Some(header) = Header::of(&bytes[self.position..])? else { return Ok(None) };
            let end = (self.position + header.bytes).saturating_add(header.blob_bytes);
            if end > bytes.len() {
                return Ok(None);
            }
            match self.missing.saturating_add(header.elements).checked_sub(1) {
                Some(missing) => *self = Self { position: end, missing },
                None => {
                    *self = Self::default();
                    return Ok(Some(end));
                }
            }
        }
    }
}

/// An element's first line, and what it says will follow.
#[derive(Default)]
struct Header {
    bytes: usize,
    /// With the line end after it.
    blob_bytes: usize,
    elements: usize,
}

impl Header {
    fn of(bytes: &[u8]) -> Result<Option<Self>, BadFrame> {
        let Some(end) = memchr::memchr(b'\n', bytes) else { return Ok(None) };
        let [marker, line @ .., b'\r'] = &bytes[..end] else { return Err(BadFrame) };
        let length = || parse_integer(line).and_then(|it| u32::try_from(it).ok()).ok_or(BadFrame);
        let (blob_bytes, elements) = match marker {
            b'$' | b'*' if line == b"-1" => (0, 0),
            b'$' | b'=' => (length()? as usize + 2, 0),
            b'*' | b'~' | b'>' => (0, length()? as usize),
            b'%' => (0, 2 * length()? as usize),
            b'+' | b'-' | b':' | b'_' | b'#' | b',' | b'(' => (0, 0),
            _ => return Err(BadFrame),
        };
        Ok(Some(Self { bytes: end + 1, blob_bytes, elements }))
    }
}

/// One whole reply, or one element of it.
#[derive(Clone, Copy)]
pub struct Frame<'a>(pub &'a [u8]);

impl<'a> Frame<'a> {
    /// The text of an error, from its code on.
    pub fn error(self) -> Option<&'a [u8]> {
        self.line(b"-")
    }

    pub fn integer(self) -> Option<i64> {
        parse_integer(self.line(b":")?)
    }

    pub fn bulk(self) -> Option<&'a [u8]> {
        let (header, rest) = self.split();
        rest.get(..header.blob_bytes.checked_sub(2)?)
    }

    /// The elements of a list, or a map's keys and values. Anything else has none.
    pub fn items(self) -> impl ExactSizeIterator<Item = Self> + Clone {
        let (header, mut rest) = self.split();
        (0..header.elements).map(move |index| {
            // The last needs no scan, which keeps a deep reply from being scanned at each level.
            let is_last = index + 1 == header.elements;
            let end =
                if is_last { None } else { FrameScanner::default().scan(rest).ok().flatten() };
            let item;
            (item, rest) = rest.split_at(end.unwrap_or(rest.len()));
            Self(item)
        })
    }

    /// The value after `name`, in a map or in a list that stands for one.
    pub fn field(self, name: &str) -> Option<Self> {
        let mut items = self.items();
        let mut pairs = std::iter::from_fn(|| items.next().zip(items.next()));
        pairs.find(|(key, _)| key.bulk() == Some(name.as_bytes())).map(|(_, value)| value)
    }

    fn line(self, marker: &[u8]) -> Option<&'a [u8]> {
        self.0.strip_prefix(marker)?.strip_suffix(b"\r\n")
    }

    fn split(self) -> (Header, &'a [u8]) {
        let header = Header::of(self.0).ok().flatten().unwrap_or_default();
        let rest = &self.0[header.bytes..];
        (header, rest)
    }
}
