//! What it takes to answer a message that cannot be read whole.

use std::fmt;
use std::io::Read;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

const MAX_TEXT_CHARS: usize = 1000;
const CLIENT: &str = "io.modelcontextprotocol/clientInfo";

/// Since revision 2026-07-28, a request is refused without its `_meta`.
const KEPT: [&[&str]; 6] = [
    &["id"],
    &["method"],
    &["params", "name"],
    &["params", "_meta", "io.modelcontextprotocol/protocolVersion"],
    &["params", "_meta", CLIENT, "name"],
    &["params", "_meta", CLIENT, "version"],
];

/// The message with only the parts in [`KEPT`], as far as it is JSON. All else is skipped without being stored.
pub fn outline(message: impl Read) -> Value {
    let mut kept = Value::Null;
    let _ = Part { path: &[], kept: &mut kept }.deserialize(&mut serde_json::Deserializer::from_reader(message));
    kept
}

struct Part<'a> {
    path: &'a [&'static str],
    kept: &'a mut Value,
}

impl Part<'_> {
    fn keep<E>(self, value: impl Into<Value>) -> Result<(), E> {
        if KEPT.contains(&self.path) {
            *self.kept = value.into();
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a part of a JSON-RPC message")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.keep(number)
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.keep(number)
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.keep(text.chars().take(MAX_TEXT_CHARS).collect::<String>())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        IgnoredAny.visit_seq(items).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let depth = self.path.len();
        while let Some(key) = members.next_key::<String>()? {
            match KEPT.iter().find(|path| path.starts_with(self.path) && path.get(depth) == Some(&&key[..])) {
                Some(path) => members.next_value_seed(Part { path: &path[..=depth], kept: &mut self.kept[&key] })?,
                None => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
