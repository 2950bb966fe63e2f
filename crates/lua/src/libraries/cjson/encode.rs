//! A Lua value as JSON.

use std::io::Write;

use mlua::{Error, LuaString, Result, Table, Value};

use super::{ARRAY_MARK, Settings, builtin};
use crate::MAX_DEPTH;
use crate::arguments::{Arguments, as_number, type_name};
use crate::failure::{no_memory, raise};
use crate::state::{Walk, free_bytes};

pub(super) fn encode(args: &Arguments, settings: Settings) -> Result<Value> {
    let (walk, max_bytes) = (Walk::new(args.lua), free_bytes(args.lua));
    let mut encoder = Encoder { walk, settings, out: Vec::new(), max_bytes };
    encoder.value(&args.get(1), 0)?;
    args.lua.create_string(encoder.out).map(Value::String)
}

struct Encoder<'a> {
    walk: Walk<'a>,
    settings: Settings,
    out: Vec<u8>,
    max_bytes: usize,
}

impl Encoder<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.walk.step()?;
        match value {
            Value::String(string) => self.string(&string.as_bytes())?,
            Value::Integer(number) => self.number(*number as f64)?,
            Value::Number(number) => self.number(*number)?,
            Value::Boolean(value) => write!(self.out, "{value}")?,
            Value::Table(table) => self.table(table, depth + 1)?,
            value if value.is_nil() || value.is_null() => self.out.extend(b"null"),
            value => return Err(self.refuse(type_name(value), "type not supported")),
        }
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        if self.out.len() > self.max_bytes { Err(no_memory()) } else { Ok(()) }
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH.min(self.settings.encode_max_depth as usize) {
            let reason = format!("Cannot serialise, excessive nesting ({depth})");
            return Err(raise(self.walk.lua, reason));
        }
        if let Some(len) = self.array_len(table)? {
            self.out.push(b'[');
            for index in 1..=len {
                self.out.extend((index > 1).then_some(b','));
                self.value(&table.raw_get(index)?, depth)?;
            }
            self.out.push(b']');
            return Ok(());
        }
        self.out.push(b'{');
        let start = self.out.len();
        for pair in table.pairs() {
            let (key, value) = pair?;
            self.out.extend((self.out.len() > start).then_some(b','));
            self.key(&key)?;
            self.out.push(b':');
            self.value(&value, depth)?;
        }
        self.out.push(b'}');
        Ok(())
    }

    /// A table is an array if it is marked so, or has keys and all are positive integers.
    fn array_len(&self, table: &Table) -> Result<Option<i64>> {
        // `Table::metatable` panics when mlua has no room for another reference.
        if table.has_metatable()
            && let Value::Table(metatable) = builtin(self.walk.lua, "getmetatable")?.call(table)?
            && metatable.raw_get::<bool>(ARRAY_MARK)?
        {
            return Ok(Some(table.raw_len() as i64));
        }
        let (mut count, mut greatest) = (0, 0);
        for pair in table.pairs::<Value, Value>() {
            match pair?.0 {
                Value::Integer(key) if (1..=i32::MAX.into()).contains(&key) => {
                    (count, greatest) = (count + 1, greatest.max(key));
                }
                _ => return Ok(None),
            }
        }
        let Settings { sparse_ratio: ratio, sparse_safe: safe, converts_sparse, .. } =
            self.settings;
        let is_sparse = ratio > 0 && greatest > count * i64::from(ratio) && greatest > safe.into();
        if is_sparse && !converts_sparse {
            return Err(self.refuse("table", "excessively sparse array"));
        }
        Ok((count > 0 && !is_sparse).then_some(greatest))
    }

    fn key(&mut self, key: &Value) -> Result<()> {
        if let Value::String(key) = key {
            return self.string(&key.as_bytes());
        }
        let unfit = || self.refuse(type_name(key), "table key must be a number or string");
        let number = as_number(key).ok_or_else(unfit)?;
        self.out.push(b'"');
        self.number(number)?;
        self.out.push(b'"');
        Ok(())
    }

    fn string(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.push(b'"');
        for &byte in bytes {
            match byte {
                b'"' | b'\\' | b'/' => self.out.extend([b'\\', byte]),
                0x08 => self.out.extend(b"\\b"),
                b'\t' => self.out.extend(b"\\t"),
                b'\n' => self.out.extend(b"\\n"),
                0x0c => self.out.extend(b"\\f"),
                b'\r' => self.out.extend(b"\\r"),
                ..0x20 | 0x7f => {
                    write!(self.out, "\\u{byte:04x}")?;
                    self.check_size()?;
                }
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
        Ok(())
    }

    fn number(&mut self, number: f64) -> Result<()> {
        let precision = self.settings.precision;
        if number.fract() == 0.0 && number.abs() < 10f64.powi(precision) {
            write!(self.out, "{number}")?;
        } else if number.is_finite() {
            let arguments = (format!("%.{precision}g"), number);
            let text: LuaString = builtin(self.walk.lua, "format")?.call(arguments)?;
            self.out.extend_from_slice(&text.as_bytes());
        } else if self.settings.invalid_numbers_are_null {
            self.out.extend(b"null");
        } else if self.settings.encodes_invalid_numbers {
            self.out.extend(number.to_string().to_lowercase().bytes());
        } else {
            return Err(self.refuse("number", "must not be NaN or Inf"));
        }
        Ok(())
    }

    fn refuse(&self, kind: &str, reason: &str) -> Error {
        raise(self.walk.lua, format_args!("Cannot serialise {kind}: {reason}"))
    }
}
