//! Reading on from a known place, so that keeping up with the ledger costs only what is new in it.

use std::path::Path;

use labgate_model::event::Event;
use serde::{Deserialize, Serialize};

use super::{Error, Ledger, Record, files};

/// Where a line starts: its file, as the number YYYYMM, and its offset.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark(u32, u64);

impl Ledger {
    /// Gives `visit` each event from `from` on, with the size of its line, until it returns false. No hash is checked.
    pub fn follow(&self, from: Mark, mut visit: impl FnMut(Mark, usize, Event) -> bool) -> Result<(), Error> {
        self.lines_from(from, |mark, line| Event::parse(line).is_none_or(|event| visit(mark, line.len(), event)))
    }

    /// The intact record at a mark.
    pub fn record_at(&self, at: Mark) -> Result<Option<Record>, Error> {
        let mut record = None;
        self.lines_from(at, |mark, line| {
            record = Record::parse(line).ok().filter(|_| mark == at);
            false
        })?;
        Ok(record)
    }

    pub(super) fn lines_from(&self, from: Mark, mut visit: impl FnMut(Mark, &[u8]) -> bool) -> Result<(), Error> {
        let mut paths = files::list(&self.dir)?;
        paths.retain(|path| number(path) >= from.0);
        for month in files::open_all(paths) {
            let month = month?;
            let file = number(&month.path);
            for block in month.blocks_from(if file == from.0 { from.1 } else { 0 }) {
                let (mut offset, block) = block?;
                let mut rest = &block[..];
                while !rest.is_empty() {
                    let (line, after) = rest.split_at(memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1));
                    if files::content(line).is_some_and(|content| !visit(Mark(file, offset), content)) {
                        return Ok(());
                    }
                    offset += line.len() as u64;
                    rest = after;
                }
            }
        }
        Ok(())
    }
}

fn number(path: &Path) -> u32 {
    path.file_stem().and_then(|month| month.to_str()?.replace('-', "").parse().ok()).unwrap_or_default()
}
