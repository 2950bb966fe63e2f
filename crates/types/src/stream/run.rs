//! The bytes of a block: runs of entries that share field names, and a directory of the runs.
//!
//! ```text
//! run        number of names, names, entries
//! entry      step, [seq], values                  with the run's names
//!            step, [seq], number of pairs, pairs  with its own
//! step       milliseconds since the entry before << 2 | has a seq << 1 | has its own names
//! directory  for each run: ms: 8, seq: 8, offset: 4, position: 4, all of its first entry
//! sealed     runs, directory, size of the directory: 4
//! ```
//!
//! Names and values are [elements](crate::element), and other numbers in a run are LEB128. A seq
//! that is left out is one more than the last in the same millisecond, and otherwise 0. The first
//! entry of a run has its id in the directory. Damaged bytes give `None`.

use super::Id;
use crate::element::Element;

const MAX_RUN_ENTRIES: u32 = 64;
const MAX_RUN_BYTES: usize = 4 << 10;
const START_BYTES: usize = 24;
const HAS_OWN_NAMES: u64 = 1;
const HAS_SEQ: u64 = 2;
const FLAG_BITS: u32 = 2;

/// The most that an entry takes beside its fields.
pub(super) const MAX_OVERHEAD_BYTES: usize = START_BYTES + 32;

/// The names and values of an entry that is yet to be added, in turn.
#[derive(Default)]
pub struct Fields(pub(super) Vec<u8>);

impl Fields {
    #[inline]
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    #[inline]
    pub fn push(&mut self, word: &[u8]) {
        Element::new(word).write(&mut self.0);
    }

    pub fn byte_len(&self) -> usize {
        self.0.len()
    }
}

/// Where an entry is. It holds until the next entry is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Spot {
    pub id: Id,
    /// How many entries come before it in its block, deleted or not.
    pub(super) position: u32,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub spot: Spot,
    pairs: usize,
    /// Empty if `body` has the names too.
    names: &'a [u8],
    body: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn id(&self) -> Id {
        self.spot.id
    }

    #[inline]
    pub fn pair_count(&self) -> usize {
        self.pairs
    }

    #[inline]
    pub fn byte_len(&self) -> usize {
        self.names.len() + self.body.len()
    }

    /// Its names and values, in turn.
    #[inline]
    pub fn words(&self) -> impl Iterator<Item = Element<'a>> + use<'a> {
        let Self { pairs, mut names, mut body, .. } = *self;
        (0..2 * pairs).map(move |index| {
            Element::read(if index % 2 == 0 && !names.is_empty() { &mut names } else { &mut body })
        })
    }

    pub fn to_fields(&self) -> Fields {
        let mut fields = Fields::with_capacity(self.byte_len());
        self.words().for_each(|word| word.write(&mut fields.0));
        fields
    }
}

/// The bytes of a block.
#[derive(Clone, Copy)]
pub(super) struct Runs<'a> {
    directory: &'a [[u8; START_BYTES]],
    body: &'a [u8],
}

impl<'a> Runs<'a> {
    #[inline]
    pub fn new(directory: &'a [u8], body: &'a [u8]) -> Self {
        Self { directory: directory.as_chunks().0, body }
    }

    #[inline]
    pub fn of_sealed(bytes: &'a [u8]) -> Option<Self> {
        let (rest, size) = bytes.split_last_chunk()?;
        let (body, directory) =
            rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*size) as usize)?);
        Some(Self::new(directory, body))
    }

    /// The index of the last run whose first entry is `is_reached`, or else 0.
    #[inline]
    pub fn seek(self, is_reached: impl Fn(Spot) -> bool) -> usize {
        self.directory.partition_point(|start| is_reached(read_start(start).0)).saturating_sub(1)
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<Run<'a>> {
        let (next, start) = read_start(self.directory.get(index)?);
        let end = self.directory.get(index + 1).map_or(self.body.len(), |it| read_start(it).1);
        let mut rest = self.body.get(start..end)?;
        let (pairs, names) = read_elements(&mut rest, 1)?;
        Some(Run { pairs, names, rest, next, is_at_start: true })
    }
}

/// The unread entries of a run.
pub(super) struct Run<'a> {
    pairs: usize,
    names: &'a [u8],
    rest: &'a [u8],
    /// The position of the next entry, with the id that its step counts from.
    next: Spot,
    is_at_start: bool,
}

impl<'a> Run<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn read(&mut self) -> Option<Entry<'a>> {
        let (step, mut spot) = (read_number(&mut self.rest)?, self.next);
        if !std::mem::take(&mut self.is_at_start) {
            let ms = spot.id.ms.checked_add(step >> FLAG_BITS)?;
            let seq = match step & HAS_SEQ {
                0 => implied_seq(spot.id, ms),
                _ => read_number(&mut self.rest)?,
            };
            spot.id = Some(Id { ms, seq }).filter(|&id| id > spot.id)?;
        }
        self.next = Spot { position: spot.position.checked_add(1)?, ..spot };
        Some(if step & HAS_OWN_NAMES == 0 {
            let body = skip_elements(&mut self.rest, self.pairs)?;
            Entry { spot, pairs: self.pairs, names: self.names, body }
        } else {
            let (pairs, body) = read_elements(&mut self.rest, 2)?;
            Entry { spot, pairs, names: &[], body }
        })
    }
}

