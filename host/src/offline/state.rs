//! What an instrument holds, as far as the commands so far tell.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::plugin::{BenchView, Observer};
use labgate_model::{Effect, Failure, Observation, PastValue, Profile, Quality, Value};

/// A switch or a mode, as people write it.
pub fn word_value(word: &str) -> Value {
    match &word.to_uppercase()[..] {
        "ON" | "TRUE" => Value::Boolean(true),
        "OFF" | "FALSE" => Value::Boolean(false),
        word => Value::Text(word.into()),
    }
}

#[derive(Clone)]
pub struct State {
    own: Arc<Profile>,
    bench: BenchView,
    /// By channel and quantity.
    values: BTreeMap<(String, String), Value>,
    past: BTreeMap<(String, String), Vec<PastValue>>,
}

impl State {
    pub fn new(own: Arc<Profile>, bench: BenchView) -> Self {
        Self { own, bench, values: BTreeMap::new(), past: BTreeMap::new() }
    }

    pub fn assume(&mut self, channel: &str, quantity: &str, value: Value) -> Result<(), Failure> {
        let (channel, quantity) = self.own.quantity(channel, quantity)?;
        if !quantity.unit.is_empty() && !matches!(value, Value::Number(_) | Value::Unknown) {
            return Err(Failure::new(format!("{} takes a plain number, in {}", quantity.name, quantity.unit)));
        }
        self.values.insert((channel.name.clone(), quantity.name.clone()), value);
        Ok(())
    }

    /// A quantity took a value earlier. It still holds the newest that is certain.
    pub fn remember(&mut self, channel: &str, quantity: &str, value: PastValue) -> Result<(), Failure> {
        let (channel, quantity) = self.own.quantity(channel, quantity)?;
        let name = (channel.name.clone(), quantity.name.clone());
        let past = self.past.entry(name.clone()).or_default();
        past.insert(past.partition_point(|other| other.time <= value.time), value);
        let held = past.last().filter(|last| last.certain).map_or(Value::Unknown, |last| last.value.clone());
        self.assume(&name.0, &name.1, held)
    }

    pub fn holds_the_same(&self, other: &Self) -> bool {
        self.values == other.values
    }

    pub fn apply(&mut self, effect: &Effect) {
        if effect.is_opaque() {
            // One that names no channel of the instrument's may have changed them all.
            let is_confined = self.own.channels.iter().flatten().any(|known| known.name == effect.channel);
            self.values.retain(|(channel, _), _| is_confined && *channel != effect.channel);
        } else {
            self.values.insert((effect.channel.clone(), effect.quantity.clone()), effect.value.clone());
        }
    }
}

#[async_trait::async_trait]
impl Observer for State {
    async fn observe(&self, alias: &str, channel: &str, quantity: &str) -> Result<Observation, Failure> {
        let profile = self.bench.iter().find(|profile| profile.alias == alias);
        let profile = profile.ok_or_else(|| Failure::new("no such instrument is configured").about(alias))?;
        let (name, unit) = if profile.channels.is_some() {
            let (channel, quantity) = profile.quantity(channel, quantity).map_err(|failure| failure.about(alias))?;
            ((channel.name.clone(), quantity.name.clone()), quantity.unit.clone())
        } else {
            ((channel.into(), quantity.into()), String::new())
        };
        let value = self.values.get(&name).filter(|_| alias == self.own.alias).cloned().unwrap_or(Value::Unknown);
        let quality = if value == Value::Unknown { Quality::Bad } else { Quality::Good };
        let (channel, quantity) = name;
        Ok(Observation { channel, quantity, value, unit, quality, time: jiff::Timestamp::now().to_string() })
    }

    async fn history(&self, alias: &str, channel: &str, quantity: &str, from: f64) -> Result<Vec<PastValue>, Failure> {
        let Observation { channel, quantity, .. } = self.observe(alias, channel, quantity).await?;
        let past = self.past.get(&(channel, quantity)).filter(|_| alias == self.own.alias);
        Ok(PastValue::since(past.cloned().unwrap_or_default(), from))
    }

    async fn reach(&self, _: &str, _: &str) -> Result<Option<Arc<Profile>>, Failure> {
        Ok(None)
    }
}
