//! A HyperLogLog as a string, in Redis's format.
//!
//! The header is `HYLL`, the encoding (0 for dense, 1 for sparse), three unused bytes, and the last
//! count as 64 bits, little-endian, whose top bit says that it is out of date. A dense body packs
//! the registers into six bits each, low bits first. [`sparse`] describes the other.

use std::borrow::Cow;
use std::ops::Range;

use quorate_keyspace::StringRef;

use super::estimate::{Observation, REGISTERS, Registers, estimate};
use super::sparse::{self, Run};
use crate::CommandError;
use crate::error::BitmapError::{DamagedSketch, NotASketch};

const MAGIC: &[u8] = b"HYLL";
const ENCODING: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const COUNT: Range<usize> = 8..HEADER_BYTES;
const STALE: u8 = 0x80;
const HEADER_BYTES: usize = 16;

const REGISTER_BITS: usize = 6;
const REGISTER_MASK: u32 = (1 << REGISTER_BITS) - 1;
const DENSE_BYTES: usize = HEADER_BYTES + REGISTERS * REGISTER_BITS / 8;
/// A sparse sketch that would grow past this becomes dense. It is Redis's default.
const MAX_SPARSE_BYTES: usize = 3000;

/// It is copied when it first changes.
pub(super) struct Sketch<'a>(Cow<'a, [u8]>);

impl<'a> Sketch<'a> {
    pub(super) fn empty() -> Self {
        let mut bytes = [MAGIC, &[SPARSE]].concat();
        bytes.resize(HEADER_BYTES, 0);
        sparse::write_run(0, REGISTERS, &mut bytes);
        let mut sketch = Self(bytes.into());
        sketch.forget_count();
        sketch
    }

    /// Checks the header. Damage to a sparse body is found when it is read.
    pub(super) fn parse(value: StringRef<'a>) -> Result<Self, CommandError> {
        let start = value.pieces().next().filter(|start| start.len() >= HEADER_BYTES);
        match start.filter(|start| start.starts_with(MAGIC)).map(|start| (start[ENCODING], start)) {
            Some((DENSE, bytes)) if value.len() == DENSE_BYTES => Ok(Self(bytes.into())),
            Some((SPARSE, bytes)) if value.len() == bytes.len() => Ok(Self(bytes.into())),
            // A string of several pieces has more runs than there are registers.
            Some((SPARSE, _)) => Err(DamagedSketch.into()),
            _ => Err(NotASketch.into()),
        }
    }

    /// Owned if it is new or has been written to.
    pub(super) fn into_bytes(self) -> Cow<'a, [u8]> {
        self.0
    }

    pub(super) fn is_dense(&self) -> bool {
        self.0[ENCODING] == DENSE
    }

    /// Only for a sparse sketch.
    pub(super) fn runs(&self) -> impl Iterator<Item = Run> {
        sparse::runs(&self.0[HEADER_BYTES..])
    }

    pub(super) fn count(&mut self) -> Result<u64, CommandError> {
        if self.0[COUNT.end - 1] & STALE != 0 {
            let count = estimate(&self.registers()?);
            self.0.to_mut()[COUNT].copy_from_slice(&count.to_le_bytes());
        }
        Ok(u64::from_le_bytes(self.0[COUNT].try_into().expect("a count has eight bytes")))
    }

    pub(super) fn forget_count(&mut self) {
        self.0.to_mut()[COUNT.end - 1] |= STALE;
    }

    pub(super) fn registers(&self) -> Result<Registers, CommandError> {
        let mut registers = [0; REGISTERS];
        self.merge_into(&mut registers).map(|()| registers)
    }

    pub(super) fn merge_into(&self, registers: &mut Registers) -> Result<(), CommandError> {
        if self.is_dense() {
            let groups = self.0[HEADER_BYTES..].as_chunks().0;
            for (group, ranks) in groups.iter().zip(registers.as_chunks_mut::<4>().0) {
                ranks.iter_mut().zip(unpack(group)).for_each(|(old, new)| *old = new.max(*old));
            }
            return Ok(());
        }
        let mut rest = &mut registers[..];
        for run in self.runs() {
            let ranks = rest.split_off_mut(..run.len).ok_or(DamagedSketch)?;
            ranks.iter_mut().for_each(|old| *old = run.rank.max(*old));
        }
        if rest.is_empty() { Ok(()) } else { Err(DamagedSketch.into()) }
    }

    /// Keeps the header's count.
    pub(super) fn replace_with_dense(&mut self, registers: &Registers) {
        let mut bytes = Vec::with_capacity(DENSE_BYTES);
        bytes.extend_from_slice(&self.0[..HEADER_BYTES]);
        bytes[ENCODING] = DENSE;
        bytes.extend(registers.as_chunks().0.iter().flat_map(pack));
        self.0 = bytes.into();
    }

    pub(super) fn make_dense(&mut self) -> Result<(), CommandError> {
        if !self.is_dense() {
            self.replace_with_dense(&self.registers()?);
        }
        Ok(())
    }

    /// Gives a register the observed rank, unless its own is as high.
    pub(super) fn raise(&mut self, seen: Observation) -> Result<(), CommandError> {
        if !self.is_dense() && seen.rank <= sparse::MAX_RANK {
            let found =
                sparse::find(&self.0[HEADER_BYTES..], seen.register).ok_or(DamagedSketch)?;
            if found.run.rank >= seen.rank {
                return Ok(());
            }
            let runs = found.split(seen);
            let growth = runs.len().saturating_sub(found.run.size);
            if growth == 0 || self.0.len() + growth <= MAX_SPARSE_BYTES {
                let bytes = self.0.to_mut();
                bytes
                    .splice(HEADER_BYTES + found.bytes.start..HEADER_BYTES + found.bytes.end, runs);
                sparse::join(bytes, HEADER_BYTES + found.previous);
                self.forget_count();
                return Ok(());
            }
        }
        self.make_dense()?;

        let (group, within) = (seen.register / 4, seen.register % 4);
        let mut ranks = unpack(&self.0[HEADER_BYTES..].as_chunks().0[group]);
        if ranks[within] < seen.rank {
            ranks[within] = seen.rank;
            self.0.to_mut()[HEADER_BYTES..].as_chunks_mut().0[group] = pack(&ranks);
            self.forget_count();
        }
        Ok(())
    }
}

#[inline]
fn unpack(&[low, middle, high]: &[u8; 3]) -> [u8; 4] {
    let bits = u32::from_le_bytes([low, middle, high, 0]);
    std::array::from_fn(|index| (bits >> (index * REGISTER_BITS) & REGISTER_MASK) as u8)
}

#[inline]
fn pack(ranks: &[u8; 4]) -> [u8; 3] {
    let bits = ranks.iter().rfold(0, |bits, &rank| bits << REGISTER_BITS | u32::from(rank));
    let [low, middle, high, _] = bits.to_le_bytes();
    [low, middle, high]
}
