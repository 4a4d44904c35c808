//! What the bench must remember of its past, worked out from the ledger and from nothing else.
//!
//! Each use first reads the records that are new, whichever process wrote them. A snapshot beside the ledger spares a
//! new process from reading it all; one that is missing, or does not fit the ledger, is made again.

mod history;
mod memory;

use std::sync::Mutex;

pub use history::Pending;
use memory::Seen;
pub use memory::{Claim, Memory};

use labgate_ledger::{Error, Ledger, Mark};

const SNAPSHOT: &str = ".recall.json";
/// How many bytes of records a new process may have to read on top of the snapshot.
const SNAPSHOT_EVERY: usize = 256 << 10;

pub struct Recall {
    ledger: Ledger,
    /// With the bytes that it has read since its snapshot.
    memory: Mutex<Option<(Memory, usize)>>,
}

impl Recall {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger, memory: Mutex::default() }
    }

    /// Asks a question of the ledger as it is now. This blocks.
    pub fn with<T>(&self, ask: impl FnOnce(&Memory) -> T) -> Result<T, Error> {
        let path = self.ledger.dir().join(SNAPSHOT);
        let load = || serde_json::from_slice(&std::fs::read(&path).ok()?).ok().filter(Memory::is_current);
        let mut guard = crate::lock(&self.memory);
        let (memory, unsaved) = guard.get_or_insert_with(|| (load().unwrap_or_default(), 0));
        if !self.catch_up(memory, unsaved)? {
            let lost = std::mem::take(memory);
            let caught_up = self.catch_up(memory, unsaved);
            memory.inherit_deadlines(lost);
            caught_up?;
        }
        if *unsaved > SNAPSHOT_EVERY {
            *unsaved = 0;
            let _ = serde_json::to_vec(memory).map(|json| crate::replace_file(&path, &json));
        }
        Ok(ask(memory))
    }

    /// False if the last record that `memory` has seen is no longer in its place.
    fn catch_up(&self, memory: &mut Memory, unsaved: &mut usize) -> Result<bool, Error> {
        let mut expected = memory.last.clone();
        let from = expected.as_ref().map_or(Mark::default(), |(mark, _)| *mark);
        self.ledger.follow(from, |mark, bytes, seen: Seen| {
            if expected.is_some() {
                return expected.take_if(|(at, sha256)| (*at, &*sha256) == (mark, &seen.sha256_hex)).is_some();
            }
            *unsaved += bytes;
            memory.learn(mark, seen);
            true
        })?;
        Ok(expected.is_none())
    }
}
