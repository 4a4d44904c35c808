//! What the host does for a driver that is running a tool: progress, waiting, files and pictures.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::call::{Call, Progress};
use crate::artifacts::Batch;
use crate::instruments::Session;
use crate::plugin::{LinkHandle, ToolCall};
use labgate_model::Failure;

/// A driver that sleeps in a loop uses little fuel, so this is what ends it.
const MAX_WAIT: Duration = Duration::from_secs(3700);

struct DriverServices {
    call: Arc<Call>,
    session: Arc<Session>,
    deadline: Instant,
}

/// The link that a driver's `prepare` and `finish` get.
pub fn link_for(call: &Arc<Call>, session: &Arc<Session>) -> LinkHandle {
    let services = DriverServices { call: call.clone(), session: session.clone(), deadline: Instant::now() + MAX_WAIT };
    LinkHandle { link: session.clone(), call: Some(Arc::new(services)) }
}

#[async_trait::async_trait]
impl ToolCall for DriverServices {
    fn progress(&self, done: f64, total: Option<f64>, message: String) {
        self.call.caller.report(Progress { done, total, message });
    }

    async fn sleep(&self, time: Duration) -> Result<(), Failure> {
        if Instant::now() + time > self.deadline {
            return Err(Failure::new("one call may wait for an hour at most; call again"));
        }
        self.call.caller.turn.end();
        self.session.rest(time).await
    }

    async fn changes_that_returned(
        &self,
        output: String,
        time: jiff::Timestamp,
        tolerance: jiff::SignedDuration,
    ) -> Result<Vec<String>, Failure> {
        let instrument = &self.session.instrument;
        let mut keys = labgate_model::event::Event::default().labelled(self.session.labels());
        keys.address = Some(instrument.address.to_string());
        keys.identity = Some(instrument.profile().identity.clone());
        let records = &self.call.lab().records;
        let found = records.read(move |ledger| ledger.changes_that_returned(&keys, &output, time, tolerance)).await;
        found.map_err(|error| Failure::new(format!("the ledger cannot be searched: {error}")))
    }

    fn artifacts(&self) -> Arc<Batch> {
        self.call.artifacts.clone()
    }

    fn show(&self, png: Vec<u8>) -> Result<(), Failure> {
        self.call.show(png)
    }
}
