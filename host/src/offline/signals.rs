//! Signals as a record or a case gives them.

use std::sync::Mutex;

use labgate_model::{Observation, PastValue, Reading, Recollection, Signal};

use crate::plugin::{BenchView, Signals};

pub struct GivenSignals {
    pub bench: BenchView,
    pub readings: Vec<Reading>,
    pub history: Vec<Recollection>,
    /// Those that a rule has asked for in vain.
    pub missed: Mutex<Vec<Signal>>,
}

impl GivenSignals {
    fn is_same(&self, asked: &Signal, given: &Signal) -> bool {
        asked == given
            || asked.names(given, self.bench.iter().find(|it| it.alias == asked.instrument).map(AsRef::as_ref))
    }
}

impl Signals for GivenSignals {
    fn latest(&self, signal: &Signal) -> Option<Observation> {
        let found = self.readings.iter().find(|reading| self.is_same(signal, &reading.signal()));
        crate::lock(&self.missed).extend(found.is_none().then(|| signal.clone()));
        found.map(|reading| reading.observation.clone())
    }

    fn recent(&self, signal: &Signal, from: f64) -> Vec<PastValue> {
        let past = self.history.iter().filter(|past| self.is_same(signal, &past.signal)).flat_map(|past| &past.values);
        past.filter(|value| value.time >= from).cloned().collect()
    }
}
