//! What each call does to a string key.

use std::sync::Arc;

use crate::{Call, Reply};

pub(crate) type Value = Option<Arc<str>>;

/// The next value and the reply, or `None` where Redis answers with an error and changes nothing.
pub(crate) fn run(call: &Call, value: &Value) -> Option<(Value, Reply)> {
    let text = value.as_deref();
    let stored = |text: &str| Some(Arc::from(text));
    Some(match call {
        Call::Get => (value.clone(), text.map_or(Reply::Nil, |text| Reply::Value(text.into()))),
        Call::Set(next) => (stored(next), Reply::Ok),
        Call::Delete => (None, Reply::Integer(text.is_some().into())),
        Call::Increment(amount) => {
            let sum = text.map_or(Some(0), integer)?.checked_add(*amount)?;
            (stored(&sum.to_string()), Reply::Integer(sum))
        }
        Call::Append(suffix) => {
            let next = [text.unwrap_or_default(), suffix].concat();
            (stored(&next), Reply::Integer(next.len() as i64))
        }
        Call::CompareAndSet { expected, value } if text == Some(expected) => {
            (stored(value), Reply::Ok)
        }
        Call::CompareAndSet { .. } => (value.clone(), Reply::Nil),
        Call::Push(_) | Call::Pop => return None,
    })
}

/// Redis takes only an integer's shortest spelling.
pub(crate) fn integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

pub(crate) fn may_be_part_of_integer(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}
