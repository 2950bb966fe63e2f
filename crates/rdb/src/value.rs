//! Reads a value in any of its encodings, one element at a time.

use std::borrow::Cow;
use std::str::FromStr;

use crate::packed::Layout::{self, *};
use crate::packed::Packed;
use crate::reader::decimal;
use crate::stream::StreamEncoding;
use crate::{Error, Reader, ensure};

/// The numbers of the encodings that are also written.
pub(crate) mod code {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const EXPIRING_HASH: u8 = 24;
    pub const ARRAY: u8 = 28;
}

/// The latest deadline that a field can have.
const MAX_DEADLINE_MS: u64 = (1 << 48) - 1;

/// A value's type, and how it is laid out. A string is read by [`Reader::string`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    String,
    List(ListEncoding),
    Set(SetEncoding),
    SortedSet(SortedSetEncoding),
    Hash(HashEncoding),
    Array(ArrayEncoding),
    Stream(StreamEncoding),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListEncoding(Nodes);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SetEncoding(Run);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortedSetEncoding(Run, Scores);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HashEncoding(Run, Deadlines);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayEncoding(());

/// A run of records: a count and then the records, or one string that packs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Run {
    Counted,
    In(Layout),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Nodes {
    One(Run),
    Ziplists,
    /// Each says whether it is a listpack or a single element.
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scores {
    Text,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Deadlines {
    None,
    Absolute,
    /// The earliest comes before the run. In a counted run, the others count from it.
    AfterEarliest,
}

impl Encoding {
    pub fn read(reader: &mut Reader) -> Result<Self, Error> {
        use Run::*;
        let list = |nodes| Self::List(ListEncoding(nodes));
        let set = |run| Self::Set(SetEncoding(run));
        let sorted_set = |run, scores| Self::SortedSet(SortedSetEncoding(run, scores));
        let hash = |run, deadlines| Self::Hash(HashEncoding(run, deadlines));
        Ok(match reader.byte()? {
            code::STRING => Self::String,
            code::LIST => list(Nodes::One(Counted)),
            10 => list(Nodes::One(In(Ziplist))),
            14 => list(Nodes::Ziplists),
            18 => list(Nodes::Mixed),
            code::SET => set(Counted),
            11 => set(In(Intset)),
            20 => set(In(Listpack)),
            3 => sorted_set(Counted, Scores::Text),
            code::SORTED_SET => sorted_set(Counted, Scores::Binary),
            12 => sorted_set(In(Ziplist), Scores::Text),
            17 => sorted_set(In(Listpack), Scores::Text),
            code::HASH => hash(Counted, Deadlines::None),
            13 => hash(In(Ziplist), Deadlines::None),
            16 => hash(In(Listpack), Deadlines::None),
            22 => hash(Counted, Deadlines::Absolute),
            23 => hash(In(Listpack), Deadlines::Absolute),
            code::EXPIRING_HASH => hash(Counted, Deadlines::AfterEarliest),
            25 => hash(In(Listpack), Deadlines::AfterEarliest),
            code::ARRAY => Self::Array(ArrayEncoding(())),
            code => Self::Stream(StreamEncoding::of(code).ok_or(Error::Format)?),
        })
    }
}

/// Where the parts of a record come from.
enum Source<'s, 'a> {
    Loose(&'s mut Reader<'a>),
    Packed(&'s mut Packed<'a>),
}

impl<'a> Source<'_, 'a> {
    fn element(&mut self) -> Result<Cow<'a, [u8]>, Error> {
        match self {
            Self::Loose(reader) => reader.string(),
            Self::Packed(packed) => packed.element(),
        }
    }
}

impl Run {
    fn read<E: From<Error>>(
        self,
        reader: &mut Reader,
        mut record: impl FnMut(Source) -> Result<(), E>,
    ) -> Result<(), E> {
        let Self::In(layout) = self else {
            return (0..reader.length()?).try_for_each(|_| record(Source::Loose(reader)));
        };
        let bytes = reader.string()?;
        let mut packed = Packed::new(layout, &bytes)?;
        while packed.has_more()? {
            record(Source::Packed(&mut packed))?;
        }
        Ok(())
    }
}

