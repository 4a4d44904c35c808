//! A plan that the rules leave to a person, with all that an approval of it is bound to.

use std::sync::Arc;

use labgate_model::{Approval, Reading, Value};

use crate::instruments::Instrument;

/// One approval, for the steps of a job that it showed.
pub struct Grant {
    pub approval: Approval,
    pub(super) hazards: Vec<Hazard>,
}

#[derive(Clone)]
pub struct Hazard {
    pub instrument: Arc<Instrument>,
    /// Differs with the device, the steps, what the rules object to, and those rules' settings.
    pub key: String,
    pub steps: Vec<String>,
    /// Whoever approves "output on" approves it at the voltage that is set then, and whoever approves a voltage
    /// approves it for an output that is as it is then, whether or not a rule has read that.
    pub setpoints: Vec<Reading>,
    pub reasons: Vec<String>,
}

impl Hazard {
    pub fn setpoints_in_words(&self) -> Vec<String> {
        let settings = self.setpoints.iter().map(|reading| &reading.observation);
        settings.map(|it| format!("{} {} = {} {}", it.channel, it.quantity, it.value, it.unit)).collect()
    }

    /// Whether `real` is this one, as it was foreseen. An instrument may have rounded what it was set to.
    pub fn has_foreseen(&self, real: &Self) -> bool {
        let profile = real.instrument.profile();
        let is_alike = |(foreseen, real): (&Reading, &Reading)| {
            let (foreseen, real) = (&foreseen.observation, &real.observation);
            let quantity = profile.quantity(&real.channel, &real.quantity);
            quantity.is_ok_and(|(_, it)| foreseen.value != Value::Unknown && it.reads_as(&real.value, &foreseen.value))
                || foreseen.value == real.value
        };
        self.key == real.key
            && self.setpoints.len() == real.setpoints.len()
            && self.setpoints.iter().zip(&real.setpoints).all(is_alike)
    }
}
