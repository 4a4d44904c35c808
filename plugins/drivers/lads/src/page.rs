//! Long lists, in pieces that fit a tool's result.

use serde_json::{Value, json};

use crate::tools::Listing;

/// Leaves room below the 25,000 characters of a result.
pub const MAX_BYTES: usize = 22_000;
const DEFAULT_LIMIT: u64 = 50;

impl Listing {
    /// The entries that were asked for.
    pub fn window<'a, T>(&self, all: &'a [T]) -> &'a [T] {
        let rest = &all[self.start(all.len())..];
        &rest[..self.limit.unwrap_or(DEFAULT_LIMIT).min(rest.len() as u64) as usize]
    }

    /// The result: under `key`, as many entries of the window as fit, and at least one.
    pub fn page(&self, key: &str, window: impl IntoIterator<Item = Value>, total: usize) -> Value {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for entry in window {
            bytes += entry.to_string().len() + 1;
            if bytes > MAX_BYTES && !entries.is_empty() {
                break;
            }
            entries.push(entry);
        }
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
