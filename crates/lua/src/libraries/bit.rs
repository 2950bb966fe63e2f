//! The `bit` library: operations on signed 32-bit integers.

use mlua::{Lua, Result, Table};

use crate::arguments::{Arguments, define};

type Operation<Right> = (&'static str, fn(i32, Right) -> i32);

const FOLDS: [Operation<i32>; 3] =
    [("band", |a, b| a & b), ("bor", |a, b| a | b), ("bxor", |a, b| a ^ b)];

const SHIFTS: [Operation<u32>; 5] = [
    ("lshift", i32::wrapping_shl),
    ("rshift", |bits, count| (bits as u32).wrapping_shr(count) as i32),
    ("arshift", i32::wrapping_shr),
    ("rol", i32::rotate_left),
    ("ror", i32::rotate_right),
];

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let bit = lua.create_table()?;
    define(lua, &bit, "tobit", |args| bits(&args, 1))?;
    define(lua, &bit, "bnot", |args| Ok(!bits(&args, 1)?))?;
    define(lua, &bit, "bswap", |args| Ok(bits(&args, 1)?.swap_bytes()))?;
    define(lua, &bit, "tohex", tohex)?;
    for (name, combine) in FOLDS {
        define(lua, &bit, name, move |args| {
            let mut others = (2..=args.len()).rev();
            others.try_fold(bits(&args, 1)?, |sum, at| Ok(combine(sum, bits(&args, at)?)))
        })?;
    }
    for (name, shift) in SHIFTS {
        define(lua, &bit, name, move |args| Ok(shift(bits(&args, 1)?, bits(&args, 2)? as u32)))?;
    }
    Ok(bit)
}

/// The low bits of the nearest integer. In a sum this large, they are the low bits of the float.
fn bits(args: &Arguments, position: usize) -> Result<i32> {
    const SHIFT_OUT_FRACTION: f64 = (3u64 << 51) as f64;
    Ok((args.number(position)? + SHIFT_OUT_FRACTION).to_bits() as i32)
}

/// A negative width asks for capitals.
fn tohex(args: Arguments) -> Result<String> {
    let value = bits(&args, 1)?;
    let width = if args.len() < 2 { 8 } else { bits(&args, 2)? };
    let digits = if width < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    Ok(digits[8 - width.unsigned_abs().min(8) as usize..].into())
}
