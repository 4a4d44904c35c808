//! An instrument as plain data: its channels, what they hold, and what they held before.

use crate::rule::{PastValue, Place};
use crate::{Channel, Identity, Observation, Quality, Quantity, Value, manifest};

/// The time of every test, in seconds since 1970.
pub(super) const NOW: f64 = 1_000_000.0;

/// One configured endpoint.
#[derive(Clone, Default)]
pub struct Instrument {
    alias: String,
    driver: String,
    model: String,
    channels: Vec<manifest::Channel>,
    held: Vec<Observation>,
    past: Vec<(Place, PastValue)>,
}

/// For tests only. A name that the instrument lacks panics.
impl Instrument {
    /// With no channels yet.
    pub fn new(alias: &str) -> Self {
        Self { alias: alias.into(), ..Self::default() }
    }

    /// With its driver's name and its model.
    pub fn known_as(self, driver: &str, model: &str) -> Self {
        Self { driver: driver.into(), model: model.into(), ..self }
    }

    /// With one more channel, whose values are all unknown.
    pub fn with_channel(mut self, name: &str, role: &str, quantities: impl Into<Vec<manifest::Quantity>>) -> Self {
        self.channels.push(manifest::Channel { name: name.into(), role: role.into(), quantities: quantities.into() });
        self
    }

    /// A quantity reads as this value.
    pub fn holding(self, channel: &str, quantity: &str, value: impl Into<Value>) -> Self {
        self.reading(channel, quantity, value, Quality::Good)
    }

    /// The same, with how far the instrument trusts it.
    pub fn reading(mut self, channel: &str, quantity: &str, value: impl Into<Value>, quality: Quality) -> Self {
        self.held.push(Observation { value: value.into(), quality, ..self.observe(channel, quantity) });
        self
    }

    /// The ledger says that a quantity took this value some seconds ago.
    pub fn had(mut self, ago_s: f64, channel: &str, quantity: &str, value: impl Into<Value>) -> Self {
        let past = PastValue { time: NOW - ago_s, value: value.into(), certain: true };
        self.past.push((self.place(channel, quantity), past));
        self.past.sort_by(|(_, a), (_, b)| a.time.total_cmp(&b.time));
        self
    }

    pub(super) fn place(&self, channel: &str, quantity: &str) -> Place {
        match Place::find(&self.channels().unwrap_or_default(), channel, quantity) {
            Ok(place) if place.is_product => panic!("{} holds no {place}", self.alias),
            Ok(place) => place,
            Err(problem) => panic!("{}: {}", self.alias, problem.message),
        }
    }

    pub(super) fn observe(&self, channel: &str, quantity: &str) -> Observation {
        let Place { channel, quantity, .. } = self.place(channel, quantity);
        let held = self.held.iter().rfind(|held| held.channel == channel && held.quantity == quantity.name);
        held.cloned().unwrap_or_else(|| Observation::good(&channel, &quantity.name, Value::Unknown, &quantity.unit))
    }

    pub(super) fn history(&self, channel: &str, quantity: &str, seconds: f64) -> Vec<PastValue> {
        let wanted = self.place(channel, quantity);
        let own = self.past.iter().filter(|(at, _)| at.channel == wanted.channel && at.quantity == wanted.quantity);
        let mut past: Vec<PastValue> = own.map(|(_, value)| value.clone()).collect();
        let at_start = past.iter().rposition(|value| value.time < NOW - seconds);
        past.split_off(at_start.unwrap_or(0))
    }
}

/// As in `wit/types.wit`.
impl Instrument {
    /// Its name in the configuration.
    pub fn alias(&self) -> String {
        self.alias.clone()
    }

    /// The name of its driver.
    pub fn driver(&self) -> String {
        self.driver.clone()
    }

    /// Who it says it is. In a test, only the model is filled in.
    pub fn identity(&self) -> Identity {
        Identity { vendor: String::new(), model: self.model.clone(), serial: String::new(), firmware: String::new() }
    }

    /// The model that it says it is, whatever it is treated as.
    pub fn true_model(&self) -> String {
        self.model.clone()
    }

    /// Whether it can source or sink energy. In a test, whether it has an `output`.
    pub fn has_energy(&self) -> bool {
        self.channels.iter().flat_map(|channel| &channel.quantities).any(|quantity| quantity.name == "output")
    }

    /// None until the model is known. In a test, until it has a channel.
    pub fn channels(&self) -> Option<Vec<Channel>> {
        (!self.channels.is_empty()).then(|| self.channels.iter().cloned().map(shown).collect())
    }

    /// The words that a quantity can hold. Both names are given in full.
    pub fn choices(&self, channel: &str, quantity: &str) -> Option<Vec<String>> {
        let channel = self.channels.iter().find(|known| known.name == channel)?;
        channel.quantities.iter().find(|known| known.name == quantity)?.choices.clone()
    }
}

/// A declared channel, as rules see it.
fn shown(manifest::Channel { name, role, quantities }: manifest::Channel) -> Channel {
    let shown = |manifest::Quantity { name, unit, settable, min, max, .. }| Quantity { name, unit, settable, min, max };
    Channel { name, role, quantities: quantities.into_iter().map(shown).collect() }
}
