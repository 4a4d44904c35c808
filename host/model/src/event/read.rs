//! Reading an event from a record that another program, or another version, may have written.

use serde::Deserialize;
use serde_json::Value;

use super::keys::Event;
use crate::Object;

impl Event {
    /// None if the line is no JSON object.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let is_plain = !line.windows(17).any(starts_large_number);
        let event = is_plain.then(|| serde_json::from_slice(line).ok()).flatten();
        event.or_else(|| Some(Self::read(serde_json::from_slice(line).ok()?)))
    }

    /// A key that holds another type than labgate writes there reads as absent.
    pub fn read(mut keys: Object) -> Self {
        for key in ["steps", "observations", "history", "channels", "read_back"] {
            keys.get_mut(key).into_iter().for_each(unquote_large_numbers);
        }
        Self::deserialize(&keys).unwrap_or_else(|_| {
            keys.retain(|key, value| Self::deserialize(Object::from_iter([(key.clone(), value.clone())])).is_ok());
            Self::deserialize(keys).unwrap_or_default()
        })
    }
}

fn starts_large_number(window: &[u8]) -> bool {
    matches!(window[0], b'"' | b'-') && window[1..].iter().all(u8::is_ascii_digit)
}

/// The ledger holds a number from 2^53 up to 10^21 as its digits.
fn unquote_large_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(unquote_large_numbers),
        Value::Object(keys) => {
            // A program's name may be all digits too.
            let is_program = keys.get("quantity").is_some_and(|quantity| quantity == "program");
            for (key, value) in keys.iter_mut().filter(|_| !is_program) {
                let is_numeric = matches!(&key[..], "value" | "min" | "max" | "signed" | "unsigned" | "real");
                let digits =
                    value.as_str().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'));
                let number = digits.filter(|_| is_numeric).and_then(|digits| digits.parse::<serde_json::Number>().ok());
                match number.filter(|it| it.as_f64().is_some_and(|it| (2f64.powi(53)..1e21).contains(&it.abs()))) {
                    Some(number) => *value = number.into(),
                    None => unquote_large_numbers(value),
                }
            }
        }
        _ => {}
    }
}
