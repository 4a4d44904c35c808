//! Sealing what a caller has to say into a line of the chain.

use labgate_model::event::{KEY, Phase};
use serde::Serialize;
use serde_json::{Map, Value};

use super::canonical::is_canonical;
use super::hash::sha256_hex;
use super::link::Link;
use super::record::{FORMAT, Place};
use super::{Error, MAX_RECORD_BYTES};

/// The caller's part of a record.
pub(super) struct Body(Map<String, Value>);

impl Body {
    pub fn new(body: &impl Serialize) -> Result<Self, Error> {
        let mut value = serde_json::to_value(body).map_err(|error| Error::BadBody(error.to_string()))?;
        tidy_numbers(&mut value);
        match value {
            Value::Object(keys) => Ok(Self(keys)),
            _ => Err(Error::BadBody("its body is not a JSON object".to_owned())),
        }
    }

    /// The finished record's hash and its line, without the line ending.
    pub fn seal(mut self, phase: Phase, place: Place, now: jiff::Timestamp) -> Result<(String, Vec<u8>), Error> {
        self.add("format", FORMAT)?;
        self.add("ledger_id", place.ledger_id)?;
        self.add(KEY.seq, place.seq)?;
        self.add("prev_sha256", place.prev_sha256)?;
        self.add(KEY.phase, serde_json::json!(phase))?;
        self.add(KEY.time, format!("{now:.6}"))?;
        let sha256 = sha256_hex(&self.canonical()?);
        self.add(KEY.sha256, sha256.clone())?;
        let line = self.canonical()?;
        if line.len() > MAX_RECORD_BYTES {
            return Err(Error::TooLarge(line.len()));
        }
        // A line that cannot be read back would block every later append.
        match Link::read(&line) {
            Ok(_) => Ok((sha256, line)),
            Err(_) => Err(Error::BadBody("it could not be read back; nest its values less deeply".to_owned())),
        }
    }

    /// Plain JSON is far quicker to write, and is nearly always canonical too.
    fn canonical(&self) -> Result<Vec<u8>, Error> {
        match serde_json::to_vec(&self.0) {
            Ok(plain) if is_canonical(&plain) => Ok(plain),
            _ => serde_json_canonicalizer::to_vec(&self.0).map_err(|error| Error::BadBody(error.to_string())),
        }
    }

    fn add(&mut self, key: &str, value: impl Into<Value>) -> Result<(), Error> {
        match self.0.insert(key.to_owned(), value.into()) {
            None => Ok(()),
            Some(_) => Err(Error::BadBody(format!("its body holds `{key}`, which the ledger sets itself"))),
        }
    }
}

/// RFC 8785 rounds an integer past 2^53 - 1. It also writes a float below 1e21 as an integer, which other
/// implementations then refuse. Such numbers become text, and other whole ones lose their `.0`.
fn tidy_numbers(value: &mut Value) {
    match value {
        Value::Number(number) => {
            let float = number.as_f64().unwrap_or_default();
            if (9_007_199_254_740_992.0..1e21).contains(&float.abs()) {
                *value = Value::String(if number.is_f64() { float.to_string() } else { number.to_string() });
            } else if float.fract() == 0.0 && float.abs() < 1e21 {
                *value = Value::from(float as i64);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(tidy_numbers),
        Value::Object(keys) => keys.values_mut().for_each(tidy_numbers),
        _ => {}
    }
}
