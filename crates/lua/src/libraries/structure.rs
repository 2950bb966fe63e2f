//! The `struct` library: values to and from binary layouts, described by a format string.

use mlua::{Lua, LuaString, MultiValue, Result, Table, Value};

use super::MAX_RESULTS;
use crate::arguments::{Arguments, define, truncate};
use crate::failure::{no_memory, raise, until_nul};
use crate::state::free_bytes;

const MAX_INTEGER_BYTES: usize = 32;
const NATIVE_ALIGNMENT: usize = 8;

pub(super) fn library(lua: &Lua) -> Result<Table> {
    let library = lua.create_table()?;
    define(lua, &library, "pack", pack)?;
    define(lua, &library, "unpack", unpack)?;
    define(lua, &library, "size", size)?;
    Ok(library)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// A string of the field's size. With none, it is whole, or as long as the last value says.
    Fixed,
    Terminated,
}

struct Field {
    kind: Kind,
    size: usize,
}

/// A cursor over a format string.
struct Format<'a> {
    args: &'a Arguments<'a>,
    unread: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(args: &'a Arguments, text: &'a [u8]) -> Self {
        Self { args, unread: until_nul(text), is_big_endian: false, alignment: 1 }
    }

    fn next(&mut self) -> Result<Option<Field>> {
        while let Some(&option) = self.unread.split_off_first() {
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.number_or(4)? {
                    size @ ..=MAX_INTEGER_BYTES => (integer, size),
                    size => Err(self.refuse(format!(
                        "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
                    )))?,
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Fixed, self.number_or(1)?),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.control(option)?;
                    continue;
                }
            };
            return Ok(Some(Field { kind, size }));
        }
        Ok(None)
    }

    fn control(&mut self, option: u8) -> Result<()> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => match self.number_or(NATIVE_ALIGNMENT)? {
                bytes if bytes.is_power_of_two() => self.alignment = bytes,
                bytes => Err(self.refuse(format!("alignment {bytes} is not a power of 2")))?,
            },
            _ => Err(self.args.bad(1, format!("invalid format option '{}'", option as char)))?,
        }
        Ok(())
    }

    fn number_or(&mut self, default: usize) -> Result<usize> {
        let len = self.unread.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let Some(digits @ [_, ..]) = self.unread.split_off(..len) else { return Ok(default) };
        let number = String::from_utf8_lossy(digits).parse::<i32>();
        Ok(number.map_err(|_| self.refuse("integral size overflow".into()))? as usize)
    }

    /// Where a field starts, if the last one ended at `offset`.
    fn align(&self, field: &Field, offset: usize) -> usize {
        if field.size == 0 || field.kind == Kind::Fixed {
            return offset;
        }
        let unit = field.size.min(self.alignment);
        offset.saturating_add((unit - (offset & (unit - 1))) & (unit - 1))
    }

    /// Turns a number's bytes from the least significant first to the format's order, or back.
    fn reorder(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }

    fn refuse(&self, reason: String) -> mlua::Error {
        raise(self.args.lua, reason)
    }
}

fn pack(mut args: Arguments) -> Result<LuaString> {
    let text = args.string(1)?.as_bytes();
    // Redis calls the first missing argument nil.
    args.values.push_back(Value::Nil);
    let mut format = Format::new(&args, &text);
    let (mut out, mut position, max_bytes) = (Vec::new(), 1, free_bytes(args.lua));
    while let Some(field) = format.next()? {
        let start = format.align(&field, out.len());
        out.resize(start, 0);
        position += usize::from(field.kind != Kind::Padding);
        match field.kind {
            Kind::Padding => out.push(0),
            Kind::Signed | Kind::Unsigned | Kind::Float => {
                out.extend(bits_of(args.number(position)?, &field).to_le_bytes());
                out.resize(start + field.size, 0);
                format.reorder(&mut out[start..]);
            }
            Kind::Fixed | Kind::Terminated => {
                let string = args.string(position)?.as_bytes();
                let len = if field.size == 0 { string.len() } else { field.size };
                let too_short = || args.bad(position + 1, "string too short");
                out.extend_from_slice(string.get(..len).ok_or_else(too_short)?);
                out.extend((field.kind == Kind::Terminated).then_some(0));
            }
        }
        if out.len() > max_bytes {
            return Err(no_memory());
        }
    }
    args.lua.create_string(out)
}

