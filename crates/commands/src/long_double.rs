//! The floats of `INCRBYFLOAT`: x87 80-bit numbers, as Redis has them on x86-64.
//!
//! They are computed in software, so every machine gives the same digits.

use std::fmt::Write;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

pub(crate) type LongDouble = X87DoubleExtended;

/// The longest text that is read as a float.
pub(crate) const MAX_FLOAT_BYTES: usize = 5 * 1024 - 1;

const DECIMALS: usize = 17;
const DECIMAL_SCALE: u128 = 10u128.pow(DECIMALS as u32);

/// Reads what C's `strtold` reads, except for NaN, blanks, and numbers too large or small to hold.
pub(crate) fn parse(text: &[u8]) -> Option<LongDouble> {
    if text.len() > MAX_FLOAT_BYTES {
        return None;
    }
    let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    let magnitude = match unsigned(&text) {
        "inf" | "infinity" => LongDouble::INFINITY,
        digits => {
            let parsed = LongDouble::from_str_r(&normalise(digits)?, Round::NearestTiesToEven);
            let parsed = parsed.ok()?;
            let vanished = parsed.value.is_zero() && parsed.status.contains(Status::INEXACT);
            (parsed.value.is_finite() && !vanished).then_some(parsed.value)?
        }
    };
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// Rounds a number of seconds up to whole milliseconds, unless those pass `i64::MAX`.
pub(crate) fn to_millis(seconds: LongDouble) -> Option<i64> {
    let millis = (seconds * LongDouble::from_i128(1000).value).value;
    let whole = millis.to_i128_r(128, Round::TowardPositive, &mut false).value;
    whole.max(i64::MIN.into()).try_into().ok()
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

/// Checks C's grammar, which is not quite the library's, and adds the exponent that C may omit.
fn normalise(text: &str) -> Option<String> {
    let (prefix, body, radix, marker) = match text.strip_prefix("0x") {
        Some(body) => ("0x", body, 16, 'p'),
        None => ("", text, 10, 'e'),
    };
    let (significand, exponent) = body.split_once(marker).unwrap_or((body, "0"));
    let is_digits = |text: &str, radix| !text.is_empty() && text.chars().all(|c| c.is_digit(radix));
    if !is_digits(&significand.replacen('.', "", 1), radix) || !is_digits(unsigned(exponent), 10) {
        return None;
    }
    Some(format!("{prefix}{significand}{marker}{exponent}"))
}

/// Writes a finite number rounded to 17 decimals, with no exponent and no trailing zeros.
pub(crate) fn format(value: LongDouble) -> String {
    const EXPONENT_BIAS: i32 = 16383 + 63;
    let bits = value.abs().to_bits();
    let significand = bits as u64;
    let exponent = (bits >> 64) as i32 - EXPONENT_BIAS;

    let digits = match exponent {
        0.. => whole_number(significand, exponent.unsigned_abs()),
        _ => fraction(significand, exponent.unsigned_abs()),
    };
    if value.is_negative() && digits != "0" { format!("-{digits}") } else { digits }
}

/// The digits of `significand / 2^shift`.
fn fraction(significand: u64, shift: u32) -> String {
    let exact = u128::from(significand) * DECIMAL_SCALE;
    // `exact` is below 2^121, so any longer shift rounds to zero just as this one does.
    let shift = shift.min(127);
    let is_odd = exact >> shift & 1;
    let rounded_to_even = (exact + (1 << (shift - 1)) - 1 + is_odd) >> shift;

    let (whole, decimals) = (rounded_to_even / DECIMAL_SCALE, rounded_to_even % DECIMAL_SCALE);
    format!("{whole}.{decimals:0DECIMALS$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The digits of `significand * 2^shift`.
fn whole_number(significand: u64, mut shift: u32) -> String {
    // Limbs of `DECIMALS` digits each, least significant first.
    let significand = u128::from(significand);
    let mut limbs = vec![significand % DECIMAL_SCALE, significand / DECIMAL_SCALE];
    while shift > 0 {
        let step = shift.min(56);
        let mut carry = 0;
        for limb in &mut limbs {
            let product = (*limb << step) + carry;
            (*limb, carry) = (product % DECIMAL_SCALE, product / DECIMAL_SCALE);
        }
        limbs.extend((carry > 0).then_some(carry));
        shift -= step;
    }
    let mut digits = String::new();
    for limb in limbs.iter().rev() {
        write!(digits, "{limb:0DECIMALS$}").expect("writing to memory cannot fail");
    }
    digits.trim_start_matches('0').to_owned()
}
