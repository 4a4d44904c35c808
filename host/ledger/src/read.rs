//! Listing records and finding one by its hash. Neither takes the lock, and both pass over a torn last line.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use labgate_model::event::KEY;
use memchr::memmem::Finder;

use super::{Error, Ledger, Phase, Record, files, hash};

/// What a hash prefix names.
#[derive(Debug)]
pub enum Shown {
    /// With the record that says how it ended, if there is one.
    One {
        record: Record,
        outcome: Option<Record>,
    },
    /// Newest first.
    Several(Vec<Record>),
    None,
}

impl Ledger {
    /// Every record, read only as far as the caller goes. A damaged line is an `Err` item, and older records follow it.
    /// One that has been acknowledged is passed over.
    pub fn newest_first(&self) -> Result<impl Iterator<Item = Result<Record, Error>> + use<>, Error> {
        let acknowledged = Arc::new(Mutex::new(HashSet::new()));
        let parse = move |line: &[u8]| {
            let mut acknowledged = acknowledged.lock().unwrap_or_else(PoisonError::into_inner);
            match Record::parse(line) {
                Ok(record) => {
                    acknowledged.extend(record.excuses().into_iter().map(|bad| bad.sha256));
                    Ok(Some(record))
                }
                Err(_) if acknowledged.contains(&hash::of_bad_line(line)) => Ok(None),
                Err(damage) => Err(damage),
            }
        };
        Ok(files::open_all(files::list(&self.dir)?).rev().flat_map(move |month| {
            let (records, error) = match month {
                Ok(month) => (Some(month.backwards(parse.clone()).filter_map(Result::transpose)), None),
                Err(error) => (None, Some(Err(error))),
            };
            records.into_iter().flatten().chain(error)
        }))
    }

    /// Finds the records whose hash starts with `prefix`. If one of them or its outcome is damaged, that is an error.
    pub fn show(&self, prefix: &str) -> Result<Shown, Error> {
        let prefix = prefix.trim().to_ascii_lowercase();
        if !(4..=64).contains(&prefix.len()) || !prefix.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::BadPrefix);
        }
        let needle = format!("\"{prefix}");
        let finder = Finder::new(&needle);
        let mut found = Vec::new();
        let mut outcomes = HashMap::new();
        for month in files::open_all(files::list(&self.dir)?) {
            let month = month?;
            for block in month.blocks() {
                let (offset, block) = block?;
                for (at, line) in lines_naming(&finder, &block) {
                    let record = Record::parse_strictly(line).map_err(|bad| month.damaged(offset + at as u64, bad))?;
                    if let Some(accepted) = record.text(KEY.accepted_sha256)
                        && accepted.starts_with(&prefix)
                        && record.phase().is_some_and(Phase::is_outcome)
                    {
                        outcomes.insert(accepted.to_owned(), record.clone());
                    }
                    if record.sha256().starts_with(&prefix) {
                        found.push(record);
                    }
                }
            }
        }
        found.reverse();
        Ok(match <[Record; 1]>::try_from(found) {
            Ok([record]) => Shown::One { outcome: outcomes.remove(record.sha256()), record },
            Err(found) if found.is_empty() => Shown::None,
            Err(found) => Shown::Several(found),
        })
    }
}

/// The lines, with their offsets, in which a hit is the value of `sha256_hex` or `accepted_sha256`.
fn lines_naming<'a>(finder: &Finder, block: &'a [u8]) -> Vec<(usize, &'a [u8])> {
    let follows_key = |hit: &usize| {
        let before = block[..*hit].trim_ascii_end().strip_suffix(b"\":").unwrap_or_default();
        let is_after = |key: &str| before.strip_suffix(key.as_bytes()).is_some_and(|rest| rest.ends_with(b"\""));
        is_after(KEY.sha256) || is_after(KEY.accepted_sha256)
    };
    let mut lines = Vec::new();
    let mut end = 0;
    for hit in finder.find_iter(block).filter(follows_key) {
        if hit >= end {
            let start = memchr::memrchr(b'\n', &block[..hit]).map_or(0, |at| at + 1);
            end = memchr::memchr(b'\n', &block[hit..]).map_or(block.len(), |at| hit + at);
            lines.extend(files::content(&block[start..end]).map(|line| (start, line)));
        }
    }
    lines
}
