//! The decimal digits of a float, by Loitsch's Grisu2.
//!
//! They always read back as the same float, but now and then are not the shortest or the nearest
//! that do. Redis replies with these very digits, so an exact algorithm cannot stand in.

use std::f64::consts::LOG10_2;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use rustc_apfloat::Float;

use crate::long_double;

const LEAST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;
const POWER_COUNT: i32 = 87;
/// How many bits of a scaled number may follow its point.
const FRACTION_BITS: RangeInclusive<i32> = 32..=60;

/// Powers of ten, each as a 64-bit significand and the power of two that multiplies it.
static POWERS: LazyLock<Vec<(u64, i32)>> = LazyLock::new(|| {
    let power = |index| {
        let text = format!("1e{}", LEAST_POWER + index * POWER_STEP);
        let power = long_double::parse(text.as_bytes()).expect("a long double holds it");
        (power.to_bits() as u64, power.ilogb() - 63)
    };
    (0..POWER_COUNT).map(power).collect()
});

/// Digits and the power of ten that multiplies them, for a finite `value` above zero.
pub(super) fn of(value: f64) -> (u64, i32) {
    const HIDDEN_BIT: u64 = 1 << 52;
    let (stored, biased) = (value.to_bits() % HIDDEN_BIT, (value.to_bits() / HIDDEN_BIT) as i32);
    let significand = if biased == 0 { stored } else { stored | HIDDEN_BIT };
    let shift = significand.leading_zeros();
    let (exact, exponent) = (significand << shift, biased.max(1) - 1075 - shift as i32);

    // Anything nearer than halfway to a neighbouring float reads back as this one.
    let above = 1 << (shift - 1);
    let below = if significand == HIDDEN_BIT { above / 2 } else { above };

    let (power, factor, fraction_bits) = scaling(exponent);
    let scale = |it: u64| ((u128::from(it) * u128::from(factor) + (1 << 63)) >> 64) as u64;
    let (low, high) = (scale(exact - below) + 1, scale(exact + above) - 1);
    let (digits, place) = fewest_digits(low, scale(exact), high, fraction_bits);
    (digits, place - power)
}

/// A power of ten that brings `2^exponent` into range, its significand, and the resulting point.
fn scaling(exponent: i32) -> (i32, u64, i32) {
    let estimate = (f64::from(-exponent - POWER_COUNT) * LOG10_2) as i32;
    let mut index = (estimate - LEAST_POWER) / POWER_STEP;
    loop {
        let (factor, factor_exponent) = POWERS[index as usize];
        let fraction_bits = -(exponent + factor_exponent + 64);
        if FRACTION_BITS.contains(&fraction_bits) {
            return (LEAST_POWER + index * POWER_STEP, factor, fraction_bits);
        }
        index += if fraction_bits > *FRACTION_BITS.end() { 1 } else { -1 };
    }
}

/// The shortest decimal between two fixed-point numbers, and the place of its last digit.
fn fewest_digits(low: u64, exact: u64, high: u64, fraction_bits: i32) -> (u64, i32) {
    let (mut width, mut excess) = (high - low, high - exact);
    let (one, mut digits) = (1 << fraction_bits, high >> fraction_bits);
    for place in (0..=digits.ilog10()).rev() {
        let unit = 10u64.pow(place) << fraction_bits;
        if high % unit <= width {
            return (high / unit - steps_down(high % unit, unit, width, excess), place as i32);
        }
    }
    let (mut rest, mut place) = (high % one, 0);
    loop {
        (rest, width, excess, place) = (rest * 10, width * 10, excess * 10, place - 1);
        (digits, rest) = (digits * 10 + (rest >> fraction_bits), rest & (one - 1));
        if rest < width {
            return (digits - steps_down(rest, one, width, excess), place);
        }
    }
}

/// How many units to take from a decimal to bring it nearest to the exact value. The decimal lies
/// `rest` below the top of the interval, and the exact value `excess` below it.
fn steps_down(mut rest: u64, unit: u64, width: u64, excess: u64) -> u64 {
    let mut steps = 0;
    while width - rest >= unit && excess.abs_diff(rest + unit) < excess.abs_diff(rest) {
        (rest, steps) = (rest + unit, steps + 1);
    }
    steps
}
