//! Reading an event from a record that another program, or another version, may have written.

use serde::Deserialize;
use serde_json::Value;

use super::keys::{Event, KEY};
use crate::Object;

/// The keys whose numbers are read as numbers.
const NUMERIC: [&str; 5] = [KEY.steps, KEY.observations, KEY.history, KEY.channels, KEY.read_back];

impl Event {
    /// None if the line is no JSON object.
    pub fn parse(line: &[u8]) -> Option<Self> {
        // serde would fill a struct from a list too.
        let is_plain = line.starts_with(b"{") && !line.windows(17).any(starts_large_number);
        let event = is_plain.then(|| serde_json::from_slice(line).ok()).flatten();
        event.or_else(|| Some(Self::read(serde_json::from_slice(line).ok()?)))
    }

    /// [`Self::read`], with no copy of the keys unless they need mending.
    pub fn of(keys: &Object) -> Self {
        let is_plain = !NUMERIC.iter().filter_map(|key| keys.get(*key)).any(may_hold_large_number);
        is_plain.then(|| Self::deserialize(keys).ok()).flatten().unwrap_or_else(|| Self::read(keys.clone()))
    }

    /// A key that holds another type than labgate writes there reads as absent.
    pub fn read(mut keys: Object) -> Self {
        for key in NUMERIC {
            keys.get_mut(key).into_iter().for_each(unquote_large_numbers);
        }
        Self::deserialize(&keys).unwrap_or_else(|_| {
            keys.retain(|key, value| Self::deserialize(Object::from_iter([(key.clone(), value.clone())])).is_ok());
            Self::deserialize(keys).unwrap_or_default()
        })
    }
}

fn may_hold_large_number(value: &Value) -> bool {
    match value {
        Value::String(text) => text.len() >= 16 && text.bytes().skip(1).all(|byte| byte.is_ascii_digit()),
        Value::Array(items) => items.iter().any(may_hold_large_number),
        Value::Object(keys) => keys.values().any(may_hold_large_number),
        _ => false,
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
