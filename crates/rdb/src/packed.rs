//! Reads the three layouts in which Redis packs a run of elements into one string.
//!
//! ```text
//! listpack   size: 4, count: 2, entries of (form, data, own size backwards), 0xff
//! ziplist    size: 4, offset of the last entry: 4, count: 2, entries of (previous size, form, data), 0xff
//! intset     width: 4, count: 4, integers
//! ```

use std::borrow::Cow;

use crate::reader::decimal;
use crate::{Error, Reader, ensure};

const END: u8 = 0xff;
/// A count that stands for "too many to say".
const UNCOUNTED: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Listpack,
    Ziplist,
    Intset,
}

/// The unread elements of one packed string.
pub(crate) struct Packed<'a> {
    entries: Reader<'a>,
    form: Form,
    /// How many are left, if the header says.
    left: Option<u32>,
}

#[derive(Clone, Copy)]
enum Form {
    Listpack,
    Ziplist,
    Integers { width: usize },
}

impl<'a> Packed<'a> {
    pub fn new(layout: Layout, bytes: &'a [u8]) -> Result<Self, Error> {
        if layout == Layout::Intset {
            let mut entries = Reader::new(bytes);
            let width = u32::from_le_bytes(entries.array()?) as usize;
            ensure([2, 4, 8].contains(&width))?;
            let left = Some(u32::from_le_bytes(entries.array()?));
            return Ok(Self { entries, form: Form::Integers { width }, left });
        }
        let mut entries = Reader::new(bytes.strip_suffix(&[END]).ok_or(Error::Format)?);
        ensure(u32::from_le_bytes(entries.array()?) as usize == bytes.len())?;
        let form = match layout {
            Layout::Ziplist => entries.array::<4>().map(|_| Form::Ziplist)?,
            _ => Form::Listpack,
        };
        let count = u16::from_le_bytes(entries.array()?);
        Ok(Self { entries, form, left: (count != UNCOUNTED).then_some(count.into()) })
    }

    pub fn has_more(&self) -> Result<bool, Error> {
        ensure(self.left.is_none_or(|left| (left == 0) == self.entries.is_empty()))?;
        Ok(!self.entries.is_empty())
    }

    pub fn element(&mut self) -> Result<Cow<'a, [u8]>, Error> {
        if let Some(left) = &mut self.left {
            *left = left.checked_sub(1).ok_or(Error::Format)?;
        }
        match self.form {
            Form::Listpack => listpack_entry(&mut self.entries),
            Form::Ziplist => ziplist_entry(&mut self.entries),
            Form::Integers { width } => self.entries.signed(width).map(decimal),
        }
    }
}

fn listpack_entry<'a>(entries: &mut Reader<'a>) -> Result<Cow<'a, [u8]>, Error> {
    let before = entries.remaining();
    let element = match entries.byte()? {
        first @ ..0x80 => decimal(first.into()),
        first @ 0x80..0xc0 => entries.bytes((first & 0x3f).into())?.into(),
        first @ 0xc0..0xe0 => {
            decimal((i16::from_be_bytes([first, entries.byte()?]) << 3 >> 3).into())
        }
        first @ 0xe0..0xf0 => {
            let len = u16::from_be_bytes([first & 0x0f, entries.byte()?]);
            entries.bytes(len.into())?.into()
        }
        0xf0 => {
            let len = u32::from_le_bytes(entries.array()?);
            entries.bytes(len.into())?.into()
        }
        first @ 0xf1..=0xf4 => decimal(entries.signed([2, 3, 4, 8][usize::from(first - 0xf1)])?),
        _ => return Err(Error::Format),
    };
    // The size has seven bits to a byte. Redis spends a byte more on some sizes than they need.
    let size = before - entries.remaining();
    let mut stated = 0;
    for _ in 0..5 {
        stated = stated << 7 | usize::from(entries.byte()? & 0x7f);
        if stated == size {
            return Ok(element);
        }
    }
    Err(Error::Format)
}

fn ziplist_entry<'a>(entries: &mut Reader<'a>) -> Result<Cow<'a, [u8]>, Error> {
    const LONG_PREVIOUS_SIZE: u8 = 0xfe;
    if entries.byte()? == LONG_PREVIOUS_SIZE {
        entries.array::<4>()?;
    }
    let width = match entries.peek()? {
        ..=0x80 => {
            let len = entries.length()?;
            return entries.bytes(len).map(Cow::Borrowed);
        }
        0xf1..=0xfd => return Ok(decimal(i64::from(entries.byte()? - 0xf1))),
        0xfe => 1,
        0xc0 => 2,
        0xf0 => 3,
        0xd0 => 4,
        0xe0 => 8,
        _ => return Err(Error::Format),
    };
    entries.byte()?;
    entries.signed(width).map(decimal)
}

/// A listpack that is being written.
#[derive(Default)]
pub(crate) struct Listpack {
    entries: Vec<u8>,
    count: usize,
}

impl Listpack {
    pub fn integer(&mut self, number: i64) {
        match number {
            0..0x80 => self.entry(&[number as u8], &[]),
            -0x8000..0x8000 => self.entry(&[0xf1], &(number as i16).to_le_bytes()),
            _ => self.entry(&[0xf4], &number.to_le_bytes()),
        }
    }

    pub fn text(&mut self, text: &[u8]) {
        let [a, b, c, d] = (text.len() as u32).to_le_bytes();
        match text.len() {
            ..0x40 => self.entry(&[0x80 | a], text),
            0x40..0x1000 => self.entry(&[0xe0 | b, a], text),
            _ => self.entry(&[0xf0, a, b, c, d], text),
        }
    }

    pub fn byte_len(&self) -> usize {
        self.entries.len()
    }

    /// The bytes of a listpack with its elements, and then those of `rest`.
    pub fn join(&self, rest: &Self) -> Vec<u8> {
        let size = (7 + self.byte_len() + rest.byte_len()) as u32;
        let count = u16::try_from(self.count + rest.count).unwrap_or(UNCOUNTED);
        [&size.to_le_bytes()[..], &count.to_le_bytes(), &self.entries, &rest.entries, &[END]]
            .concat()
    }

    fn entry(&mut self, form: &[u8], data: &[u8]) {
        let size = form.len() + data.len();
        self.entries.extend_from_slice(form);
        self.entries.extend_from_slice(data);
        let extra = size.ilog2() / 7;
        self.entries.push((size >> (7 * extra)) as u8);
        self.entries.extend((0..extra).rev().map(|at| (size >> (7 * at)) as u8 | 0x80));
        self.count += 1;
    }
}
