//! The floats of `INCRBYFLOAT`: x87 80-bit numbers, as Redis has them on x86-64.
//!
//! They are computed in software, so every machine gives the same digits.

use std::fmt::Write;

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

pub(crate) type LongDouble = X87DoubleExtended;

/// The longest text that is read as a float.
pub(crate) const MAX_FLOAT_BYTES: usize = 5 * 1024 - 1;

const DECIMALS: usize = 17;
const DECIMAL_SCALE: u128 = 10u128.pow(DECIMALS as u32);

/// Reads what C's `strtold` reads, except for NaN, blanks, and numbers too large or small to hold.
pub(crate) fn parse(text: &[u8]) -> Option<LongDouble> {
    nearest(text).and_then(|(value, is_in_range)| is_in_range.then_some(value))
}

/// The same, where a number out of range becomes infinite or zero. Also gives whether it is in range.
pub(crate) fn nearest(text: &[u8]) -> Option<(LongDouble, bool)> {
    if text.len() > MAX_FLOAT_BYTES {
        return None;
    }
    let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    let (magnitude, is_in_range) = match unsigned(&text) {
        "inf" | "infinity" => (LongDouble::INFINITY, true),
        digits => {
            let parsed = LongDouble::from_str_r(&normalise(digits)?, Round::NearestTiesToEven);
            let parsed = parsed.ok()?;
            let vanished = parsed.value.is_zero() && parsed.status.contains(Status::INEXACT);
            (parsed.value, parsed.value.is_finite() && !vanished)
        }
    };
    Some((if text.starts_with('-') { -magnitude } else { magnitude }, is_in_range))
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

/// What C's `printf` writes for `%.17Lg`.
pub(crate) fn format_17_digits(value: LongDouble) -> String {
    if !value.is_finite_non_zero() {
        let double: Double = value.convert(&mut false).value;
        return f64::from_bits(double.to_bits() as u64).to_string().to_lowercase();
    }
    // The library rounds a tie up, so it is asked for enough digits to tell one. A width of zero
    // asks it for an exponent.
    let scientific = format!("{:1$.60}", value.abs(), 0);
    let (digits, exponent) = scientific.split_once('E').expect("it has an exponent");
    let digits = format!("{:0<61}", digits.replace('.', ""));
    let (kept, rest) = digits.split_at(17);
    let kept: u64 = kept.parse().expect("they are digits");
    let rest = rest.trim_end_matches('0');
    let rounded = (kept + u64::from(rest > "5" || (rest == "5" && kept % 2 == 1))).to_string();
    let exponent = exponent.parse::<i32>().expect("it is an integer") + rounded.len() as i32 - 17;
    place_17_digits(value.is_negative(), &rounded[..17], exponent)
}

/// Writes 17 digits as `%.17g` does. `exponent` is the power of ten of the first.
pub(crate) fn place_17_digits(is_negative: bool, digits: &str, exponent: i32) -> String {
    let sign = if is_negative { "-" } else { "" };
    let point = |digits: &str, whole: usize| {
        let text = format!("{sign}{}.{}", &digits[..whole], &digits[whole..]);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    match exponent {
        0..17 => point(digits, exponent as usize + 1),
        -4..0 => point(&("0".repeat(exponent.unsigned_abs() as usize) + digits), 1),
        _ => format!("{}e{exponent:+03}", point(digits, 1)),
    }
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
