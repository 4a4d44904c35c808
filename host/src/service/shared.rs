//! What the service's connections share.

use std::sync::{Arc, Mutex};

use labgate_model::Endpoint;
use labgate_model::event::StopSummary;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::clients::Clients;
use super::protocol::Files;
use super::reload::Reloader;
use crate::jobs::Jobs;
use crate::pipeline::Lab;
use crate::supervisor::{Context, Deadlines, Notifier, Supervisor};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Whatever it was watching goes safe.
    ForGood,
    /// Another service takes up the deadlines at once.
    HandOver,
}

pub struct Service {
    pub lab: Arc<Lab>,
    pub reloader: Arc<Reloader>,
    pub jobs: Arc<Jobs>,
    pub context: Context,
    pub deadlines: Arc<Deadlines>,
    pub supervisor: Supervisor,
    pub notifier: Arc<Notifier>,
    pub clients: Arc<Clients>,
    pub files: Files,
    /// Whether it ends when nothing needs it.
    pub is_on_demand: bool,
    /// Cancelled once it has dealt with what an earlier service left.
    pub recovered: CancellationToken,
    /// The attached clients and the stops, which it sees out before it ends.
    pub work: TaskTracker,
    /// The instruments with `safe_on_disconnect` whose clients an earlier service had, and that may yet come back.
    pub awaited: Mutex<Vec<Endpoint>>,
    pub ending: watch::Sender<Option<Ending>>,
    /// What went safe for it to end.
    pub ended: watch::Sender<Option<Vec<StopSummary>>>,
}

impl Service {
    pub fn end(&self, how: Ending) {
        self.ending.send_modify(|ending| _ = ending.get_or_insert(how));
    }

    pub async fn until_ending(&self) -> Ending {
        let ending = self.ending.subscribe().wait_for(Option::is_some).await.map(|ending| *ending);
        ending.ok().flatten().unwrap_or(Ending::ForGood)
    }

    /// What needs it, besides a connection that has only just come. Of the demo, only a job outlasts its clients.
    pub fn needed_by(&self) -> Option<&'static str> {
        if !self.is_on_demand {
            Some("it was started with `labgate service`")
        } else if !self.clients.all().is_empty() {
            Some("another client is attached")
        } else if self.jobs.is_busy() {
            Some("it is running a job")
        } else if self.reloader.setup.simulators.is_some() {
            None
        } else if !self.deadlines.pending().is_empty() {
            Some("a channel has a deadline")
        } else if !crate::lock(&self.awaited).is_empty() {
            Some("it waits for the clients of the one before")
        } else {
            self.supervisor.duty().or_else(|| self.notifier.is_posting().then_some("it is notifying a webhook"))
        }
    }
}
