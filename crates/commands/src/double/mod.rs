//! 64-bit floats as text, read and written as Redis does.

mod digits;

use std::fmt::{self, Write};

use quorate_resp::Reply;
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, FloatConvert};

use crate::long_double;

/// Whole numbers up to this size are written in full.
const MAX_PLAIN_INTEGER: f64 = (1u64 << 62) as f64;

/// Reads what C's `strtod` reads, except for NaN, blanks, and numbers too large or small to hold.
#[inline]
pub(crate) fn parse(text: &[u8]) -> Option<f64> {
    let value = nearest(text)?;
    let is_hex = || text.iter().any(|byte| byte.eq_ignore_ascii_case(&b'x'));
    let has_nonzero_digit = || {
        let marker = if is_hex() { b'p' } else { b'e' };
        let mut digits = text.iter().map(u8::to_ascii_lowercase).take_while(|&it| it != marker);
        digits.any(|digit| matches!(digit, b'1'..=b'9' | b'a'..=b'f'))
    };
    let overflowed = value.is_infinite() && text.iter().any(u8::is_ascii_digit);
    let vanished = value == 0.0 && has_nonzero_digit();
    (!overflowed && !vanished || is_rounded_unchecked(text)).then_some(value)
}

/// Redis does not check the range of a decimal with few digits and a moderate power of ten.
#[cold]
fn is_rounded_unchecked(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).to_ascii_lowercase();
    let (significand, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let decimals = significand.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let digits =
        significand.bytes().filter(u8::is_ascii_digit).skip_while(|it| *it == b'0').count();
    let is_moderate =
        |exponent: i32| (-342..=308).contains(&(i64::from(exponent) - decimals as i64));
    !text.contains('x') && digits <= 19 && exponent.parse().is_ok_and(is_moderate)
}

/// Reads all that `strtod` reads but NaN: blanks may lead, a NUL ends the text, no text is zero,
/// and a number out of range becomes infinite or zero.
pub(crate) fn parse_loosely(text: &[u8]) -> Option<f64> {
    let text = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
    let blanks = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
    if text.is_empty() { Some(0.0) } else { nearest(&text[blanks..]) }
}

#[inline]
fn nearest(text: &[u8]) -> Option<f64> {
    match str::from_utf8(text).ok()?.parse::<f64>() {
        Ok(value) => (!value.is_nan()).then_some(value),
        // Only the long parser reads hexadecimal.
        Err(_) => {
            let value: Double = long_double::nearest(text)?.0.convert(&mut false).value;
            Some(f64::from_bits(value.to_bits() as u64))
        }
    }
}

/// A short text that needs no allocation.
#[derive(Default)]
pub(crate) struct Text {
    bytes: [u8; 32],
    len: usize,
}

impl Text {
    pub(crate) fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len]).expect("it was written as text")
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.bytes.get_mut(self.len..self.len + text.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(text.as_bytes());
        self.len += text.len();
        Ok(())
    }
}

pub(crate) fn reply(value: f64, reply: &mut Reply) {
    reply.double(format(value).as_str());
}

/// The text of a float in a reply, which reads back as the same float.
pub(crate) fn format(value: f64) -> Text {
    let mut text = Text::default();
    write(value, &mut text).expect("no float's text is that long");
    text
}

fn write(value: f64, out: &mut Text) -> fmt::Result {
    if value.is_nan() {
        return out.write_str("nan");
    }
    if value.is_sign_negative() {
        out.write_str("-")?;
    }
    let value = value.abs();
    let mut buffer = itoa::Buffer::new();
    if value.is_infinite() {
        return out.write_str("inf");
    } else if value <= MAX_PLAIN_INTEGER && value as i64 as f64 == value {
        return out.write_str(buffer.format(value as i64));
    }

    let (digits, scale) = digits::of(value);
    let digits = buffer.format(digits);
    let whole_digits = digits.len() as i32 + scale;
    let exponent = whole_digits - 1;
    if (0..8).contains(&scale) {
        write!(out, "{digits:0<width$}", width = whole_digits as usize)
    } else if scale >= 0 || (scale <= -7 && exponent.abs() >= 4) {
        let (first, rest) = digits.split_at(1);
        write!(out, "{first}{}{rest}e{exponent:+}", if rest.is_empty() { "" } else { "." })
    } else if whole_digits > 0 {
        let (whole, decimals) = digits.split_at(whole_digits as usize);
        [whole, ".", decimals].into_iter().try_for_each(|part| out.write_str(part))
    } else {
        write!(out, "0.{digits:0>width$}", width = scale.unsigned_abs() as usize)
    }
}

/// What C's `printf` writes for `%.17g`.
pub(crate) fn format_17_digits(value: f64) -> String {
    let scientific = format!("{value:.16e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase();
    };
    let exponent = exponent.parse().expect("an exponent is an integer");
    let digits = digits.replace(['-', '.'], "");
    long_double::place_17_digits(value.is_sign_negative(), &digits, exponent)
}
