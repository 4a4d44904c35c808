//! The bench as it would be after a series of dry runs, so that each is judged where it would really start from.

use std::collections::HashMap;
use std::sync::Mutex;

use labgate_model::{Effect, InstrumentState, Observation, Signal};

/// By alias. An opaque step changes nothing here, since each point is judged again on readings before it is sent.
#[derive(Default)]
pub struct PredictedState(Mutex<HashMap<String, InstrumentState>>);

impl PredictedState {
    pub fn apply<'a>(&self, alias: &str, effects: impl Iterator<Item = &'a Effect>) {
        let mut states = crate::lock(&self.0);
        let state = states.entry(alias.into()).or_default();
        effects.for_each(|effect| state.apply(effect));
    }

    /// None where the instrument's own value still holds. The names are exact.
    pub fn observe(&self, Signal { instrument, channel, quantity }: &Signal) -> Option<Observation> {
        let Effect { value, unit, .. } = crate::lock(&self.0).get(instrument)?.last(channel, quantity)?.clone();
        Some(Observation::assumed(channel, quantity, value, &unit))
    }
}
