//! What the chain needs to know of an intact record.

use labgate_model::event::Phase;
use serde::Deserialize;

use super::canonical::is_canonical;
use super::hash::matches_hash;
use super::record::{FORMAT, SEQS};
use super::{Damage, MAX_RECORD_BYTES, Record};

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Link {
    format: u64,
    pub ledger_id: String,
    pub seq: u64,
    pub prev_sha256: String,
    pub sha256_hex: String,
    pub phase: Option<Phase>,
}

impl Link {
    /// Checks a line as [`Record::parse_strictly`] does. An unchained record is `None`.
    pub fn read(line: &[u8]) -> Result<Option<Self>, Damage> {
        Self::quickly(line).map_or_else(|| Self::slowly(line), |link| Ok(Some(link)))
    }

    /// Builds no tree of the record, and names no damage.
    pub fn quickly(line: &[u8]) -> Option<Self> {
        if line.len() > MAX_RECORD_BYTES || !line.starts_with(b"{") || !is_canonical(line) {
            return None;
        }
        let link: Self = serde_json::from_slice(line).ok()?;
        (link.format == FORMAT && SEQS.contains(&link.seq) && matches_hash(line, &link.sha256_hex)).then_some(link)
    }

    pub fn slowly(line: &[u8]) -> Result<Option<Self>, Damage> {
        let record = Record::parse_strictly(line)?;
        Ok(record.place().map(|place| Self {
            format: FORMAT,
            ledger_id: place.ledger_id.to_owned(),
            seq: place.seq,
            prev_sha256: place.prev_sha256.to_owned(),
            sha256_hex: record.sha256().to_owned(),
            phase: record.phase(),
        }))
    }
}
