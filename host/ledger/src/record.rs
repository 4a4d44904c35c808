//! One record: sealing a body into a line, and checking a line by itself.

use labgate_model::event::{Event, Phase};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::scan::{self, Scanned};
use super::{Damage, Error, MAX_RECORD_BYTES, unchained};

const FORMAT: u64 = 1;
const HASH_KEY: &str = "sha256_hex";
pub(super) const NO_PREVIOUS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// rei-lads-mcp writes none of these, so a record with any of them must be part of the chain.
const LABGATE_KEYS: [&str; 6] = ["format", "ledger_id", "seq", "prev_sha256", "accepted_sha256", "simulated"];

/// A record's place in the chain.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place<'a> {
    pub ledger_id: &'a str,
    pub seq: u64,
    pub prev_sha256: &'a str,
}

/// A record that matches its own hash. Only [`super::Ledger::verify`] checks it against its neighbours.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Record(Map<String, Value>);

impl Record {
    pub fn event(&self) -> Event {
        Event::read(self.0.clone())
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    /// The value of `key`, if it is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn sha256(&self) -> &str {
        self.text(HASH_KEY).unwrap_or_default()
    }

    /// `None` for a phase that this version does not write; `text("phase")` has its name.
    pub fn phase(&self) -> Option<Phase> {
        Phase::deserialize(self.get("phase")?).ok()
    }

    pub fn seq(&self) -> Option<u64> {
        self.get("seq")?.as_u64()
    }

    /// False for a record that rei-lads-mcp wrote.
    pub fn is_chained(&self) -> bool {
        LABGATE_KEYS.iter().any(|key| self.0.contains_key(*key))
    }

    pub(super) fn place(&self) -> Option<Place<'_>> {
        let seq = self.seq().filter(|seq| (1..1 << 53).contains(seq))?;
        Some(Place { ledger_id: self.text("ledger_id")?, seq, prev_sha256: self.text("prev_sha256")? })
    }

    /// Reads a line and checks its hash.
    pub(super) fn parse(line: &[u8]) -> Result<Self, Damage> {
        Self::decode(line)?.check(line)
    }

    /// [`Self::parse`], and the slower check that the line has one reading only.
    pub(super) fn parse_strictly(line: &[u8]) -> Result<Self, Damage> {
        let record = Self::decode(line)?;
        let chained = record.is_chained();
        if !(chained && canonical(&record.0).is_ok_and(|bytes| bytes == line)) {
            if count_keys(line) != count_keys(&serde_json::to_vec(&record).unwrap_or_default()) {
                return Err(Damage::DuplicateKey);
            } else if chained {
                return Err(Damage::NotCanonical);
            }
        }
        record.check(line)
    }

    fn decode(line: &[u8]) -> Result<Self, Damage> {
        if line.len() > MAX_RECORD_BYTES {
            Err(Damage::TooLong)
        } else if line.starts_with("\u{feff}".as_bytes()) {
            Err(Damage::ByteOrderMark)
        } else {
            serde_json::from_slice(line).map(Self).map_err(|_| Damage::NotJson)
        }
    }

    fn check(self, line: &[u8]) -> Result<Self, Damage> {
        let intact = if self.is_chained() {
            let format = self.place().and(self.get("format")).ok_or(Damage::ChainKeys)?;
            if *format != FORMAT {
                return Err(Damage::UnknownFormat);
            }
            matches_hash(line, self.sha256())
        } else {
            let mut content = self.0.clone();
            content.remove(HASH_KEY);
            unchained::matches_hash(content, self.sha256())
        };
        if intact { Ok(self) } else { Err(Damage::Edited) }
    }
}

/// A canonical line with its hash cut out is the canonical record without that key. Cutting a nested look-alike
/// instead cannot pass, because what is left would have to contain its own hash.
pub(super) fn matches_hash(line: &[u8], sha256: &str) -> bool {
    let member = format!(",\"{HASH_KEY}\":\"{sha256}\"");
    memchr::memmem::rfind(line, member.as_bytes()).is_some_and(|at| {
        let hasher = Sha256::new().chain_update(&line[..at]).chain_update(&line[at + member.len()..]);
        hex::encode(hasher.finalize()) == sha256
    })
}

/// In valid JSON, each colon outside a string follows one key.
fn count_keys(json: &[u8]) -> usize {
    let (mut keys, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b':' if !in_string => keys += 1,
            _ => {}
        }
    }
    keys
}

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
        self.add("seq", place.seq)?;
        self.add("prev_sha256", place.prev_sha256)?;
        self.add("phase", serde_json::json!(phase))?;
        self.add("timestamp_utc", format!("{now:.6}"))?;
        self.add(HASH_KEY, NO_PREVIOUS)?;
        // Plain JSON is far quicker to write, and is nearly always canonical too. The scan tells.
        let mut line = serde_json::to_vec(&self.0).unwrap_or_default();
        let mut scanned = Scanned::of(&line);
        if scanned.is_none() {
            line = canonical(&self.0)?;
            scanned = Scanned::of(&line);
        }
        if line.len() > MAX_RECORD_BYTES {
            return Err(Error::TooLarge(line.len()));
        }
        // The hash takes the place of the zeros, which moves nothing else.
        if let Some(Scanned { hash_at, .. }) = scanned {
            let sha256 = scan::hash_around(&line, &hash_at);
            line[hash_at].copy_from_slice(&sha256);
            return Ok((sha256.map(char::from).iter().collect(), line));
        }
        self.0.remove(HASH_KEY);
        self.add(HASH_KEY, sha256_hex(&canonical(&self.0)?))?;
        let line = canonical(&self.0)?;
        // A line that cannot be read back would block every later append.
        match Record::parse_strictly(&line) {
            Ok(record) => Ok((record.sha256().to_owned(), line)),
            Err(_) => Err(Error::BadBody("it could not be read back; nest its values less deeply".to_owned())),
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

fn canonical(keys: &Map<String, Value>) -> Result<Vec<u8>, Error> {
    serde_json_canonicalizer::to_vec(keys).map_err(|error| Error::BadBody(error.to_string()))
}

pub(super) fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
