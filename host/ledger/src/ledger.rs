//! The folder that all else here works on.

use std::path::{Path, PathBuf};

/// The ledger in one folder.
#[derive(Debug, Clone)]
pub struct Ledger {
    pub(super) dir: PathBuf,
}

impl Ledger {
    /// Touches nothing: the first append creates the folder.
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }
}
