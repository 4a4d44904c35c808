//! Where a plugin came from, and which bytes it is.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, PartialEq)]
pub struct Origin {
    /// None for a bundled plugin.
    pub file: Option<PathBuf>,
    pub sha256: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => file.display().fmt(f),
            None => f.write_str("bundled"),
        }
    }
}
