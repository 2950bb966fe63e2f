//! The `cmsgpack` library. Like Redis's, it knows neither the binary nor the extension types.

use std::io;

use mlua::{Lua, MultiValue, Result, Table, Value};
use rmp::{Marker, encode};

use super::MAX_RESULTS;
use crate::MAX_DEPTH;
use crate::arguments::{Arguments, define, truncate};
use crate::failure::{no_memory, raise};
use crate::state::{Walk, free_bytes};

/// A table nested more deeply is packed as nil, which also ends a cycle.
const MAX_PACKED_DEPTH: usize = 16;

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let library =
        lua.create_table_from([("_NAME", "cmsgpack"), ("_VERSION", "lua-cmsgpack 0.4.0")])?;
    define(lua, &library, "pack", pack)?;
    define(lua, &library, "unpack", |args| unpack(&args, 0, 0))?;
    define(lua, &library, "unpack_one", |args| unpack(&args, 1, args.integer_or(2, 0)?))?;
    define(lua, &library, "unpack_limit", |args| {
        unpack(&args, args.integer(2)?, args.integer_or(3, 0)?)
    })?;
    Ok(library)
}

fn pack(args: Arguments) -> Result<mlua::LuaString> {
    if args.len() == 0 {
        return Err(args.bad(0, "MessagePack pack needs input."));
    }
    let max_bytes = free_bytes(args.lua);
    let mut packer = Packer { walk: Walk::new(args.lua), bytes: Vec::new(), max_bytes };
    args.values.iter().try_for_each(|value| packer.value(value, 0))?;
    args.lua.create_string(packer.bytes)
}

struct Packer<'a> {
    walk: Walk<'a>,
    bytes: Vec<u8>,
    max_bytes: usize,
}

impl Packer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.walk.step()?;
        match value {
            Value::Table(table) if depth < MAX_PACKED_DEPTH => self.table(table, depth + 1)?,
            value => pack_scalar(value, &mut self.bytes)?,
        }
        if self.bytes.len() > self.max_bytes { Err(no_memory()) } else { Ok(()) }
    }

    /// A table is an array if its keys are the numbers from 1 to their count.
    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        let (mut count, mut greatest) = (0, 0);
        for pair in table.pairs::<Value, Value>() {
            let key = pair?.0;
            count += 1;
            greatest = greatest.max(key.as_integer().filter(|&key| key > 0).unwrap_or(i64::MAX));
        }
        if i64::from(count) == greatest {
            encode::write_array_len(&mut self.bytes, count).map_err(io::Error::from)?;
            return table.sequence_values().try_for_each(|value| self.value(&value?, depth));
        }
        encode::write_map_len(&mut self.bytes, count).map_err(io::Error::from)?;
        table.pairs().try_for_each(|pair| {
            let (key, value) = pair?;
            self.value(&key, depth)?;
            self.value(&value, depth)
        })
    }
}

fn pack_scalar(value: &Value, out: &mut Vec<u8>) -> io::Result<()> {
    match *value {
        Value::Boolean(value) => encode::write_bool(out, value)?,
        Value::Integer(number) => _ = encode::write_sint(out, number)?,
        Value::Number(number) if truncate(number) as f64 == number => {
            encode::write_sint(out, number as i64)?;
        }
        Value::Number(number) if f64::from(number as f32) == number => {
            encode::write_f32(out, number as f32)?;
        }
        Value::Number(number) => encode::write_f64(out, number)?,
        Value::String(ref string) => {
            let bytes = string.as_bytes();
            encode::write_str_len(out, bytes.len() as u32)?;
            out.extend_from_slice(&bytes);
        }
        _ => encode::write_nil(out)?,
    }
    Ok(())
}

