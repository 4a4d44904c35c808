//! A file of SCPI messages, one to a line.

use std::path::Path;

use crate::input::Text;

const MAX_BYTES: u64 = 1 << 20;
const COMMENTS: [&str; 3] = ["#", "//", "!"];

/// A byte that is not Unicode does no harm in a comment, and the parser refuses it in a command.
pub fn read(path: &Path) -> anyhow::Result<String> {
    Ok(Text::read(path, MAX_BYTES)?.lossy().into())
}

/// Each message with its line number, counted from 1.
pub fn messages(script: &str) -> Vec<(usize, &str)> {
    let lines = (1..).zip(script.lines().map(str::trim_ascii));
    lines.filter(|(_, line)| !line.is_empty() && !COMMENTS.iter().any(|mark| line.starts_with(mark))).collect()
}
