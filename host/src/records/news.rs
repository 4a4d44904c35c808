//! What people should hear of at once, whether or not the ledger can take it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Trip,
    Unconfirmed,
    Approval,
    JobEnded,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct News {
    pub event: Topic,
    pub instrument: Option<String>,
    /// A whole sentence.
    pub text: String,
    pub time: jiff::Timestamp,
}

impl News {
    pub fn new(event: Topic, instrument: Option<&str>, text: String) -> Self {
        Self { event, instrument: instrument.map(Into::into), text, time: jiff::Timestamp::now() }
    }

    pub fn of_trip(alias: &str, cause: &str) -> Self {
        let text =
            format!("{alias} has tripped: {cause}. Changes to it are refused until the operator runs `labgate reset`.");
        Self::new(Topic::Trip, Some(alias), text)
    }
}
