//! What a model needs of whoever talks to it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::plugin::manifest::Model;

#[derive(Clone)]
pub struct Manners {
    pub(super) pacing: Duration,
    pub(super) serial_crlf: bool,
}

impl Manners {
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

/// When an instrument is ready for its next message. It outlives connections.
#[derive(Clone, Default)]
pub struct Pace(Arc<Mutex<Option<Instant>>>);

impl Pace {
    pub(super) fn pause(&self, length: Duration) {
        let mut ready = crate::lock(&self.0);
        *ready = (*ready).max(Some(Instant::now() + length));
    }

    pub(super) async fn ready(&self) {
        let ready = *crate::lock(&self.0);
        // Even a sleep that is already over can cost a tick of the timer.
        if let Some(ready) = ready.filter(|ready| *ready > Instant::now()) {
            sleep_until(ready).await;
        }
    }
}
