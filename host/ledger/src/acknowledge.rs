//! Carrying on after damage: a record that pins each bad line, and repairs nothing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::append::Head;
use super::chain::BadLine;
use super::record::{Body, sha256_hex};
use super::verify::{MAX_BAD_LINES, walk};
use super::{Damage, Error, Ledger, MAX_RECORD_BYTES, Phase, Receipt, Record, files};

/// An `acknowledged` record, with the damage that it covers.
#[derive(Debug, Serialize)]
pub struct Acknowledged {
    pub seq: u64,
    pub timestamp_utc: String,
    pub os_user: String,
    pub reason: String,
    pub damage: Vec<BadLine>,
}

impl Acknowledged {
    pub(super) fn new(record: &Record, damage: Vec<BadLine>) -> Self {
        let text = |key| record.text(key).unwrap_or_default().to_owned();
        let reason = record.get("params").and_then(|params| params["reason"].as_str()).unwrap_or_default().to_owned();
        let seq = record.seq().unwrap_or_default();
        Self { seq, timestamp_utc: text("timestamp_utc"), os_user: text("os_user"), reason, damage }
    }
}

/// What an acknowledgement says of a bad line. With the record before it pinned too, nothing next to the damage can
/// change unseen.
#[derive(Deserialize)]
pub(super) struct Spot {
    file: String,
    line: u64,
    pub sha256: String,
    after_sha256: String,
}

impl Spot {
    pub fn listed_in(record: &Record) -> Vec<Self> {
        let listed = record.get("damage").filter(|_| record.phase() == Some(Phase::Acknowledged));
        listed.and_then(|listed| Vec::deserialize(listed).ok()).unwrap_or_default()
    }

    /// A line that is too long is known by its start.
    pub fn hash(line: &[u8]) -> String {
        sha256_hex(&line[..line.len().min(MAX_RECORD_BYTES + 1)])
    }

    pub fn is(&self, bad: &BadLine) -> bool {
        (self.line, &self.file, &self.sha256, &self.after_sha256)
            == (bad.line, &bad.file, &bad.sha256, &bad.after_sha256)
    }
}

impl Ledger {
    /// Appends `keys` and all the damage that is not yet acknowledged, after the last intact record. `None` if there is
    /// no such damage.
    pub fn acknowledge(&self, mut keys: Map<String, Value>) -> Result<Option<(Receipt, Vec<BadLine>)>, Error> {
        let mut locked = self.lock()?;
        let mut chain = walk(files::open_all(files::list(&self.dir)?), |_, _| {})?;
        if chain.bad.len() > MAX_BAD_LINES {
            return Err(Error::TooDamaged(MAX_BAD_LINES));
        }
        chain.bad.retain(|bad| bad.kind != Damage::Torn);
        if chain.bad.is_empty() {
            return Ok(None);
        }
        keys.insert("damage".into(), json!(chain.bad));
        let head = Head::after(chain.head)?;
        let receipt = locked.append_after(Some(head), Timestamp::now(), Phase::Acknowledged, Body::new(&keys)?)?;
        Ok(Some((receipt, chain.bad)))
    }
}
