//! Whether JSON is in the form of RFC 8785: serde_json reads it, and each value is written again as it comes.
//!
//! The canonicaliser gives the same answer, but builds and sorts every object, which is too slow for a whole ledger.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

pub fn is_canonical(json: &[u8]) -> bool {
    Reprint::of(json).is_some_and(|reprint| reprint.is_sorted && reprint.text == json)
}

/// Those of all its objects, repeated ones included.
pub fn count_keys(json: &[u8]) -> Option<usize> {
    Some(Reprint::of(json)?.keys)
}

/// JSON in its canonical spelling, with the keys left in their order.
struct Reprint {
    text: Vec<u8>,
    keys: usize,
    /// Whether each key sorts after the one before it.
    is_sorted: bool,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl Reprint {
    fn of(json: &[u8]) -> Option<Self> {
        let mut reprint = Self { text: Vec::with_capacity(json.len() + 1), keys: 0, is_sorted: true };
        let mut reader = serde_json::Deserializer::from_str(str::from_utf8(json).ok()?);
        (&mut reprint).deserialize(&mut reader).and_then(|()| reader.end()).ok()?;
        Some(reprint)
    }

    fn write<E: de::Error>(&mut self, value: impl serde::Serialize) -> Result<(), E> {
        serde_json::to_writer(&mut self.text, &value).map_err(E::custom)
    }

    /// The bracket takes the place of the comma behind the last item.
    fn close(&mut self, bracket: u8) {
        self.text.pop_if(|last| *last == b',');
        self.text.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reprint {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<(), D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reprint {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.write(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        if value < 1 << 53 { self.write(value) } else { self.visit_f64(value as f64) }
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        serde_json_canonicalizer::to_writer(&value, &mut self.text).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.write(text)
    }

    /// serde_json lends only text that stood there with no escape, and so needs none.
    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<(), E> {
        self.text.push(b'"');
        self.text.extend_from_slice(text.as_bytes());
        self.text.push(b'"');
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.text.push(b'[');
        while items.next_element_seed(&mut *self)?.is_some() {
            self.text.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.text.push(b'{');
        let mut previous: Option<Cow<str>> = None;
        while let Some(Key(key)) = members.next_key()? {
            self.keys += 1;
            self.is_sorted &= previous.is_none_or(|previous| previous.encode_utf16().lt(key.encode_utf16()));
            match &key {
                Cow::Borrowed(key) => (&mut *self).visit_borrowed_str::<A::Error>(key)?,
                Cow::Owned(key) => self.write::<A::Error>(key)?,
            }
            self.text.push(b':');
            members.next_value_seed(&mut *self)?;
            self.text.push(b',');
            previous = Some(key);
        }
        self.close(b'}');
        Ok(())
    }
}
