//! All signals as they stood at one instant.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labgate_model::{Observation, PastValue, Quality, Signal, Value};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::poller::{Entries, Feed, Sample};
use crate::plugin::Signals;

/// A first reading may have to wait for a connection.
const MAX_FIRST_PATIENCE: Duration = Duration::from_secs(5);

pub struct Snapshot {
    pub at: Instant,
    pub time: Timestamp,
    stale: Duration,
    /// By alias.
    feeds: BTreeMap<String, (Arc<Feed>, Entries)>,
}

pub enum Standing<'a> {
    Unread,
    Read(&'a Sample),
    /// With how long it has been silent, and what the last try met.
    Stale(Duration, Option<&'a str>),
}

#[derive(Serialize, Deserialize)]
pub struct SignalStatus {
    #[serde(flatten)]
    pub signal: Signal,
    pub value: Option<Value>,
    pub unit: String,
    pub quality: Option<Quality>,
    /// Of the reading. None if there has been none.
    pub age_s: Option<f64>,
    pub error: Option<String>,
}

impl SignalStatus {
    pub fn unread(signal: Signal) -> Self {
        Self { signal, value: None, unit: String::new(), quality: None, age_s: None, error: None }
    }
}

impl Snapshot {
    pub fn of<'a>(feeds: impl Iterator<Item = &'a Arc<Feed>>, stale: Duration) -> Self {
        let feeds = feeds.map(|it| (it.instrument.alias.clone(), (it.clone(), crate::lock(&it.entries).clone())));
        let feeds = feeds.collect();
        Self { at: Instant::now(), time: Timestamp::now(), stale, feeds }
    }

    pub fn standing(&self, signal: &Signal) -> Standing<'_> {
        let found = self.feeds.get(&signal.instrument).and_then(|(feed, entries)| Some((feed, entries.get(signal)?)));
        let Some((feed, entry)) = found else { return Standing::Unread };
        let (since, patience) = match (&entry.sample, feed.ready.get()) {
            (Some(sample), _) => (sample.answered, self.stale),
            (None, Some(ready)) => {
                (entry.wanted_since.max(*ready), self.stale.max(feed.instrument.timeout().min(MAX_FIRST_PATIENCE)))
            }
            (None, None) => return Standing::Unread,
        };
        match &entry.sample {
            _ if self.at > since + patience => Standing::Stale(self.at - since, entry.fault.as_deref()),
            Some(sample) => Standing::Read(sample),
            None => Standing::Unread,
        }
    }

    /// When a change may have put an end to a setting that was read.
    pub fn superseded(&self, signal: &Signal, sample: &Sample) -> Option<Instant> {
        let (feed, _) = self.feeds.get(&signal.instrument).filter(|_| sample.is_setting)?;
        feed.instrument.task.passage.first_send_after(sample.asked)
    }

    pub fn statuses(&self) -> Vec<SignalStatus> {
        let entries = self.feeds.values().flat_map(|(_, entries)| entries.iter());
        let status = entries.map(|(signal, entry)| SignalStatus {
            signal: signal.clone(),
            value: entry.sample.as_ref().map(|it| it.observation.value.clone()),
            unit: entry.sample.as_ref().map(|it| it.observation.unit.clone()).unwrap_or_default(),
            quality: entry.sample.as_ref().map(|it| it.observation.quality),
            age_s: entry.sample.as_ref().map(|it| (self.at - it.answered).as_millis() as f64 / 1000.0),
            error: entry.fault.clone(),
        });
        status.collect()
    }

    /// Counted back from this instant, so that a clock that is set makes no gap between two readings.
    fn seconds(&self, time: Instant) -> f64 {
        self.time.as_duration().as_secs_f64() - (self.at - time).as_secs_f64()
    }
}

impl Signals for Snapshot {
    fn latest(&self, signal: &Signal) -> Option<Observation> {
        match self.standing(signal) {
            Standing::Unread => None,
            Standing::Read(sample) => Some(sample.observation.clone()),
            Standing::Stale(..) => Some(Observation::assumed(&signal.channel, &signal.quantity, Value::Unknown, "")),
        }
    }

    fn recent(&self, signal: &Signal, from: f64) -> Vec<PastValue> {
        let Some((feed, entries)) = self.feeds.get(&signal.instrument) else { return Vec::new() };
        let Some(latest) = entries.get(signal).and_then(|entry| entry.sample.as_ref()) else { return Vec::new() };
        let traces = crate::lock(&feed.traces);
        let earlier = traces.get(signal).into_iter().flatten().filter(|(time, _)| *time < latest.answered).cloned();
        let all = earlier.chain([(latest.answered, latest.observation.clone().trusted())]);
        let all = all.map(|(time, value)| PastValue { time: self.seconds(time), value, certain: true });
        all.filter(|it| it.time >= from && it.value != Value::Unknown).collect()
    }
}
