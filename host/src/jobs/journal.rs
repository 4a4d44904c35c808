//! What it takes to conclude a job, on disk for whoever has to do that after a crash.
//!
//! The file lies beside the ledger, which several homes may share. So it is locked while the job runs.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use labgate_ledger::Ledger;
use labgate_model::Endpoint;
use labgate_model::event::Event;
use serde::{Deserialize, Serialize};

use super::rows::{Chart, Check};

/// Blank at the file's start, so that a disk that has filled up since can still take the job's end.
const RESERVE: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub enum Note {
    Begun {
        home: PathBuf,
        endpoints: Vec<Endpoint>,
        csv: PathBuf,
        chart: Chart,
    },
    Check(Check),
    /// The record that the ledger could not take.
    Ended(Box<Event>),
}

pub struct Journal {
    /// None once the file is to stay.
    path: Option<PathBuf>,
    file: File,
}

impl Journal {
    /// Begin before the ledger tells of the job. This blocks.
    pub fn begin(ledger: &Ledger, handle: &str, opening: &Note) -> io::Result<Self> {
        let journal = Self::open(ledger, handle)?;
        journal.file.lock()?;
        (&journal.file).write_all(format!("{}\n", " ".repeat(RESERVE)).as_bytes())?;
        journal.write(opening)?;
        journal.file.sync_data()?;
        Ok(journal)
    }

    /// The right to conclude work that nobody is doing, which one process gets at a time. The work may have ended in
    /// order a moment ago, so look at the ledger again once this is held.
    pub fn take_over(ledger: &Ledger, handle: &str) -> Option<Self> {
        let journal = Self::open(ledger, handle).ok()?;
        if journal.file.try_lock().is_err() {
            journal.leave();
            return None;
        }
        Some(journal)
    }

    fn open(ledger: &Ledger, handle: &str) -> io::Result<Self> {
        let path = ledger.dir().join(format!(".{}.underway", crate::short_hash(handle)));
        Ok(Self { file: create(&path)?, path: Some(path) })
    }

    /// What cannot be noted still reaches the result of a job that ends in order.
    pub fn note(&self, note: &Note) {
        if let Err(error) = self.write(note) {
            tracing::warn!("a job's check would be lost if labgate were killed: {error}");
        }
    }

    fn write(&self, note: &Note) -> io::Result<()> {
        (&self.file).write_all(format!("{}\n", serde_json::to_string(note)?).as_bytes())
    }

    /// The last line may have been cut short.
    pub fn notes(&self) -> impl Iterator<Item = Note> {
        let lines = BufReader::new(&self.file).split(b'\n').map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_slice(&line).ok())
    }

    /// Leaves the record of the end to the next service.
    pub fn leave_with(self, ended: Event) {
        let _ = (&self.file).rewind().and_then(|()| self.write(&Note::Ended(ended.into())));
        self.leave();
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

fn create(path: &Path) -> io::Result<File> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    File::options().write(true).read(true).create(true).truncate(false).open(path)
}
