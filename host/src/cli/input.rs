//! The text files that commands are given.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

pub struct Text {
    /// With a line feed at the end of each line, however the file ends them.
    pub text: String,
    /// False if some bytes were not Unicode, and have become U+FFFD.
    pub is_exact: bool,
}

/// Reads UTF-8, or UTF-16 with a byte order mark.
pub fn read(path: &Path, max_mib: u64) -> anyhow::Result<Text> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take((max_mib << 20) + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= max_mib << 20, "{} is larger than the limit of {max_mib} MiB", path.display());
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    Ok(Text { text: text.replace("\r\n", "\n").replace('\r', "\n"), is_exact: !is_damaged })
}