/// The number of pairs in `fields`, if they are well formed and there are any.
#[inline]
pub(super) fn count_pairs(mut fields: &[u8]) -> Option<usize> {
    let mut pairs = 0;
    while pairs == 0 || !fields.is_empty() {
        skip_elements(&mut fields, 2)?;
        pairs += 1;
    }
    Some(pairs)
}

/// Appends an entry of that many `pairs`, after the one with the id `previous`.
#[inline]
pub(super) fn append(
    (directory, body): (&mut Vec<u8>, &mut Vec<u8>),
    previous: Id,
    Spot { id, position }: Spot,
    (pairs, fields): (usize, &[u8]),
) {
    let ms_passed = id.ms.wrapping_sub(previous.ms);
    let open_run = directory.as_chunks().0.last().map(read_start).filter(|&(first, offset)| {
        position - first.position < MAX_RUN_ENTRIES
            && body.len() - offset < MAX_RUN_BYTES
            && ms_passed.leading_zeros() >= FLAG_BITS
    });
    let Some((_, offset)) = open_run else {
        directory.reserve(START_BYTES);
        directory.extend([id.ms, id.seq].into_iter().flat_map(u64::to_le_bytes));
        directory.extend([body.len() as u32, position].into_iter().flat_map(u32::to_le_bytes));
        write_number(body, pairs as u64);
        split_pairs(fields).for_each(|(name, _)| body.extend_from_slice(name));
        write_number(body, 0);
        return split_pairs(fields).for_each(|(_, value)| body.extend_from_slice(value));
    };
    let mut names = &body[offset..];
    let shares_names = read_number(&mut names) == Some(pairs as u64)
        && split_pairs(fields).all(|(name, _)| names.split_off(..name.len()) == Some(name));
    let has_seq = id.seq != implied_seq(previous, id.ms);
    let flags = (u64::from(has_seq) * HAS_SEQ) | (u64::from(!shares_names) * HAS_OWN_NAMES);
    write_number(body, ms_passed << FLAG_BITS | flags);
    if has_seq {
        write_number(body, id.seq);
    }
    if shares_names {
        split_pairs(fields).for_each(|(_, value)| body.extend_from_slice(value));
    } else {
        write_number(body, pairs as u64);
        body.extend_from_slice(fields);
    }
}

/// The first and last entry of an open block, if it is well formed.
pub(super) fn check(directory: &[u8], body: &[u8]) -> Option<(Spot, Spot)> {
    let (runs, mut ends) = (Runs::new(directory, body), None::<(Spot, Spot)>);
    for index in 0..directory.len().div_ceil(START_BYTES) {
        let mut run = runs.get(index).filter(|run| !run.is_empty())?;
        while !run.is_empty() {
            let spot = run.read().filter(|entry| entry.pairs > 0)?.spot;
            if ends.is_some_and(|(_, it)| it.id >= spot.id || it.position + 1 != spot.position) {
                return None;
            }
            ends = Some((ends.map_or(spot, |(first, _)| first), spot));
        }
    }
    ends
}

/// The bytes that [`Runs::of_sealed`] reads.
pub(super) fn seal(directory: &[u8], mut body: Vec<u8>) -> Vec<u8> {
    body.reserve_exact(directory.len() + size_of::<u32>());
    body.extend_from_slice(directory);
    body.extend((directory.len() as u32).to_le_bytes());
    body
}

#[inline]
fn implied_seq(previous: Id, ms: u64) -> u64 {
    if ms == previous.ms { previous.seq.wrapping_add(1) } else { 0 }
}

/// A run's first entry, and its offset.
#[inline]
fn read_start(start: &[u8; START_BYTES]) -> (Spot, usize) {
    let [ms, seq, both] = std::array::from_fn(|at| u64::from_le_bytes(start.as_chunks().0[at]));
    (Spot { id: Id { ms, seq }, position: (both >> 32) as u32 }, both as u32 as usize)
}

/// The encoded name and value of each pair.
#[inline]
fn split_pairs(mut fields: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || skip_elements(&mut fields, 1).zip(skip_elements(&mut fields, 1)))
}

/// A number, and then `each` elements for every one of it.
#[inline]
fn read_elements<'a>(bytes: &mut &'a [u8], each: usize) -> Option<(usize, &'a [u8])> {
    let count = read_number(bytes)? as usize;
    Some((count, skip_elements(bytes, count.checked_mul(each)?)?))
}

#[inline(always)]
fn skip_elements<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    let start = *bytes;
    for _ in 0..count {
        Element::decode(bytes)?;
    }
    Some(&start[..start.len() - bytes.len()])
}

#[inline]
fn write_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
fn read_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
