//! How long a channel may have been on.

use serde::{Deserialize, Serialize};

use crate::{PastValue, Signal, Value};

/// Within a window. Times are in seconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct TimeOn {
    pub seconds: f64,
    /// The start of the first stretch that reaches into the window.
    pub first: Option<f64>,
    /// The start of the stretch that has not ended.
    pub since: Option<f64>,
}

/// The answer to one question, as a record keeps it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecordedTimeOn {
    #[serde(flatten)]
    pub signal: Signal,
    pub from: f64,
    #[serde(flatten)]
    pub sum: TimeOn,
}

impl TimeOn {
    /// From the values of an output. Doubt counts as on.
    pub fn of(past: &[PastValue], from: f64, now: f64) -> Self {
        let mut sum = Self::default();
        for PastValue { time, value, certain } in past {
            if *value != Value::Boolean(false) {
                sum.since.get_or_insert(*time);
            } else if let Some(since) = sum.since.take_if(|_| *certain) {
                sum.add(since, *time, f64::INFINITY, from);
            }
        }
        if let Some(since) = sum.since {
            sum.add(since, now, f64::INFINITY, from);
        }
        sum
    }

    /// Adds a span, of which it was on for at `most` that many seconds.
    pub fn add(&mut self, start: f64, end: f64, most: f64, from: f64) {
        if end > from {
            self.seconds += (end - start.max(from)).min(most).max(0.0);
            self.first.get_or_insert(start);
        }
    }
}
