//! A file of SCPI messages, one to a line.

use std::path::Path;

use anyhow::ensure;

use crate::input::Text;

const MAX_BYTES: u64 = 1 << 20;
const MAX_MESSAGES: usize = 50_000;
const COMMENTS: [&str; 3] = ["#", "//", "!"];

/// A byte that is not Unicode does no harm in a comment, and the parser refuses it in a command.
pub fn read(path: &Path) -> anyhow::Result<String> {
    Ok(Text::read(path, MAX_BYTES)?.lossy().into())
}

/// Each message with its line number, counted from 1.
pub fn messages(script: &str) -> anyhow::Result<Vec<(usize, &str)>> {
    let lines = (1..).zip(script.lines().map(str::trim_ascii));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !COMMENTS.iter().any(|mark| line.starts_with(mark)));
    let messages: Vec<_> = lines.take(MAX_MESSAGES + 1).collect();
    ensure!(messages.len() <= MAX_MESSAGES, "it has more than the limit of {MAX_MESSAGES} lines; check them in parts");
    Ok(messages)
}
