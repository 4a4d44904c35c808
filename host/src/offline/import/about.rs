//! An imported session as a whole, and its limits.

use labgate_model::{Failure, Object};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::Record;

pub const MAX_RECORDS: usize = 100_000;
const MAX_ABOUT_BYTES: usize = 64 << 10;

/// What is said of a session as a whole.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct About {
    /// The software that made the measurements.
    pub source: String,
    /// What was measured.
    pub subject: Option<String>,
    /// Your own reference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mystery_id: Option<String>,
    /// The conditions, such as temperature.
    pub environment: Option<Object>,
    /// Its `model` stands for the records that name none.
    pub instrument_config: Option<Object>,
    /// Whatever else a file holds beside its records.
    #[serde(flatten)]
    #[schemars(skip)]
    pub other: Object,
}

/// Refuses a session that is empty or past a limit, before any work is done on it.
pub fn admit(about: &About, records: &[Record]) -> Result<(), Failure> {
    Err(Failure::new(match records.len() {
        0 => "there are no records".into(),
        count if count > MAX_RECORDS => format!("{count} records are more than the limit of {MAX_RECORDS}"),
        _ if about.source.trim().is_empty() => "`source` must name the software that made the measurements".into(),
        _ => return check_about(about),
    }))
}

pub fn check_about(about: &impl Serialize) -> Result<(), Failure> {
    match serde_json::to_vec(about).unwrap_or_default().len() {
        ..=MAX_ABOUT_BYTES => Ok(()),
        _ => Err(Failure::new("the keys beside `records` are larger than the limit of 64 KiB")),
    }
}
