//! Appending: lock, find the head on disk, set a torn line aside, write one line, sync.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use labgate_model::event::KEY;
use serde::Serialize;

use super::body::Body;
use super::files::{self, Month};
use super::hash::{NO_PREVIOUS, sha256_hex};
use super::link::Link;
use super::record::Place;
use super::{Error, Ledger, Phase, lock};

/// The ledger folders in which a write or sync has failed, with the cause. After a failed sync the system may drop
/// the data and report success next time, so this lasts as long as the process.
static FAILED: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

/// Names a record that was written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Receipt {
    pub seq: u64,
    pub sha256: String,
}

/// Proof that the `accepted` record for a `T` is on disk. Only [`Locked::accept`] makes one.
#[derive(Debug)]
pub struct Synced<T> {
    receipt: Receipt,
    payload: T,
}

impl<T> Synced<T> {
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }
}

impl<T> Deref for Synced<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.payload
    }
}

/// The sole right to append, among all threads and processes, until dropped.
///
/// Its holder may call [`Ledger::newest_first`] and [`Ledger::show`], to make a check and an append one atomic act.
#[derive(Debug)]
pub struct Locked<'a> {
    dir: &'a Path,
    _lock: File,
}

impl Ledger {
    pub fn lock(&self) -> Result<Locked<'_>, Error> {
        Ok(Locked { dir: &self.dir, _lock: lock::exclusive(&self.dir)? })
    }

    /// Takes the lock for one [`Locked::append`].
    pub fn append(&self, phase: Phase, body: &impl Serialize) -> Result<Receipt, Error> {
        self.lock()?.append(phase, body)
    }
}

impl Locked<'_> {
    /// Writes a record made of `body`, a JSON object, and the ledger's own keys. It is synced on return, unless it
    /// is [`Phase::Observed`].
    pub fn append(&mut self, phase: Phase, body: &impl Serialize) -> Result<Receipt, Error> {
        self.append_at(Timestamp::now(), phase, Body::new(body)?)
    }

    /// Writes and syncs the `accepted` record for `payload`.
    pub fn accept<T>(&mut self, body: &impl Serialize, payload: T) -> Result<Synced<T>, Error> {
        Ok(Synced { receipt: self.append(Phase::Accepted, body)?, payload })
    }

    pub(super) fn append_at(&mut self, now: Timestamp, phase: Phase, body: Body) -> Result<Receipt, Error> {
        self.append_after(None, now, phase, body)
    }

    /// With no `head`, the ledger must end in an intact record.
    pub(super) fn append_after(
        &mut self,
        head: Option<Head>,
        now: Timestamp,
        phase: Phase,
        body: Body,
    ) -> Result<Receipt, Error> {
        if let Some(cause) = FAILED.lock().unwrap_or_else(PoisonError::into_inner).get(self.dir) {
            return Err(Error::WriteFailed { path: self.dir.to_owned(), cause: cause.clone() });
        }
        let mut paths = files::list(self.dir)?;
        let mut months = files::open_all(paths.clone()).rev().peekable();
        let may_be_torn = months.peek().is_some_and(|newest| !newest.as_ref().is_ok_and(|it| it.torn.is_empty()));
        let mut head = head.map_or_else(|| Head::find(months), Ok)?;
        // Named after the record that will report it, so that a repair which is itself interrupted gets finished.
        let kept_in = format!("torn-{}.bin", head.seq + 1);
        if may_be_torn
            && let Some(month) = files::open_all(paths.clone()).next_back().transpose()?
            && !month.torn.is_empty()
        {
            self.set_aside(&month, &self.dir.join(&kept_in))?;
        }
        let path = self.file_for(now, paths.pop())?;
        if let Some(repair) = self.repair_to_report(&kept_in)? {
            head = self.write(&path, head, now, Phase::Recovered, repair)?;
        }
        let Head { seq, sha256, .. } = self.write(&path, head, now, phase, body)?;
        Ok(Receipt { seq, sha256 })
    }

    /// This month's file, or a later one if the clock was set back: the chain follows the order of the names.
    fn file_for(&self, now: Timestamp, newest: Option<PathBuf>) -> Result<PathBuf, Error> {
        let current = self.dir.join(now.strftime("%Y-%m.jsonl").to_string());
        match newest {
            Some(newest) if newest >= current => return Ok(newest),
            // Its last observations may be unsynced, and the new file must not outlast them.
            Some(newest) => match File::options().append(true).open(&newest) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                file => self.must(file.map_err(Error::io("open", &newest))?.sync_data())?,
            },
            None => {}
        }
        Ok(current)
    }

    fn set_aside(&self, month: &Month, kept: &Path) -> Result<(), Error> {
        let file = File::options().write(true).open(&month.path).map_err(Error::io("open", &month.path))?;
        let mut copy = File::options().create(true).append(true).open(kept).map_err(Error::io("create", kept))?;
        self.must(copy.write_all(&month.torn).and_then(|()| copy.sync_all()).and_then(|()| sync_dir(self.dir)))?;
        self.must(file.set_len(month.end).and_then(|()| file.sync_all()))
    }

    fn repair_to_report(&self, kept_in: &str) -> Result<Option<Body>, Error> {
        let path = self.dir.join(kept_in);
        let kept = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            kept => kept.map_err(Error::io("read", &path))?,
        };
        let params = serde_json::json!({ "kept_in": kept_in, "bytes": kept.len(), "sha256": sha256_hex(&kept) });
        let body =
            serde_json::json!({ KEY.initiator: "labgate", KEY.operation: "set_aside_torn_line", KEY.params: params });
        Body::new(&body).map(Some)
    }

    fn write(&self, path: &Path, head: Head, now: Timestamp, phase: Phase, body: Body) -> Result<Head, Error> {
        let seq = head.seq + 1;
        let place = Place { ledger_id: &head.ledger_id, seq, prev_sha256: &head.sha256 };
        let (sha256, mut line) = body.seal(phase, place, now)?;
        line.push(b'\n');
        let file = File::options().create(true).read(true).append(true).open(path);
        let mut file = file.map_err(Error::io("open", path))?;
        match last_byte(&mut file).map_err(Error::io("read", path))? {
            None => self.must(sync_dir(self.dir))?,
            Some(b'\n') => {}
            Some(_) => line.insert(0, b'\n'),
        }
        self.must(file.write_all(&line))?;
        if phase != Phase::Observed {
            self.must(file.sync_data())?;
        }
        Ok(Head { seq, sha256, ..head })
    }

    /// Takes the result of a write or sync. A failure is this process's last attempt.
    pub(super) fn must(&self, result: io::Result<()>) -> Result<(), Error> {
        result.map_err(|cause| {
            FAILED.lock().unwrap_or_else(PoisonError::into_inner).insert(self.dir.to_owned(), cause.to_string());
            Error::WriteFailed { path: self.dir.to_owned(), cause: cause.to_string() }
        })
    }
}

