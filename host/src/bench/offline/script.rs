//! A file of SCPI messages, one to a line.

const COMMENTS: [&str; 3] = ["#", "//", "!"];

/// Each message with its line number, counted from 1.
pub fn messages(script: &str) -> Vec<(usize, &str)> {
    let lines = (1..).zip(script.lines().map(str::trim_ascii));
    lines.filter(|(_, line)| !line.is_empty() && !COMMENTS.iter().any(|mark| line.starts_with(mark))).collect()
}
