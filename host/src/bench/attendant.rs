//! What the host does for a driver that is running a tool: progress, waiting, files and pictures.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::underway::Underway;
use super::{Call, Progress, Session};
use crate::artifacts::Batch;
use crate::plugin::{LinkHandle, ToolCall};
use labgate_model::Failure;

/// A driver that sleeps in a loop uses little fuel, so this is what ends it.
const MAX_WAIT: Duration = Duration::from_secs(3700);

struct Attendant {
    call: Arc<Call>,
    session: Arc<Session>,
    deadline: Instant,
}

/// The link that a driver's `prepare` and `finish` get.
pub fn attend(call: &Arc<Call>, session: &Arc<Session>) -> LinkHandle {
    let attendant = Attendant { call: call.clone(), session: session.clone(), deadline: Instant::now() + MAX_WAIT };
    LinkHandle { link: session.clone(), call: Some(Arc::new(attendant)) }
}

impl Attendant {
    /// Whoever finds a change with no outcome and a free lease would take its process for dead.
    fn mark_underway(&self) -> Result<(), Failure> {
        let mut facts = crate::lock(&self.call.facts);
        if let Some(accepted) = facts.accepted.as_ref().filter(|_| facts.underway.is_none()) {
            let mark = Underway::begin(&self.call.bench.ledger, accepted);
            facts.underway =
                Some(mark.map_err(|error| Failure::new(format!("cannot write beside the ledger: {error}")))?);
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl ToolCall for Attendant {
    fn progress(&self, done: f64, total: Option<f64>, message: String) {
        self.call.caller.report(Progress { done, total, message });
    }

    async fn sleep(&self, time: Duration) -> Result<(), Failure> {
        if Instant::now() + time > self.deadline {
            return Err(Failure::new("one call may wait for an hour at most; call again"));
        }
        self.call.caller.turn.end();
        self.mark_underway()?;
        self.session.rest(time).await
    }

    async fn changes_that_returned(
        &self,
        output: String,
        time: jiff::Timestamp,
        tolerance: jiff::SignedDuration,
    ) -> Result<Vec<String>, Failure> {
        let (ledger, instrument) = (self.call.bench.ledger.clone(), &self.session.instrument);
        let like = labgate_model::event::Event {
            address: Some(instrument.address.to_string()),
            identity: Some(instrument.profile().identity.clone()),
            ..Default::default()
        };
        let like = like.labelled(self.session.labels());
        let search = move || ledger.changes_that_returned(&like, &output, time, tolerance);
        let found = tokio::task::spawn_blocking(search).await.map_err(|panic| Failure::new(panic.to_string()))?;
        found.map_err(|error| Failure::new(format!("the ledger cannot be searched: {error}")))
    }

    fn artifacts(&self) -> Arc<Batch> {
        self.call.artifacts.clone()
    }

    fn show(&self, png: Vec<u8>) -> Result<(), Failure> {
        self.call.show(png)
    }
}
