//! A command's reply, as a Lua value.

use mlua::{IntoLua, Lua, Result, Value};
use quorate_resp::parse_integer;

/// More than a byte of a reply can come to cost, as part of a table.
pub(crate) const MAX_EXPANSION: usize = 64;

/// Reads one reply, which the server wrote and so is well formed.
pub(crate) fn read(lua: &Lua, unread: &mut &[u8]) -> Result<Value> {
    let end = memchr::memchr(b'\n', unread).expect("a reply has a line");
    let (marker, line) = (unread[0], &unread[1..end - 1]);
    *unread = &unread[end + 1..];
    let integer = || parse_integer(line).expect("the server writes integers");
    let string = |bytes: &[u8]| lua.create_string(bytes).map(Value::String);
    let tagged = |tag: &str, value: Value| lua.create_table_from([(tag, value)])?.into_lua(lua);

    match marker {
        b'$' | b'*' if line == b"-1" => Ok(Value::Boolean(false)),
        b'$' => string(take_blob(unread, integer())),
        b':' => Ok(Value::Number(line_as_number(line))),
        b'+' => tagged("ok", string(line)?),
        b'-' => tagged("err", string(line)?),
        b'_' => Ok(Value::Nil),
        b'#' => Ok(Value::Boolean(line == b"t")),
        b',' => tagged("double", Value::Number(line_as_number(line))),
        b'(' => tagged("big_number", string(line)?),
        b'=' => {
            let blob = take_blob(unread, integer());
            let fields = [("format", string(&blob[..3])?), ("string", string(&blob[4..])?)];
            tagged("verbatim_string", lua.create_table_from(fields)?.into_lua(lua)?)
        }
        b'%' | b'~' => {
            let table = lua.create_table()?;
            for _ in 0..integer() {
                let key = read(lua, unread)?;
                let value = if marker == b'%' { read(lua, unread)? } else { Value::Boolean(true) };
                table.raw_set(key, value)?;
            }
            tagged(if marker == b'%' { "map" } else { "set" }, Value::Table(table))
        }
        _ => {
            let len = integer() as usize;
            let table = lua.create_table_with_capacity(len, 0)?;
            for index in 1..=len {
                table.raw_seti(index, read(lua, unread)?)?;
            }
            Ok(Value::Table(table))
        }
    }
}

fn take_blob<'a>(unread: &mut &'a [u8], len: i64) -> &'a [u8] {
    let (blob, rest) = unread.split_at(len as usize);
    *unread = &rest[2..];
    blob
}

fn line_as_number(line: &[u8]) -> f64 {
    let number = str::from_utf8(line).ok().and_then(|text| text.parse().ok());
    number.expect("the server writes numbers")
}
