//! A job's rows on disk as they come, for whoever concludes it after a crash.
//!
//! The file lies beside the ledger, which several homes may share. So it is locked while the job runs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use labgate_ledger::Ledger;

use super::reading::Reading;

pub struct Journal {
    /// None once the file is to stay.
    path: Option<PathBuf>,
    file: File,
}

impl Journal {
    /// `name` is the job's handle. Begin before the ledger tells of the job.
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

    /// A row that cannot be noted still reaches the file of a sweep that ends in order.
    pub fn note(&self, row: &Reading) {
        if let Err(error) = (&self.file).write_all(format!("{}\n", serde_json::json!(row)).as_bytes()) {
            tracing::warn!("a sweep's row would be lost if labgate were killed: {error}");
        }
    }

    /// The last line may have been cut short.
    pub fn rows(&self) -> impl Iterator<Item = Reading> {
        BufReader::new(&self.file).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok())
    }

    /// Gives the work up unfinished, and keeps its notes.
    pub fn leave(mut self) {
        self.path = None;
    }
}

impl Drop for Journal {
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
