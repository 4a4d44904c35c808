//! The hash of a record that rei-lads-mcp wrote: Python's `json.dumps`, sorted and compact.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use serde_json::{Map, Value};

use super::hash::sha256_hex;

pub fn matches_hash(content: Map<String, Value>, sha256: &str) -> bool {
    let mut content = Value::Object(content);
    content.sort_all_objects();
    [false, true].into_iter().any(|ensure_ascii| {
        let mut bytes = Vec::new();
        let written = content.serialize(&mut Serializer::with_formatter(&mut bytes, Python { ensure_ascii }));
        written.is_ok() && sha256_hex(&bytes) == sha256
    })
}

struct Python {
    ensure_ascii: bool,
}

impl Formatter for Python {
    /// `Debug` changes to an exponent where Python does, but gives it no plus sign and no second digit.
    fn write_f64<W: ?Sized + Write>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        let text = format!("{value:?}");
        match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
            Some((digits, Ok(exponent))) => write!(out, "{digits}e{exponent:+03}"),
            _ => out.write_all(text.as_bytes()),
        }
    }

    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if !self.ensure_ascii {
            return out.write_all(fragment.as_bytes());
        }
        fragment.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}
