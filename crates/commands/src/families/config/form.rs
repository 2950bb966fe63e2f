//! What a setting's value may look like.

use quorate_resp::parse_integer;

use crate::Notifications;

/// A value that its setting's form has accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Value {
    /// As the registry holds it.
    pub(super) text: String,
    /// The number itself, or the position of a choice.
    pub(super) number: i128,
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    Integer(i64, i64),
    /// A size with an optional unit, of at most this much.
    Bytes(u64),
    YesOrNo,
    OneOf(&'static [&'static str]),
    /// The letters of [`Notifications`].
    EventLetters,
    /// Tells clients what a node always does. Only its own value can be set.
    Fixed(&'static str),
    /// Chosen when a node starts.
    Immutable,
}

impl Form {
    /// As `CONFIG GET` gives it.
    pub(super) fn show(self, value: Value) -> String {
        match self {
            Self::EventLetters => Notifications(value.number as u32).to_string(),
            _ => value.text,
        }
    }

    /// The error is the reason that the client is given.
    pub(super) fn parse(self, text: &[u8]) -> Result<Value, String> {
        let within = |number: i128, least: i128, most: i128| match (least..=most).contains(&number)
        {
            true => Ok(Value { text: number.to_string(), number }),
            false => Err(format!("argument must be between {least} and {most} inclusive")),
        };
        match self {
            Self::Integer(least, most) => {
                let number =
                    parse_integer(text).ok_or("argument couldn't be parsed into an integer")?;
                within(number.into(), least.into(), most.into())
            }
            Self::Bytes(most) => {
                let bytes = parse_size(text).ok_or("argument must be a memory value")?;
                within(bytes.into(), 0, most.into())
            }
            Self::YesOrNo => {
                choose(&["no", "yes"], text).ok_or("argument must be 'yes' or 'no'".into())
            }
            Self::OneOf(words) => choose(words, text).ok_or_else(|| {
                format!("argument(s) must be one of the following: {}", words.join(", "))
            }),
            Self::EventLetters => Notifications::parse(text)
                .map(|it| Value { text: it.letters().collect(), number: it.0.into() })
                .ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.".into()),
            Self::Fixed(value) => {
                choose(&[value], text).ok_or_else(|| format!("it is always '{value}' in Quorate"))
            }
            Self::Immutable => Err("can't set immutable config".into()),
        }
    }
}

fn choose(words: &[&str], text: &[u8]) -> Option<Value> {
    let position = words.iter().position(|word| text.eq_ignore_ascii_case(word.as_bytes()))?;
    Some(Value { text: words[position].to_owned(), number: position as i128 })
}

/// `k`, `m` and `g` are powers of 1000, and `kb`, `mb` and `gb` of 1024.
fn parse_size(text: &[u8]) -> Option<u64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|it| it.is_ascii_digit()).count());
    let unit_bytes: u64 = match &unit.to_ascii_lowercase()[..] {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"m" => 1_000_000,
        b"g" => 1_000_000_000,
        b"kb" => 1 << 10,
        b"mb" => 1 << 20,
        b"gb" => 1 << 30,
        _ => return None,
    };
    str::from_utf8(digits).ok()?.parse::<u64>().ok()?.checked_mul(unit_bytes)
}
