//! JSON as a Lua value.

use mlua::{Error, Result, Table, Value};

use super::{ARRAY_MARK, Settings};
use crate::MAX_DEPTH;
use crate::arguments::Arguments;
use crate::failure::{raise, until_nul};
use crate::state::Walk;

pub(super) fn decode(args: &Arguments, settings: Settings) -> Result<Value> {
    let lua = args.lua;
    let text = args.string(1)?.as_bytes();
    if let [0, _, ..] | [_, 0, ..] = *text {
        return Err(raise(lua, "JSON parser does not support UTF-16 or UTF-32"));
    }
    let array_mark = settings.marks_arrays.then(|| lua.create_table_from([(ARRAY_MARK, true)]));
    let mut decoder = Decoder {
        walk: Walk::new(lua),
        settings,
        array_mark: array_mark.transpose()?,
        text: until_nul(&text),
        position: 0,
        token_start: 0,
        string: Vec::new(),
    };
    let first = decoder.next();
    let value = decoder.value(first, 0)?;
    decoder.expect(Token::End, "the end")?;
    Ok(value)
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Punctuation(u8),
    /// Its bytes are in [`Decoder::string`].
    String,
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::Punctuation(b'{') => "T_OBJ_BEGIN",
            Self::Punctuation(b'}') => "T_OBJ_END",
            Self::Punctuation(b'[') => "T_ARR_BEGIN",
            Self::Punctuation(b']') => "T_ARR_END",
            Self::Punctuation(b':') => "T_COLON",
            Self::Punctuation(_) => "T_COMMA",
            Self::String => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(reason) => reason,
        }
    }
}

struct Decoder<'a> {
    walk: Walk<'a>,
    settings: Settings,
    array_mark: Option<Table>,
    text: &'a [u8],
    position: usize,
    /// Where the last token starts or, if it is invalid, where it goes wrong.
    token_start: usize,
    string: Vec<u8>,
}

/// The grammar.
impl Decoder<'_> {
    fn value(&mut self, token: Token, depth: usize) -> Result<Value> {
        self.walk.step()?;
        Ok(match token {
            Token::String => Value::String(self.walk.lua.create_string(&self.string)?),
            Token::Number(number) => Value::Number(number),
            Token::Boolean(value) => Value::Boolean(value),
            Token::Null => Value::NULL,
            Token::Punctuation(b'{') => Value::Table(self.object(depth + 1)?),
            Token::Punctuation(b'[') => Value::Table(self.array(depth + 1)?),
            _ => return Err(self.unexpected(token, "value")),
        })
    }

    fn object(&mut self, depth: usize) -> Result<Table> {
        let object = self.open(depth)?;
        self.members(b'}', "comma or object end", |this, token| {
            if token != Token::String {
                return Err(this.unexpected(token, "object key string"));
            }
            let key = this.value(token, depth)?;
            this.expect(Token::Punctuation(b':'), "colon")?;
            let token = this.next();
            object.raw_set(key, this.value(token, depth)?)
        })?;
        Ok(object)
    }

    fn array(&mut self, depth: usize) -> Result<Table> {
        let (array, mut len) = (self.open(depth)?, 0);
        array.set_metatable(self.array_mark.clone())?;
        self.members(b']', "comma or array end", |this, token| {
            len += 1;
            array.raw_seti(len, this.value(token, depth)?)
        })?;
        Ok(array)
    }

    fn open(&self, depth: usize) -> Result<Table> {
        if depth <= MAX_DEPTH.min(self.settings.decode_max_depth as usize) {
            return self.walk.lua.create_table();
        }
        let at = self.position;
        let reason = format!("Found too many nested data structures ({depth}) at character {at}");
        Err(raise(self.walk.lua, reason))
    }

    /// Gives `member` the first token of each member, up to the `closer`.
    fn members(
        &mut self,
        closer: u8,
        expected: &str,
        mut member: impl FnMut(&mut Self, Token) -> Result<()>,
    ) -> Result<()> {
        let mut token = self.next();
        if token == Token::Punctuation(closer) {
            return Ok(());
        }
        loop {
            member(self, token)?;
            match self.next() {
                Token::Punctuation(b',') => token = self.next(),
                Token::Punctuation(found) if found == closer => return Ok(()),
                found => return Err(self.unexpected(found, expected)),
            }
        }
    }

    fn expect(&mut self, wanted: Token, expected: &str) -> Result<()> {
        let found = self.next();
        if found == wanted { Ok(()) } else { Err(self.unexpected(found, expected)) }
    }

    fn unexpected(&self, found: Token, expected: &str) -> Error {
        let (found, at) = (found.name(), self.token_start + 1);
        raise(
            self.walk.lua,
            format_args!("Expected {expected} but found {found} at character {at}"),
        )
    }
}

