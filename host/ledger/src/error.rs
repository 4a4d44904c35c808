//! What can go wrong with a ledger, in words for the operator.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

/// The longest line that is written or read, without its line ending.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot {action} {path}: {cause}. Check the ledger folder's permissions and free space, \
         or set LABGATE_WITNESS_DIR to another folder"
    )]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(
        "a write to the ledger at {path} failed ({cause}), so this process records and changes nothing more. \
         Free some space or mend the disk, then run `labgate service stop`"
    )]
    WriteFailed { path: PathBuf, cause: String },
    #[error("another labgate process has held {path} for {seconds} s. Resume or end that process, then try again")]
    Busy { path: PathBuf, seconds: u64 },
    #[error(
        "the ledger is damaged at byte {offset} of {path}: {damage}. `labgate witness verify` names the first bad \
         line. Restore the file from a backup, or carry on with `labgate witness acknowledge --reason TEXT`"
    )]
    Damaged { path: PathBuf, offset: u64, damage: Damage },
    #[error(
        "more than {0} lines are bad, which is too many to acknowledge. Restore the files from a backup, or move the \
         whole folder aside to start a new ledger"
    )]
    TooDamaged(usize),
    #[error("the record would take {0} bytes, and the ledger's limit is {MAX_RECORD_BYTES}. Send less in one call")]
    TooLarge(usize),
    #[error("the ledger cannot hold this record: {0}")]
    BadBody(String),
    #[error("give the first 4 to 64 characters of a record's hash, using only 0-9 and a-f")]
    BadPrefix,
    #[error("that is no cursor of this ledger; give the `next_cursor` of the page before, or leave it out")]
    BadCursor,
}

impl Error {
    /// For `map_err`.
    pub(super) fn io(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}

/// What is wrong with one line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Damage {
    #[error("the line is longer than the limit of {MAX_RECORD_BYTES} bytes")]
    TooLong,
    #[error("the line starts with a byte order mark, which a text editor may have added")]
    ByteOrderMark,
    #[error("the line is not a JSON object in UTF-8")]
    NotJson,
    #[error("the record holds a key twice")]
    DuplicateKey,
    #[error("the line is not canonical JSON, so something other than labgate rewrote it")]
    NotCanonical,
    #[error("the record does not match its own hash: it was edited")]
    Edited,
    #[error("one of format, ledger_id, seq and prev_sha256 is missing or malformed")]
    ChainKeys,
    #[error("the record's format is not one that this version of labgate knows")]
    UnknownFormat,
    #[error("the record belongs to another ledger")]
    OtherLedger,
    #[error("seq skips ahead: records before this one were removed")]
    Removed,
    #[error("seq skips ahead: an earlier month's file is missing, or records before this one were removed")]
    FileMissing,
    #[error("the records were reordered: this one is out of its place")]
    Reordered,
    #[error("seq goes back: this record or the one before it was inserted")]
    Inserted,
    #[error("prev_sha256 does not match: the record before this one, or this one, was edited and given a fresh hash")]
    Rehashed,
    #[error("the chain resumes here, after the damage before it")]
    Resumed,
    #[error("the last line is unfinished, as a crash leaves it; the next append sets it aside and records that")]
    Torn,
}
