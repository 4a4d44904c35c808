//! The states that a bench went through, in one order for all its instruments.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use serde::Serialize;
use serde_json::{Value, json};

use super::simulator::Simulator;
use crate::lock;

/// A tester may begin a trace and never collect it.
const KEPT: usize = 10_000;

/// Clones are the same trace. It keeps nothing until it is told what to watch.
#[derive(Clone, Default)]
pub(super) struct Trace(Arc<Mutex<Log>>);

#[derive(Default)]
struct Log {
    watched: Vec<Simulator>,
    events: VecDeque<Event>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Source {
    Link,
    Panel,
}

#[derive(Serialize)]
struct Event {
    /// In seconds since 1970.
    time: f64,
    alias: String,
    source: Source,
    message: String,
    before: Value,
    after: Value,
}

impl Trace {
    /// Gives the events since the last time, and watches these simulators from now on.
    pub fn collect(&self, watched: Vec<Simulator>) -> Value {
        let mut log = lock(&self.0);
        log.watched = watched;
        json!({ "events": std::mem::take(&mut log.events), "state": log.states() })
    }

    /// Lets the simulator at `address` carry out a message. If it is watched, no other that is watched changes meanwhile.
    pub fn record<T>(&self, address: &str, source: Source, message: &str, carry_out: impl FnOnce() -> T) -> T {
        let mut log = lock(&self.0);
        let Some(simulator) = log.watched.iter().find(|it| it.instrument.address == address) else {
            drop(log);
            return carry_out();
        };
        let alias = simulator.instrument.alias.clone();
        let before = log.states();
        let result = carry_out();
        let after = log.states();
        if log.events.len() == KEPT {
            log.events.pop_front();
        }
        let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        log.events.push_back(Event { time, alias, source, message: message.to_owned(), before, after });
        result
    }
}

impl Log {
    fn states(&self) -> Value {
        self.watched.iter().map(|it| (it.instrument.alias.clone(), it.controls.state())).collect()
    }
}
