//! One client's calls reach an instrument in the order in which it sent them, though it has not waited for answers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::instruments::Arrival;

/// Past this many, the lanes in which nothing is going on are forgotten.
const KEPT_LANES: usize = 1000;

/// How a call stands to the client's other calls.
pub enum Role {
    /// It waits for the changes before it in this lane, and later calls wait for it.
    Change(String),
    /// It waits for those too, and holds up nothing.
    Read(String),
    /// It may change any instrument, so it waits for all changes before it.
    Job,
    Free,
}

/// One client's lanes, each for the changes to one instrument.
#[derive(Default)]
pub struct Queue(HashMap<String, Arc<Lane>>);

struct Lane {
    /// The latest change, and what is cancelled once it and all before it are over.
    latest: Mutex<(Arrival, CancellationToken)>,
    /// Whether a rule is keeping the first of them waiting.
    is_stalled: watch::Sender<bool>,
}

#[derive(Clone)]
pub struct Turn(Arc<Place>);

struct Place {
    arrival: Arrival,
    ahead: Vec<CancellationToken>,
    /// What later calls wait for, if any do.
    own: Mutex<Option<CancellationToken>>,
    /// For a change.
    lane: Option<Arc<Lane>>,
}

impl Queue {
    pub fn join(&mut self, role: Role) -> Turn {
        let done_of = |lane: &Arc<Lane>| crate::lock(&lane.latest).1.clone();
        if self.0.len() > KEPT_LANES {
            self.0.retain(|_, lane| !done_of(lane).is_cancelled());
        }
        let ahead = match &role {
            Role::Change(key) | Role::Read(key) => self.0.get(key).map(done_of).into_iter().collect(),
            Role::Job => self.0.values().map(done_of).collect(),
            Role::Free => Vec::new(),
        };
        let arrival = Arrival::now();
        let Role::Change(key) = role else { return Turn::new(arrival, ahead, None, None) };
        let own = CancellationToken::new();
        let new = || Arc::new(Lane { latest: Mutex::new((arrival, own.clone())), is_stalled: Default::default() });
        let lane = self.0.entry(key).or_insert_with(new).clone();
        *crate::lock(&lane.latest) = (arrival, own.clone());
        Turn::new(arrival, ahead, Some(own), Some(lane))
    }

    /// For a change that first came at `arrival`, and gave up its place to wait for a person.
    pub fn resume(&self, role: Role, arrival: Arrival) -> Turn {
        let lane = if let Role::Change(key) = role { self.0.get(&key).cloned() } else { None };
        Turn::new(arrival, Vec::new(), None, lane)
    }
}

impl Default for Turn {
    fn default() -> Self {
        Self::new(Arrival::now(), Vec::new(), None, None)
    }
}

impl Turn {
    fn new(
        arrival: Arrival,
        ahead: Vec<CancellationToken>,
        own: Option<CancellationToken>,
        lane: Option<Arc<Lane>>,
    ) -> Self {
        Self(Arc::new(Place { arrival, ahead, own: Mutex::new(own), lane }))
    }

    pub fn arrival(&self) -> Arrival {
        self.0.arrival
    }

    pub fn has_come(&self) -> bool {
        self.0.ahead.iter().all(CancellationToken::is_cancelled)
    }

    pub async fn wait(&self) {
        for earlier in &self.0.ahead {
            earlier.cancelled().await;
        }
    }

    /// Ends when a rule keeps a change ahead of this one waiting.
    pub async fn stalled(&self) {
        let Some(lane) = &self.0.lane else { return std::future::pending().await };
        let _ = lane.is_stalled.subscribe().wait_for(|is_stalled| *is_stalled).await;
    }

    /// Waits, and meanwhile lets the switch-offs behind it go ahead.
    pub async fn stall(&self, pause: Duration) {
        let mark = |is_stalled| self.0.lane.iter().for_each(|lane| _ = lane.is_stalled.send_replace(is_stalled));
        mark(true);
        tokio::time::sleep(pause).await;
        mark(false);
    }

    /// Whether it has given up its place to wait for something, and a later change has had it.
    pub fn is_overtaken(&self) -> bool {
        let has_successor = |lane: &Arc<Lane>| crate::lock(&lane.latest).0 > self.0.arrival;
        crate::lock(&self.0.own).is_none() && self.0.lane.as_ref().is_some_and(has_successor)
    }

    /// Lets the next call go ahead.
    pub fn end(&self) {
        self.0.end();
    }
}

impl Place {
    /// A call that ends while it waits must not let the next overtake those ahead.
    fn end(&self) {
        let Some(own) = crate::lock(&self.own).take() else { return };
        let mut ahead = self.ahead.clone();
        ahead.retain(|earlier| !earlier.is_cancelled());
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if !ahead.is_empty() => {
                runtime.spawn(async move {
                    futures::future::join_all(ahead.iter().map(CancellationToken::cancelled)).await;
                    own.cancel();
                });
            }
            _ => own.cancel(),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.end();
    }
}