/// The end of the chain.
pub(super) struct Head {
    ledger_id: String,
    seq: u64,
    sha256: String,
}

impl Head {
    /// Damage after the head is an error, even in what looks like an unchained record: that may be the real head.
    fn find(newest_first: impl Iterator<Item = Result<Month, Error>>) -> Result<Self, Error> {
        for month in newest_first {
            if let Some(link) = month?.backwards(Link::read).find_map(Result::transpose) {
                return Self::after(Some(link?));
            }
        }
        Self::after(None)
    }

    /// With no last record, a new ledger begins.
    pub fn after(last: Option<Link>) -> Result<Self, Error> {
        if let Some(Link { ledger_id, seq, sha256_hex: sha256, .. }) = last {
            return Ok(Self { ledger_id, seq, sha256 });
        }
        let mut id = [0; 16];
        getrandom::fill(&mut id).map_err(|error| Error::BadBody(format!("no random ledger id: {error}")))?;
        Ok(Self { ledger_id: hex::encode(id), seq: 0, sha256: NO_PREVIOUS.to_owned() })
    }
}

fn last_byte(file: &mut File) -> io::Result<Option<u8>> {
    if file.metadata()?.len() == 0 {
        return Ok(None);
    }
    let mut byte = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut byte)?;
    Ok(Some(byte[0]))
}

/// Makes a new file's name durable. Windows cannot sync a folder this way.
pub(super) fn sync_dir(dir: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(dir)?.sync_all()?;
        // These may be just as new. One that cannot be opened was not made by labgate.
        for parent in dir.ancestors().skip(1) {
            let _ = File::open(parent).and_then(|parent| parent.sync_all());
        }
    }
    Ok(())
}
