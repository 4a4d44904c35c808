//! The witness ledger: hash-chained records in monthly files, as `docs/ledger.md` specifies.
//!
//! Everything here blocks. Nothing about the files is remembered between calls, because other processes write too.

mod acknowledge;
mod append;
mod attached;
mod chain;
mod checkpoint;
mod error;
mod files;
mod follow;
mod lock;
mod origin;
mod read;
mod record;
mod scan;
#[cfg(test)]
mod scan_tests;
mod search;
#[cfg(test)]
mod tests;
mod unchained;
mod verify;

use std::path::{Path, PathBuf};

pub use labgate_model::event::Phase;

pub use self::{
    append::{Locked, Receipt, Synced},
    chain::BadLine,
    checkpoint::Checkpoint,
    error::{Damage, Error},
    follow::Mark,
    read::Shown,
    record::Record,
    search::{Cursor, Finds, Found, Sieve},
    verify::{Checks, Verification},
};

/// The longest line that is written or read, without its line ending.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

/// The ledger in one folder.
#[derive(Debug, Clone)]
pub struct Ledger {
    dir: PathBuf,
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
