//! Long lists, in pieces that fit a tool's result.

use serde_json::{Value, json};

use crate::tools::Listing;

/// Leaves room below the 25,000 characters of a result.
pub const MAX_BYTES: usize = 22_000;
const DEFAULT_LIMIT: u64 = 50;

/// The first entries that fit in so many bytes, and at least one.
pub fn fitting(entries: impl IntoIterator<Item = Value>, room: usize) -> Vec<Value> {
    let mut bytes = 0;
    let fits = |(index, entry): &(usize, Value)| {
        bytes += entry.to_string().len() + 1;
        bytes <= room || *index == 0
    };
    entries.into_iter().enumerate().take_while(fits).map(|(_, entry)| entry).collect()
}

impl Listing {
    /// The entries that were asked for.
    pub fn window<'a, T>(&self, all: &'a [T]) -> &'a [T] {
        let rest = &all[self.start(all.len())..];
        &rest[..self.limit.unwrap_or(DEFAULT_LIMIT).min(rest.len() as u64) as usize]
    }

    /// The result: under `key`, the entries of the window that fit.
    pub fn page(&self, key: &str, window: impl IntoIterator<Item = Value>, total: usize) -> Value {
        let entries = fitting(window, MAX_BYTES);
        let next = self.start(total) + entries.len();
        let mut page = json!({ key: entries, "total": total });
        if next < total {
            page["next_offset"] = json!(next);
        }
        page
    }

    fn start(&self, total: usize) -> usize {
        self.offset.unwrap_or(0).min(total as u64) as usize
    }
}
