//! A script's result, as a reply.

use mlua::{Lua, Table, Value};
use quorate_resp::{MAX_REPLY_BYTES, Protocol, Reply};

use crate::arguments::{as_number, truncate};
use crate::failure::until_nul;
use crate::state::{State, Walk};
use crate::{Failure, MAX_DEPTH};

pub(crate) fn write(lua: &Lua, value: &Value, reply: &mut Reply) -> Result<(), Failure> {
    let max_len = reply.len() + MAX_REPLY_BYTES;
    Writer { walk: Walk::new(lua), reply, max_len }.value(value, 0)
}

struct Writer<'a> {
    walk: Walk<'a>,
    reply: &'a mut Reply,
    max_len: usize,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Failure> {
        self.walk.step()?;
        if self.reply.len() > self.max_len || self.reply.check_bound().is_err() {
            return Err(Failure::ReplyTooLarge);
        }
        match value {
            Value::String(string) => self.reply.bulk(string.as_bytes()),
            Value::Integer(number) => self.reply.integer(*number),
            Value::Number(number) => self.reply.integer(truncate(*number)),
            Value::Boolean(value) => self.boolean(*value),
            Value::Table(_) if depth == MAX_DEPTH => {
                self.reply.error("ERR reached lua stack limit")
            }
            Value::Table(table) => {
                if !self.tagged_scalar(table)? {
                    self.collection(table, depth + 1)?;
                }
            }
            _ => self.reply.null(),
        }
        Ok(())
    }

    fn boolean(&mut self, value: bool) {
        let script_protocol = State::of(self.walk.lua).reply.protocol();
        match script_protocol {
            Protocol::Resp2 if value => self.reply.integer(1),
            Protocol::Resp2 => self.reply.null(),
            Protocol::Resp3 => self.reply.boolean(value),
        }
    }

    /// Writes a table such as `{ok = "OK"}`, if it is one.
    fn tagged_scalar(&mut self, table: &Table) -> mlua::Result<bool> {
        if let Value::String(text) = table.raw_get("err")? {
            let text = text.as_bytes();
            let text = until_nul(&text);
            let kept = text.iter().rposition(|byte| !b"\r\n".contains(byte));
            self.reply.error_bytes(&text[..kept.map_or(0, |last| last + 1)]);
        } else if let Value::String(text) = table.raw_get("ok")? {
            self.reply.simple_bytes(until_nul(&text.as_bytes()));
        } else if let Some(number) = as_number(&table.raw_get("double")?) {
            let mut text = Vec::new();
            (State::of(self.walk.lua).options.write_double)(number, &mut text);
            self.reply.double(&String::from_utf8_lossy(&text));
        } else if let Value::String(digits) = table.raw_get("big_number")? {
            self.reply.big_number(&digits.as_bytes());
        } else if let Value::Table(verbatim) = table.raw_get("verbatim_string")?
            && let Value::String(format) = verbatim.raw_get("format")?
            && let Value::String(text) = verbatim.raw_get("string")?
        {
            let mut padded = [b' '; 3];
            padded.iter_mut().zip(until_nul(&format.as_bytes())).for_each(|(to, &from)| *to = from);
            self.reply.verbatim_as(padded, &text.as_bytes());
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn collection(&mut self, table: &Table, depth: usize) -> Result<(), Failure> {
        if let Value::Table(map) = table.raw_get("map")? {
            self.reply.map(map.pairs::<Value, Value>().count());
            for pair in map.pairs::<Value, Value>() {
                let (key, value) = pair?;
                self.value(&key, depth)?;
                self.value(&value, depth)?;
            }
        } else if let Value::Table(set) = table.raw_get("set")? {
            self.reply.set(set.pairs::<Value, Value>().count());
            for pair in set.pairs::<Value, Value>() {
                self.value(&pair?.0, depth)?;
            }
        } else {
            self.array(table, depth)?;
        }
        Ok(())
    }

    /// An array ends at its first nil, which is mostly where Lua says that it ends.
    fn array(&mut self, table: &Table, depth: usize) -> Result<(), Failure> {
        let (start, expected) = (self.reply.len(), table.raw_len());
        self.reply.array(expected);
        let header = start..self.reply.len();
        let mut len = 0;
        for element in table.sequence_values::<Value>() {
            self.value(&element?, depth)?;
            len += 1;
        }
        if len != expected {
            self.reply.bytes_mut().drain(header);
            self.reply.insert_before(start, |reply| reply.array(len));
        }
        Ok(())
    }
}
