//! Following the chain line by line, through damage and past it.

use std::ops::Range;

use serde::Serialize;

use super::acknowledge::{Acknowledged, Spot};
use super::record::NO_PREVIOUS;
use super::scan::Link;
use super::{Damage, Record};

/// A line that is damaged, or whose record does not follow the one before.
#[derive(Debug, Clone, Serialize)]
pub struct BadLine {
    /// The file's name in the ledger folder.
    pub file: String,
    /// From 1.
    pub line: u64,
    pub kind: Damage,
    pub problem: String,
    /// Of the line's bytes.
    pub sha256: String,
    /// Of the last intact chained record before it.
    pub after_sha256: String,
    /// The `seq` numbers that it skips.
    #[serde(skip)]
    skipped: Range<u64>,
}

#[derive(Default)]
pub(super) struct Chain {
    pub records: u64,
    pub unchained: u64,
    pub head: Option<Link>,
    /// The damage that nobody has acknowledged so far.
    pub bad: Vec<BadLine>,
    pub acknowledged: Vec<Acknowledged>,
    file: String,
    /// Whether nothing chained has been read since a month that has no file.
    after_absent_month: bool,
    /// How many lines since the head could not be read.
    unreadable: u64,
    highest_seq: u64,
}

impl Chain {
    pub fn enter(&mut self, file: String) {
        let months = |name: &str| Some(name.get(..4)?.parse::<u32>().ok()? * 12 + name.get(5..7)?.parse::<u32>().ok()?);
        self.after_absent_month |= months(&self.file).map(|last| last + 1) != months(&file);
        self.file = file;
    }

    /// Takes the next line. True if it holds an intact chained record, which is now the head.
    pub fn take(&mut self, number: u64, line: &[u8]) -> bool {
        let link = match Link::read(line) {
            Ok(link) => link,
            Err(damage) => {
                self.unreadable += 1;
                self.note(number, line, damage, 0..0);
                return false;
            }
        };
        self.records += 1;
        let Some(link) = link else {
            self.unchained += 1;
            return false;
        };
        let due = self.head.as_ref().map_or(1, |head| head.seq + 1);
        if let Some(damage) = self.name_break(&link, due) {
            self.note(number, line, damage, due..link.seq);
        }
        if link.is_acknowledgement
            && let Ok(record) = Record::parse(line)
        {
            let spots = Spot::listed_in(&record);
            let damage = self.bad.extract_if(.., |bad| spots.iter().any(|spot| spot.is(bad))).collect();
            self.acknowledged.push(Acknowledged::new(&record, damage));
        }
        (self.after_absent_month, self.unreadable) = (false, 0);
        (self.highest_seq, self.head) = (self.highest_seq.max(link.seq), Some(link));
        true
    }

    /// Whether there is a break is certain. Its kind is the likeliest cause.
    fn name_break(&mut self, link: &Link, due: u64) -> Option<Damage> {
        Some(if self.head.as_ref().is_some_and(|head| head.ledger_id != link.ledger_id) {
            Damage::OtherLedger
        } else if link.seq == due {
            return (link.prev_sha256 != self.head_sha256()).then_some(Damage::Rehashed);
        } else if link.seq < due {
            let Some(gap) = self.bad.iter_mut().find(|bad| bad.skipped.contains(&link.seq)) else {
                return Some(Damage::Inserted);
            };
            (gap.kind, gap.problem) = (Damage::Reordered, Damage::Reordered.to_string());
            Damage::Reordered
        } else if link.seq <= self.highest_seq + self.unreadable + 1 {
            Damage::Resumed
        } else if self.after_absent_month {
            Damage::FileMissing
        } else {
            Damage::Removed
        })
    }

    pub fn note(&mut self, line: u64, bytes: &[u8], kind: Damage, skipped: Range<u64>) {
        let (file, sha256, after_sha256) = (self.file.clone(), Spot::hash(bytes), self.head_sha256().to_owned());
        self.bad.push(BadLine { file, line, kind, problem: kind.to_string(), sha256, after_sha256, skipped });
    }

    fn head_sha256(&self) -> &str {
        self.head.as_ref().map_or(NO_PREVIOUS, |head| &head.sha256)
    }
}
