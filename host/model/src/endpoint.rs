//! Where an instrument is.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One spelling for all the addresses of an instrument. Stops, deadlines and history go by it, and not by the alias.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Endpoint(String);

impl Endpoint {
    pub fn new(spelling: String) -> Self {
        Self(spelling)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
