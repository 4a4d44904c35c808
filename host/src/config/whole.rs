//! Telling a configuration that was cut off from one that was edited, while serving and from one start to the next.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::Value;

use super::source::Source;

/// As the last line, it says that a configuration is whole.
const END: &str = "# end";

/// The first part of a configuration is often valid TOML with fewer limits. So an edit that takes something away must
/// leave the end of the file as it was, or mark it.
pub fn check_whole(old: &Source, new: &Source) -> anyhow::Result<()> {
    let before = old.json()?;
    let after = new.json()?;
    let last_line = old.text().trim_end().lines().last().unwrap_or_default().trim();
    let has_end = [last_line, END].iter().any(|end| new.text().trim_end().ends_with(end));
    let is_cut = old.text().starts_with(new.text()) || (!has_end && has_less(&before, &after));
    ensure!(
        before == after || !is_cut,
        "{} is missing, empty or lacks its end, as when it is half saved; if it is meant so, add the last line `{END}`",
        new.path.display()
    );
    Ok(())
}

fn has_less(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            before.iter().any(|(key, was)| after.get(key).is_none_or(|now| has_less(was, now)))
        }
        (Value::Array(before), Value::Array(after)) => {
            after.len() < before.len() || before.iter().zip(after).any(|(was, now)| has_less(was, now))
        }
        _ => false,
    }
}

/// A home's copy of one configuration file, as it was last in force there.
pub struct LastInForce<'a> {
    now: &'a Source,
    copy: PathBuf,
}

impl<'a> LastInForce<'a> {
    /// A file inside the home keeps its copy when the home is moved.
    pub fn of(home: &Path, now: &'a Source) -> Self {
        let file = std::path::absolute(&now.path).unwrap_or_else(|_| now.path.clone());
        let real = |folder: &Path| folder.canonicalize().unwrap_or_else(|_| folder.into());
        let file = real(file.parent().unwrap_or(&file)).join(file.file_name().unwrap_or_default());
        let name = crate::short_hash(&file.strip_prefix(real(home)).unwrap_or(&file).to_string_lossy());
        Self { now, copy: home.join("in-force").join(format!("{name}.toml")) }
    }

    /// Fails if the file now looks like a part of that text.
    pub fn check(&self) -> anyhow::Result<()> {
        let Some(old) = self.changed().filter(|old| old.json().is_ok()) else { return Ok(()) };
        let copy = self.copy.display();
        check_whole(&old, self.now).map_err(|cut| anyhow::anyhow!("{cut}. The text last in force is in {copy}"))
    }

    /// Takes note that the file is in force as it is now. A home that cannot be written must still serve reads and stops.
    pub fn update(&self) {
        if self.changed().is_some()
            && let Err(error) = crate::replace_file(&self.copy, self.now.text().as_bytes())
        {
            let copy = self.copy.display();
            tracing::warn!("cannot write {copy}, so the next start may not notice a half-saved configuration: {error}");
        }
    }

    /// The copy, unless it is the same as the file. With none, it is empty.
    fn changed(&self) -> Option<Source> {
        let old = Source::read(&self.copy).unwrap_or_default();
        (old.text() != self.now.text()).then_some(old)
    }
}