fn bits_of(number: f64, field: &Field) -> u64 {
    match field {
        Field { kind: Kind::Float, size: 4 } => (number as f32).to_bits().into(),
        Field { kind: Kind::Float, .. } => number.to_bits(),
        _ if number < 0.0 => truncate(number) as u64,
        _ => number as u64,
    }
}

fn number_of(bytes: &[u8], field: &Field) -> f64 {
    let mut low = [0; 8];
    low.iter_mut().zip(bytes).for_each(|(to, &from)| *to = from);
    let bits = u64::from_le_bytes(low);
    let unused = 64 - 8 * bytes.len().clamp(1, 8);
    match field {
        Field { kind: Kind::Float, size: 4 } => f32::from_bits(bits as u32).into(),
        Field { kind: Kind::Float, .. } => f64::from_bits(bits),
        Field { kind: Kind::Signed, .. } => ((bits << unused) as i64 >> unused) as f64,
        _ => bits as f64,
    }
}

/// Gives the values, and then the position after them.
fn unpack(args: Arguments) -> Result<MultiValue> {
    let lua = args.lua;
    let (text, data) = (args.string(1)?.as_bytes(), args.string(2)?.as_bytes());
    let mut offset = match args.integer_or(3, 1)? {
        0 => return Err(args.bad(3, "offset must be 1 or greater")),
        position => (position as usize).wrapping_sub(1),
    };
    let take = |start: usize, len: usize| {
        let bytes = data.get(start..).and_then(|rest| rest.get(..len));
        bytes.ok_or_else(|| args.bad(2, "data string too short"))
    };
    if !text.is_empty() {
        take(offset, 0)?;
    }

    let (mut format, mut values) = (Format::new(&args, &text), MultiValue::new());
    while let Some(field) = format.next()? {
        if values.len() == MAX_RESULTS {
            return Err(raise(lua, "stack overflow (too many results)"));
        }
        offset = format.align(&field, offset);
        let mut bytes = take(offset, field.size)?;
        match field.kind {
            Kind::Padding => {}
            Kind::Signed | Kind::Unsigned | Kind::Float => {
                let mut ordered = bytes.to_vec();
                format.reorder(&mut ordered);
                values.push_back(Value::Number(number_of(&ordered, &field)));
            }
            Kind::Fixed => {
                if field.size == 0 {
                    let len = lua.coerce_number(values.pop_back().unwrap_or_default())?;
                    let len = len.ok_or_else(|| raise(lua, "format 'c0' needs a previous size"))?;
                    bytes = take(offset, truncate(len) as usize)?;
                }
                values.push_back(Value::String(lua.create_string(bytes)?));
            }
            Kind::Terminated => {
                let len = memchr::memchr(0, &data[offset..]);
                let len = len.ok_or_else(|| raise(lua, "unfinished string in data"))?;
                bytes = take(offset, len + 1)?;
                values.push_back(Value::String(lua.create_string(&bytes[..len])?));
            }
        }
        offset += bytes.len();
    }
    values.push_back(Value::Integer(offset as i64 + 1));
    Ok(values)
}

fn size(args: Arguments) -> Result<usize> {
    let text = args.string(1)?.as_bytes();
    let (mut format, mut size) = (Format::new(&args, &text), 0);
    while let Some(field) = format.next()? {
        match field {
            Field { kind: Kind::Terminated, .. } => {
                Err(args.bad(1, "option 's' has no fixed size"))?
            }
            Field { kind: Kind::Fixed, size: 0 } => {
                Err(args.bad(1, "option 'c0' has no fixed size"))?
            }
            _ => size = format.align(&field, size) + field.size,
        }
    }
    Ok(size)
}
