//! Checking every record and the chain through them, in flat memory.

use std::cmp::Ordering;
use std::path::Path;

use serde::Serialize;

use super::files::{self, Month};
use super::record::NO_PREVIOUS;
use super::{Damage, Error, Ledger, Receipt, Record, lock};

/// The result of [`Ledger::verify`]. With damage, the counts and the head cover what comes before it.
#[derive(Debug, Default, Serialize)]
pub struct Verification {
    pub ok: bool,
    /// Chained and unchained together.
    pub records: u64,
    pub unchained: u64,
    pub ledger_id: Option<String>,
    /// The last chained record.
    pub head: Option<Receipt>,
    pub first_bad: Option<BadLine>,
}

#[derive(Debug, Serialize)]
pub struct BadLine {
    /// The file's name in the ledger folder.
    pub file: String,
    /// From 1.
    pub line: u64,
    pub kind: Damage,
    pub problem: String,
}

impl Ledger {
    /// Checks the ledger as it stands now; writers carry on meanwhile. Damage is a result, not an error.
    pub fn verify(&self) -> Result<Verification, Error> {
        let mut months = files::open_all(files::list(&self.dir)?);
        let mut newest = months.next_back().transpose()?;
        if newest.as_ref().is_some_and(|month| !month.torn.is_empty()) {
            // Only the lock tells a torn line from an append in progress.
            let _writers_wait = lock::shared(&self.dir)?;
            months = files::open_all(files::list(&self.dir)?);
            newest = months.next_back().transpose()?;
        }
        let mut verification = Verification::default();
        for month in months.chain(newest.map(Ok)) {
            verification.first_bad = verification.check_file(&month?)?;
            if verification.first_bad.is_some() {
                return Ok(verification);
            }
        }
        Ok(Verification { ok: true, ..verification })
    }
}

impl Verification {
    fn check_file(&mut self, month: &Month) -> Result<Option<BadLine>, Error> {
        let mut number = 0;
        for block in month.blocks() {
            for line in block?.1.split_inclusive(|byte| *byte == b'\n') {
                number += 1;
                if let Some(Err(damage)) = files::content(line).map(|line| self.check_line(line)) {
                    return Ok(Some(BadLine::new(&month.path, number, damage)));
                }
            }
        }
        Ok((!month.torn.is_empty()).then(|| BadLine::new(&month.path, number + 1, Damage::Torn)))
    }

    fn check_line(&mut self, line: &[u8]) -> Result<(), Damage> {
        let record = Record::parse_strictly(line)?;
        if let Some(place) = record.place() {
            if self.ledger_id.get_or_insert_with(|| place.ledger_id.to_owned()) != place.ledger_id {
                return Err(Damage::OtherLedger);
            }
            let (seq, sha256) = self.head.as_ref().map_or((0, NO_PREVIOUS), |head| (head.seq, &head.sha256));
            match place.seq.cmp(&(seq + 1)) {
                Ordering::Greater => return Err(Damage::Gap),
                Ordering::Less => return Err(Damage::Repeated),
                Ordering::Equal if place.prev_sha256 != sha256 => return Err(Damage::BrokenLink),
                Ordering::Equal => self.head = Some(Receipt { seq: place.seq, sha256: record.sha256().to_owned() }),
            }
        } else {
            self.unchained += 1;
        }
        self.records += 1;
        Ok(())
    }
}

impl BadLine {
    fn new(path: &Path, line: u64, kind: Damage) -> Self {
        let file = path.file_name().unwrap_or_default().display().to_string();
        Self { file, line, kind, problem: kind.to_string() }
    }
}