/// Gives up to `limit` values from `offset` on, after the offset of the next. If both are zero, it
/// gives just the values, and all of them.
fn unpack(args: &Arguments, limit: i32, offset: i32) -> Result<MultiValue> {
    let (lua, string) = (args.lua, args.string(1)?);
    let bytes = string.as_bytes();
    let len = bytes.len();
    let (Ok(limit), Ok(start)) = (usize::try_from(limit), usize::try_from(offset)) else {
        let reason =
            format!("Invalid request to unpack with offset of {offset} and limit of {len}.");
        return Err(raise(lua, reason));
    };
    let Some(unread) = bytes.get(start..) else {
        return Err(raise(lua, format!("Start offset {offset} greater than input length {len}.")));
    };

    let wants_all = limit == 0 && start == 0;
    let mut unpacker = Unpacker { walk: Walk::new(lua), unread };
    let mut values = MultiValue::new();
    while !unpacker.unread.is_empty() && (wants_all || values.len() < limit) {
        if values.len() == MAX_RESULTS {
            return Err(raise(lua, "stack overflow (too many return values at once)"));
        }
        values.push_back(unpacker.value(0)?);
    }
    if !wants_all {
        let left = unpacker.unread.len();
        values.push_front(Value::Integer(if left == 0 { -1 } else { (len - left) as i64 }));
    }
    Ok(values)
}

struct Unpacker<'a> {
    walk: Walk<'a>,
    unread: &'a [u8],
}

impl<'a> Unpacker<'a> {
    fn value(&mut self, depth: usize) -> Result<Value> {
        self.walk.step()?;
        if depth > MAX_DEPTH {
            return Err(raise(self.walk.lua, "stack overflow (tables are nested too deeply)"));
        }
        let marker = Marker::from_u8(self.take(1)?[0]);
        let number = self.number_after(marker)?;
        Ok(match marker {
            Marker::Null => Value::Nil,
            Marker::True | Marker::False => Value::Boolean(marker == Marker::True),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                Value::String(self.walk.lua.create_string(self.take(number as usize)?)?)
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                let array = self.walk.lua.create_table()?;
                for index in 1..=number as usize {
                    array.raw_seti(index, self.value(depth + 1)?)?;
                }
                Value::Table(array)
            }
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
                self.map(number as usize, depth)?
            }
            _ => Value::Number(number),
        })
    }

    fn map(&mut self, len: usize, depth: usize) -> Result<Value> {
        let map = self.walk.lua.create_table()?;
        for _ in 0..len {
            match (self.value(depth + 1)?, self.value(depth + 1)?) {
                (Value::Nil, _) => return Err(mlua::Error::runtime("table index is nil")),
                (Value::Number(key), _) if key.is_nan() => {
                    return Err(mlua::Error::runtime("table index is NaN"));
                }
                (key, value) => map.raw_set(key, value)?,
            }
        }
        Ok(Value::Table(map))
    }

    /// The value or the length that a marker holds or announces.
    fn number_after(&mut self, marker: Marker) -> Result<f64> {
        Ok(match marker {
            Marker::Null | Marker::True | Marker::False => 0.0,
            Marker::FixPos(n) | Marker::FixStr(n) | Marker::FixArray(n) | Marker::FixMap(n) => {
                n.into()
            }
            Marker::FixNeg(number) => number.into(),
            Marker::U8 | Marker::Str8 => u8::from_be_bytes(self.fixed()?).into(),
            Marker::U16 | Marker::Str16 | Marker::Array16 | Marker::Map16 => {
                u16::from_be_bytes(self.fixed()?).into()
            }
            Marker::U32 | Marker::Str32 | Marker::Array32 | Marker::Map32 => {
                u32::from_be_bytes(self.fixed()?).into()
            }
            Marker::I8 => i8::from_be_bytes(self.fixed()?).into(),
            Marker::I16 => i16::from_be_bytes(self.fixed()?).into(),
            Marker::I32 => i32::from_be_bytes(self.fixed()?).into(),
            // Redis reads both as signed.
            Marker::I64 | Marker::U64 => i64::from_be_bytes(self.fixed()?) as f64,
            Marker::F32 => f32::from_be_bytes(self.fixed()?).into(),
            Marker::F64 => f64::from_be_bytes(self.fixed()?),
            _ => return Err(raise(self.walk.lua, "Bad data format in input.")),
        })
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("that many were taken"))
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.unread.split_off(..len).ok_or_else(|| raise(self.walk.lua, "Missing bytes in input."))
    }
}
