//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a-z]` and backslash escapes.
//!
//! Only the latest `*` is ever tried again, so a match takes at most pattern × text steps.

/// Whether `pattern` matches the whole of `text`.
pub(crate) fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // In Redis, no longer run of stars matches the empty key.
    if text.is_empty() {
        return matches!(pattern, b"" | b"*");
    }
    let mut retry = None;
    while let [byte, later_text @ ..] = text {
        if let [b'*', after_star @ ..] = pattern {
            if after_star.is_empty() {
                return true;
            }
            pattern = after_star;
            retry = Some((pattern, text));
        } else if let Some(later_pattern) = match_byte(pattern, *byte) {
            (pattern, text) = (later_pattern, later_text);
        } else if let Some((after_star, [_, later_text @ ..])) = retry {
            (pattern, text) = (after_star, later_text);
            retry = Some((pattern, text));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// What follows the pattern's first element, if that element matches `byte`.
fn match_byte(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (contains, rest) = class_contains(class, byte);
            (!contains, rest)
        }
        [b'[', class @ ..] => class_contains(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

/// Also returns what follows the class. One that is never closed runs to the end of the pattern.
fn class_contains(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut contains = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (contains, class),
            [b']', rest @ ..] => return (contains, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        contains |= (*from..=*to).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        let stars = "a*".repeat(200);
        let text = "a".repeat(5000);
        assert!(matches(format!("{stars}a").as_bytes(), text.as_bytes()));
        assert!(!matches(format!("{stars}b").as_bytes(), text.as_bytes()));
    }
}
