//! The bench as it would be after a series of dry runs, so that each is judged where it would really start from.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use labgate_model::{Effect, EffectKind, InstrumentState, Observation, Signal};

/// By alias. An opaque step changes nothing here, since each step is judged again on readings before it is sent.
#[derive(Default)]
struct States {
    now: BTreeMap<String, InstrumentState>,
    /// The same without the plans that start a program.
    at_rest: BTreeMap<String, InstrumentState>,
}

#[derive(Clone, Default)]
pub struct PredictedState {
    states: Arc<Mutex<States>>,
    /// Whether measurements count as unknown, since they will be others by then.
    pub is_blind: bool,
}

impl PredictedState {
    pub fn apply(&self, alias: &str, effects: &[&Effect]) {
        let mut states = crate::lock(&self.states);
        let is_program = effects.iter().any(|effect| effect.kind == EffectKind::Start);
        for effect in effects {
            states.now.entry(alias.into()).or_default().apply(effect);
            if !is_program {
                states.at_rest.entry(alias.into()).or_default().apply(effect);
            }
        }
    }

    /// A program ends by itself, and what follows a wait counts on that.
    pub fn let_time_pass(&self) {
        let mut states = crate::lock(&self.states);
        states.now = states.at_rest.clone();
    }

    pub fn blind(&self) -> Self {
        Self { is_blind: true, ..self.clone() }
    }

    /// None where the instrument's own value still holds. The names are exact.
    pub fn observe(&self, Signal { instrument, channel, quantity }: &Signal) -> Option<Observation> {
        let states = crate::lock(&self.states);
        let Effect { value, unit, .. } = states.now.get(instrument)?.last(channel, quantity)?.clone();
        Some(Observation::assumed(channel, quantity, value, &unit))
    }
}
