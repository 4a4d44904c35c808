//! What a model needs of whoever talks to it.

use std::time::Duration;

use crate::plugin::manifest::Model;

#[derive(Clone)]
pub struct LinkSettings {
    pub(super) pacing: Duration,
    pub(super) serial_crlf: bool,
}

impl LinkSettings {
    /// Suits whichever of these models answers. To IEEE 488.2, a CR that is not needed is white space.
    pub fn for_any<'a>(models: impl IntoIterator<Item = &'a Model>) -> Self {
        let models: Vec<&Model> = models.into_iter().collect();
        let pacing_ms = models.iter().map(|model| model.pacing_ms).max().unwrap_or(0);
        Self {
            pacing: Duration::from_millis(pacing_ms.into()),
            serial_crlf: models.iter().any(|model| model.serial_crlf),
        }
    }
}
