//! Reading what people, agents and plugins hand in, up to a limit.

pub mod json;
pub mod toml;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};

/// UTF-8, or UTF-16 with a byte order mark.
#[derive(Default, Clone)]
pub struct Text {
    /// With a line feed at the end of each line, however the file ends them.
    text: String,
    /// Some bytes were not Unicode, and have become U+FFFD.
    is_damaged: bool,
}

impl Text {
    pub fn read(path: &Path, max_bytes: u64) -> anyhow::Result<Self> {
        Ok(Self::decode(&read(path, max_bytes)?))
    }

    pub fn decode(bytes: &[u8]) -> Self {
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        Self { text: text.replace("\r\n", "\n").replace('\r', "\n"), is_damaged }
    }

    pub fn lossy(&self) -> &str {
        &self.text
    }

    pub fn exact(&self) -> anyhow::Result<&str> {
        if let Some(offset) = self.text.find(char::REPLACEMENT_CHARACTER).filter(|_| self.is_damaged) {
            bail!("line {} is not Unicode text; save it as UTF-8", self.line_at(offset));
        }
        Ok(&self.text)
    }

    /// Counted from 1.
    pub fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }
}

pub fn read(path: &Path, max_bytes: u64) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let (limit, unit) = if max_bytes < 1 << 20 { (max_bytes >> 10, "KiB") } else { (max_bytes >> 20, "MiB") };
    ensure!(bytes.len() as u64 <= max_bytes, "{} is larger than the limit of {limit} {unit}", path.display());
    Ok(bytes)
}
