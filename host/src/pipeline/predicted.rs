//! The bench as it would be after a series of dry runs, so that each is judged where it would really start from.

use std::collections::HashMap;
use std::sync::Mutex;

use labgate_model::{Effect, Observation, Quality};

#[derive(Default)]
pub struct PredictedState(Mutex<HashMap<[String; 3], Effect>>);

impl PredictedState {
    pub fn apply<'a>(&self, alias: &str, effects: impl Iterator<Item = &'a Effect>) {
        let key = |effect: &Effect| [alias.into(), effect.channel.clone(), effect.quantity.clone()];
        crate::lock(&self.0).extend(effects.map(|effect| (key(effect), effect.clone())));
    }

    /// None where the instrument's own value still holds. The names are exact.
    pub fn observe(&self, alias: &str, channel: &str, quantity: &str) -> Option<Observation> {
        let Effect { channel, quantity, value, unit, .. } =
            crate::lock(&self.0).get(&[alias, channel, quantity].map(String::from))?.clone();
        Some(Observation {
            channel,
            quantity,
            value,
            unit,
            quality: Quality::Good,
            time: jiff::Timestamp::now().to_string(),
        })
    }
}
