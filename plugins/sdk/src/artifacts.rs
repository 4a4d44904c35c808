//! Saving files and showing pictures.

use serde::ser::{Serialize, Serializer};
use serde_json::json;

pub use crate::bindings::driver::labgate::plugin::artifacts::{Artifact, Axis, Panel, Saved, Series, plot, show};
use crate::driver::{Link, Result};

/// Saves a whole file.
pub fn save(link: &Link, kind: &str, name: &str, bytes: &[u8]) -> Result<Saved> {
    let artifact = Artifact::create(link, kind, name)?;
    bytes.chunks(4 << 20).try_for_each(|chunk| artifact.write(chunk))?;
    artifact.finish()
}

/// Draws a plot, saves it and adds it to the result.
pub fn show_plot(link: &Link, kind: &str, name: &str, title: &str, panels: &[Panel]) -> Result<Saved> {
    let png = plot(title, panels)?;
    show(link, &png)?;
    save(link, kind, name, &png)
}

impl Axis {
    /// The unit may be empty.
    pub fn new(label: &str, unit: &str) -> Self {
        Self { label: label.into(), unit: unit.into() }
    }
}

impl Serialize for Saved {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({"path": self.path, "sha256": self.sha256, "bytes": self.bytes}).serialize(serializer)
    }
}
