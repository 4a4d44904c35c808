//! What a rule says must go safe before what. `wit/rule.wit` defines the terms.

use serde::{Deserialize, Serialize};

use super::profile::is_named;
use super::{Observation, Profile, Value, is_within};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dependency {
    pub instrument: String,
    pub channel: String,
    pub quantity: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub unit: String,
    pub needs_instrument: String,
    pub needs_channel: String,
}

impl Dependency {
    /// Whether it needs this instrument or, if one is named, this channel or a part of it. None if that depends on how
    /// channels nest that are not known yet.
    pub fn needs(&self, instrument: &Profile, channel: Option<&str>) -> Option<bool> {
        let is_of_it = self.needs_instrument == instrument.alias;
        let Some(outer) = channel.filter(|_| is_of_it) else { return Some(is_of_it) };
        if instrument.channels.is_none() {
            return is_named(outer, self.needs_channel.rsplit('/').next()?).then_some(true);
        }
        let full = |name| instrument.channel(name).ok().map(|channel| &channel.name);
        Some(full(&self.needs_channel).zip(full(outer)).is_some_and(|(needed, outer)| is_within(needed, outer)))
    }

    /// Whether a reading of its quantity shows that it needs nothing at present.
    pub fn is_idle(&self, read: Observation) -> bool {
        let is_comparable = self.unit.is_empty() || self.unit == read.unit;
        let Value::Number(held) = read.trusted() else { return false };
        is_comparable && (self.min.is_some_and(|min| held < min) || self.max.is_some_and(|max| held > max))
    }
}
