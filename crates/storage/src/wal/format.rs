//! The bytes of a segment: a header, then frames. `docs/storage.md` draws them.

use std::io;

use crate::{FORMAT_VERSION, GroupId, add_checksum, damaged, strip_checksum};

const MAGIC: &[u8; 8] = b"QUORLOG\0";
pub(super) const HEADER_BYTES: usize = 36;
const FRAME_HEAD_BYTES: usize = 25;
/// The size of a frame with no payload.
pub(super) const BARE_FRAME_BYTES: usize = FRAME_HEAD_BYTES + 4;

/// Tells this use of a segment's file from its earlier ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    pub generation: u64,
    /// Random, and the start of every frame, so that no stored value can pose as a frame.
    pub salt: u32,
}

pub(super) struct Header {
    pub stamp: Stamp,
    /// Where the frames of the segment before this one end.
    pub previous_end: u32,
    /// The file was at least this long before it became a segment.
    pub size: u32,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend(FORMAT_VERSION.to_le_bytes());
        bytes.extend(self.stamp.generation.to_le_bytes());
        bytes.extend(self.stamp.salt.to_le_bytes());
        bytes.extend(self.previous_end.to_le_bytes());
        bytes.extend(self.size.to_le_bytes());
        add_checksum(&[], &mut bytes);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        let fields = || {
            let mut body = Fields(strip_checksum(&[], bytes.get(..HEADER_BYTES)?)?);
            (body.take()? == *MAGIC).then_some(())?;
            let version = body.u32()?;
            let stamp = Stamp { generation: body.u64()?, salt: body.u32()? };
            Some((version, Self { stamp, previous_end: body.u32()?, size: body.u32()? }))
        };
        match fields() {
            Some((FORMAT_VERSION, header)) => Ok(header),
            Some((version, _)) => {
                Err(io::Error::other(format!("unknown format version {version}")))
            }
            None => Err(damaged("its header is damaged")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A log entry at `index`.
    Entry = 1,
    /// All else about a group: its entries end before `index`. The payload is the index that they
    /// start at, the segment in which they last changed, and the owner's state.
    State = 2,
    /// Says only how far the segment was synced.
    Mark = 3,
    /// Says that a later segment exists.
    Seal = 4,
}

#[derive(Clone, Copy)]
pub(super) struct Head {
    pub kind: Kind,
    pub group: GroupId,
    pub index: u64,
    /// Every byte of the segment before this offset was synced before the frame was written.
    pub synced: u32,
}

impl Head {
    pub fn bare(kind: Kind, synced: u32) -> Self {
        Self { kind, group: GroupId(0), index: 0, synced }
    }
}

pub(super) struct Frame<'a> {
    pub head: Head,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    pub fn size(&self) -> usize {
        BARE_FRAME_BYTES + self.payload.len()
    }

    /// Appends the frame that belongs at `offset` of a segment, with its payload in parts.
    pub fn encode(out: &mut Vec<u8>, stamp: Stamp, offset: u32, head: Head, payload: &[&[u8]]) {
        let start = out.len();
        let length: usize = payload.iter().map(|part| part.len()).sum();
        out.reserve(BARE_FRAME_BYTES + length);
        out.extend(stamp.salt.to_le_bytes());
        out.extend((length as u32).to_le_bytes());
        out.extend(head.synced.to_le_bytes());
        out.push(head.kind as u8);
        out.extend(head.group.0.to_le_bytes());
        out.extend(head.index.to_le_bytes());
        payload.iter().for_each(|part| out.extend_from_slice(part));
        let sum = crate::checksum(&name(stamp, offset), &out[start..]);
        out.extend(sum.to_le_bytes());
    }

    /// The frame at the start of `bytes`, which were read from `offset`, if there is a whole one.
    pub fn decode(bytes: &'a [u8], stamp: Stamp, offset: u32) -> Option<Self> {
        let mut fields = Fields(bytes);
        (fields.u32()? == stamp.salt).then_some(())?;
        let whole = bytes.get(..BARE_FRAME_BYTES + fields.u32()? as usize)?;
        let payload = &strip_checksum(&name(stamp, offset), whole)?[FRAME_HEAD_BYTES..];
        let synced = fields.u32()?;
        let [code] = fields.take()?;
        let kinds = [Kind::Entry, Kind::State, Kind::Mark, Kind::Seal];
        let kind = kinds.into_iter().find(|kind| *kind as u8 == code)?;
        let head = Head { kind, group: GroupId(fields.u32()?), index: fields.u64()?, synced };
        Some(Self { head, payload })
    }
}

fn name(stamp: Stamp, offset: u32) -> [u8; 16] {
    (u128::from(stamp.generation) << 32 | u128::from(offset)).to_le_bytes()
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }
}