impl ListEncoding {
    /// Visits the elements from head to tail.
    pub fn read<E: From<Error>>(
        self,
        reader: &mut Reader,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        const SINGLE: u64 = 1;
        const PACKED: u64 = 2;
        let mut record = |mut source: Source| visit(&source.element()?);
        if let Nodes::One(run) = self.0 {
            return run.read(reader, record);
        }
        (0..reader.length()?).try_for_each(|_| match self.0 {
            Nodes::Ziplists => Run::In(Ziplist).read(reader, &mut record),
            _ => match reader.length()? {
                SINGLE => record(Source::Loose(reader)),
                PACKED => Run::In(Listpack).read(reader, &mut record),
                _ => Err(Error::Format.into()),
            },
        })
    }
}

impl SetEncoding {
    pub fn read<E: From<Error>>(
        self,
        reader: &mut Reader,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.0.read(reader, |mut source| visit(&source.element()?))
    }
}

impl SortedSetEncoding {
    /// Visits the members in any order. No score is NaN.
    pub fn read<E: From<Error>>(
        self,
        reader: &mut Reader,
        mut visit: impl FnMut(&[u8], f64) -> Result<(), E>,
    ) -> Result<(), E> {
        self.0.read(reader, |mut source| {
            let member = source.element()?;
            let score = match (source, self.1) {
                (Source::Packed(packed), _) => parse(&packed.element()?)?,
                (Source::Loose(reader), Scores::Binary) => f64::from_le_bytes(reader.array()?),
                (Source::Loose(reader), Scores::Text) => match reader.byte()? {
                    0xfd => f64::NAN,
                    0xfe => f64::INFINITY,
                    0xff => f64::NEG_INFINITY,
                    len => parse(reader.bytes(len.into())?)?,
                },
            };
            ensure(!score.is_nan())?;
            visit(&member, score)
        })
    }
}

/// One field of a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    /// Since the Unix epoch, and below 2⁴⁸.
    pub deadline_ms: Option<u64>,
}

impl HashEncoding {
    pub fn read<E: From<Error>>(
        self,
        reader: &mut Reader,
        mut visit: impl FnMut(Field) -> Result<(), E>,
    ) -> Result<(), E> {
        let Self(run, deadlines) = self;
        let earliest_ms = match deadlines {
            Deadlines::AfterEarliest => u64::from_le_bytes(reader.array()?),
            _ => 1,
        };
        run.read(reader, |mut source| {
            let mut deadline_ms = None;
            if let (Source::Loose(reader), true) = (&mut source, deadlines != Deadlines::None) {
                let delay_ms = reader.length()?.checked_sub(1);
                deadline_ms = delay_ms.map(|delay_ms| delay_ms.saturating_add(earliest_ms));
            }
            let (name, value) = (source.element()?, source.element()?);
            if let (Source::Packed(packed), true) = (source, deadlines != Deadlines::None) {
                deadline_ms = Some(parse(&packed.element()?)?).filter(|&ms| ms != 0);
            }
            ensure(deadline_ms.is_none_or(|ms| ms <= MAX_DEADLINE_MS))?;
            visit(Field { name: &name, value: &value, deadline_ms })
        })
    }
}

/// Redis keeps an element of an array as a double if printing that gives the element back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArrayElement<'a> {
    Text(&'a [u8]),
    Double(f64),
}

impl ArrayEncoding {
    pub(crate) const TEXT: u64 = 0;
    const INTEGER: u64 = 1;
    const DOUBLE: u64 = 2;
    const SHORT_TEXT: u64 = 3;

    /// Visits each index with its element, and gives the index that was last inserted at.
    pub fn read<E: From<Error>>(
        self,
        reader: &mut Reader,
        mut visit: impl FnMut(u64, ArrayElement) -> Result<(), E>,
    ) -> Result<Option<u64>, E> {
        let count = reader.length()?;
        let last_insert = match reader.length()? {
            0 => None,
            1 => Some(reader.length()?),
            _ => return Err(Error::Format.into()),
        };
        for _ in 0..count {
            let index = reader.length()?;
            match reader.length()? {
                Self::TEXT | Self::SHORT_TEXT => {
                    visit(index, ArrayElement::Text(&reader.string()?))?
                }
                Self::INTEGER => visit(index, ArrayElement::Text(&decimal(reader.signed(8)?)))?,
                Self::DOUBLE => {
                    visit(index, ArrayElement::Double(f64::from_le_bytes(reader.array()?)))?
                }
                _ => return Err(Error::Format.into()),
            }
        }
        Ok(last_insert)
    }
}

fn parse<T: FromStr>(text: &[u8]) -> Result<T, Error> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(Error::Format)
}
