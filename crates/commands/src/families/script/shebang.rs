//! The first line of a script or a library, such as `#!lua flags=no-writes` or `#!lua name=carts`.

use quorate_lua::{Flags, is_valid_name};
use quorate_resp::{Limits, RequestBuffer};

use crate::error::{ScriptError, quote};

const MARK: &[u8] = b"#!";

/// A script's flags, if it has a shebang, and the code after that.
pub(super) fn of_script(text: &[u8]) -> Result<(Option<Flags>, &[u8]), ScriptError> {
    if !text.starts_with(MARK) {
        return Ok((None, text));
    }
    let (line, code) = split(text).ok_or(ScriptError::UnendedShebang)?;
    let words = words(line).ok_or(ScriptError::MalformedShebang)?;
    if words[0] != b"#!lua" {
        return Err(ScriptError::UnexpectedInShebang("engine", quote(&words[0])));
    }
    let mut flags = Flags::default();
    for option in &words[1..] {
        let unknown = || ScriptError::UnknownShebangOption(quote(option));
        let list = option.strip_prefix(b"flags=").ok_or_else(unknown)?;
        for word in list.split(|&byte| byte == b',').filter(|_| !list.is_empty()) {
            let unexpected = || ScriptError::UnexpectedInShebang("flag", quote(word));
            flags = flags.with(word).ok_or_else(unexpected)?;
        }
    }
    Ok((Some(flags), code))
}

pub(super) fn library_name(text: &[u8]) -> Result<String, ScriptError> {
    if !text.starts_with(MARK) {
        return Err(ScriptError::NoMetadata);
    }
    let words = split(text).and_then(|(line, _)| words(line));
    let words = words.ok_or(ScriptError::MalformedMetadata)?;
    let mut name = None;
    for option in &words[1..] {
        match option.split_at_checked(b"name=".len()) {
            Some((key, value)) if key.eq_ignore_ascii_case(b"name=") => {
                if name.replace(value).is_some() {
                    return Err(ScriptError::NamedTwice);
                }
            }
            _ => return Err(ScriptError::UnknownMetadata(quote(option))),
        }
    }
    let (name, engine) = (name.ok_or(ScriptError::Unnamed)?, &words[0][MARK.len()..]);
    if !is_valid_name(name) {
        Err(ScriptError::InvalidName)
    } else if !engine.eq_ignore_ascii_case(b"lua") {
        Err(ScriptError::UnknownEngine(quote(engine)))
    } else {
        Ok(String::from_utf8_lossy(name).into())
    }
}

/// The first line, and the rest. That starts with the line feed, so that lines keep their numbers.
pub(super) fn split(text: &[u8]) -> Option<(&[u8], &[u8])> {
    Some(text.split_at(memchr::memchr(b'\n', text)?))
}

/// The words of a line that starts with [`MARK`]. They are quoted as in an inline command.
fn words(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut buffer = RequestBuffer::default();
    *buffer.bytes_mut() = [line, b"\n"].concat();
    buffer.parse(&Limits::DEFAULT, 1).ok()?;
    (!buffer.is_empty()).then(|| buffer.get(0).iter().map(<[u8]>::to_vec).collect())
}
