//! Telling work that is still going on, in any process, from work whose process has died.
//!
//! The mark is a locked file, since the system lifts a lock however its holder ends. It lies beside the ledger, which
//! several homes may share.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use labgate_ledger::Ledger;

/// The work counts as alive until this is dropped.
pub struct Underway {
    /// None once the file is to stay.
    path: Option<PathBuf>,
    file: File,
}

impl Underway {
    /// `name` is new, such as a handle or a record's hash. Begin before another process can read of the work.
    pub fn begin(ledger: &Ledger, name: &str) -> io::Result<Self> {
        let path = path_of(ledger, name);
        let file = create(&path)?;
        file.lock()?;
        Ok(Self { path: Some(path), file })
    }

    /// The right to conclude work that nobody is doing, which one process gets at a time. The work may have ended in
    /// order a moment ago, so look at the ledger again once this is held.
    pub fn take_over(ledger: &Ledger, name: &str) -> Option<Self> {
        let path = path_of(ledger, name);
        let file = create(&path).ok()?;
        file.try_lock().ok()?;
        Some(Self { path: Some(path), file })
    }

    /// For notes on how far the work has come, which whoever takes it over can read.
    pub fn notes(&self) -> &File {
        &self.file
    }

    /// Gives the work up unfinished, and keeps its notes.
    pub fn leave(mut self) {
        self.path = None;
    }

    pub fn is_alive(ledger: &Ledger, name: &str) -> bool {
        File::open(path_of(ledger, name))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Underway {
    fn drop(&mut self) {
        let _ = self.path.as_ref().map(std::fs::remove_file);
    }
}

fn path_of(ledger: &Ledger, name: &str) -> PathBuf {
    ledger.dir().join(format!(".{}.underway", crate::short_hash(name)))
}

fn create(path: &Path) -> io::Result<File> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    File::options().append(true).read(true).create(true).open(path)
}
