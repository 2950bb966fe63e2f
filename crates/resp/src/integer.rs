//! Integers as Redis writes and reads them.

/// Parses an integer in its one canonical form: no plus sign, leading zero, `-0` or space.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'-', digits @ ..] => 0i64.checked_sub_unsigned(magnitude(digits)?),
        digits => i64::try_from(magnitude(digits)?).ok(),
    }
}

#[inline]
fn magnitude(digits: &[u8]) -> Option<u64> {
    // Nineteen digits hold any `i64` and cannot overflow a `u64`.
    if matches!(digits, [] | [b'0', ..]) || digits.len() > 19 {
        return None;
    }
    digits.iter().try_fold(0, |value: u64, digit| {
        digit.is_ascii_digit().then(|| value * 10 + u64::from(digit - b'0'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_canonical_form_parses() {
        for value in [0, 1, -1, 10, i64::MAX, i64::MIN] {
            assert_eq!(parse_integer(value.to_string().as_bytes()), Some(value));
        }
        let beyond = ["9223372036854775808", "-9223372036854775809", "99999999999999999999"];
        for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0"].into_iter().chain(beyond) {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
        }
    }
}