/// The tokens.
impl Decoder<'_> {
    fn next(&mut self) -> Token {
        let is_blank = |byte: &&u8| b" \t\r\n".contains(byte);
        self.position += self.text[self.position..].iter().take_while(is_blank).count();
        self.token_start = self.position;
        let rest = &self.text[self.position..];
        let (token, len) = match rest {
            [] => (Token::End, 0),
            [byte @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => {
                (Token::Punctuation(*byte), 1)
            }
            [b'"', ..] => return self.string(),
            _ if rest.starts_with(b"true") => (Token::Boolean(true), 4),
            _ if rest.starts_with(b"false") => (Token::Boolean(false), 5),
            _ if rest.starts_with(b"null") => (Token::Null, 4),
            [first, ..] => {
                let (is_lax, allows_lax) =
                    (is_lax_number(rest), self.settings.decodes_invalid_numbers);
                if !(matches!(first, b'-' | b'0'..=b'9') || is_lax && allows_lax) {
                    return Token::Invalid("invalid token");
                }
                match leading_number(rest).filter(|_| allows_lax || !is_lax) {
                    Some((number, len)) => (Token::Number(number), len),
                    None => return Token::Invalid("invalid number"),
                }
            }
        };
        self.position += len;
        token
    }

    fn string(&mut self) -> Token {
        self.string.clear();
        self.position += 1;
        let reason = loop {
            let rest = &self.text[self.position..];
            let plain = memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
            self.string.extend_from_slice(&rest[..plain]);
            self.position += plain;
            match &rest[plain..] {
                [] => break "unexpected end of string",
                [b'"', ..] => {
                    self.position += 1;
                    return Token::String;
                }
                escape @ [_, b'u', ..] => {
                    let Some(character) = unicode_escape(escape) else {
                        break "invalid unicode escape code";
                    };
                    self.string.extend(character.encode_utf8(&mut [0; 4]).bytes());
                    self.position += UNIT_BYTES * character.len_utf16();
                }
                escape => {
                    let known = escape.get(1).and_then(|&it| memchr::memchr(it, b"\"\\/btnfr"));
                    let Some(index) = known else { break "invalid escape code" };
                    self.string.push(b"\"\\/\x08\t\n\x0c\r"[index]);
                    self.position += 2;
                }
            }
        };
        self.token_start = self.position;
        Token::Invalid(reason)
    }
}

/// The length of `\uXXXX`.
const UNIT_BYTES: usize = 6;

fn unicode_escape(text: &[u8]) -> Option<char> {
    let units = text.chunks_exact(UNIT_BYTES).map_while(|unit| {
        let mut digits = unit.strip_prefix(b"\\u")?.iter();
        digits.try_fold(0, |sum, &digit| Some(sum << 4 | char::from(digit).to_digit(16)? as u16))
    });
    char::decode_utf16(units).next()?.ok()
}

fn starts_with_word(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether this starts a number that C reads, but JSON does not have.
fn is_lax_number(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    text.starts_with(b"+")
        || matches!(unsigned, [b'0', b'x' | b'X' | b'0'..=b'9', ..])
        || ["inf", "nan"].iter().any(|word| starts_with_word(unsigned, word))
}

/// The longest number at the start of `text`, and its length.
fn leading_number(text: &[u8]) -> Option<(f64, usize)> {
    let skip = |at: usize, bytes: &[u8]| {
        at + usize::from(text.get(at).is_some_and(|byte| bytes.contains(byte)))
    };
    let digits = |at: usize, radix: u32| {
        at + text[at..].iter().take_while(|&&byte| char::from(byte).is_digit(radix)).count()
    };
    let exponent = |at: usize, markers: &[u8]| {
        if skip(at, markers) == at {
            return at;
        }
        let first = skip(at + 1, b"+-");
        Some(digits(first, 10)).filter(|&end| end > first).unwrap_or(at)
    };
    let parse =
        |start: usize, end: usize| str::from_utf8(&text[start..end]).ok()?.parse::<f64>().ok();

    let start = skip(0, b"+-");
    if let [b'0', b'x' | b'X', b'.', first, ..] | [b'0', b'x' | b'X', first, ..] = &text[start..]
        && first.is_ascii_hexdigit()
    {
        let fraction = skip(digits(start + 2, 16), b".");
        let marker = digits(fraction, 16);
        let end = exponent(marker, b"pP");
        let values = text[start + 2..marker].iter().filter_map(|&it| char::from(it).to_digit(16));
        let whole = values.fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit));
        let power = if end > marker { parse(marker + 1, end)? } else { 0.0 };
        let size = whole * (power - 4.0 * (marker - fraction) as f64).exp2().min(f64::MAX);
        return Some((if text[0] == b'-' { -size } else { size }, end));
    }
    let mut words = ["infinity", "inf", "nan"].into_iter();
    let end = match words.find(|word| starts_with_word(&text[start..], word)) {
        Some(word) => start + word.len(),
        None => exponent(digits(skip(digits(start, 10), b"."), 10), b"eE"),
    };
    Some((parse(0, end)?, end))
}
